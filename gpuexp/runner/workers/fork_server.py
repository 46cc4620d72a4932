"""A process that has imported torch and never touched CUDA, and forks a worker per point.

multiprocessing's fork server would import the caller's __main__ and leave grandchildren behind.
When the connection to this one closes, however the runner ended, it kills every process below it.
"""

import ctypes
import faulthandler
import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import psutil

from gpuexp.runner.workers.server_process import Ended, Prepare, RunPoint
from gpuexp.support import processes
from gpuexp.support.processes import receive

_LONGEST_WAIT_S = 3600
_LISTING_LIMIT_S = 120
# Libraries and schedulers do not use these signals. The lower number is delivered first.
_PAUSE_SIGNAL, _STACK_SIGNAL = signal.SIGRTMAX - 4, signal.SIGRTMAX - 3
_STACKS_LIMIT_S, _POLL_S = 2.0, 0.005
_NOT_STOPPED = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
# A job for a worker, since the fork server must not start CUDA itself.
_LIST_GPUS = "list_gpus"


class _Worker(NamedTuple):
    pid: int
    connection: Connection


class Server:
    def __init__(self, runner: Connection) -> None:
        self._runner = runner
        self._worker: _Worker | None = None
        self._signals, self._signal_sink = socket.socketpair()
        self._signal_sink.setblocking(False)
        signal.set_wakeup_fd(self._signal_sink.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Orphans come to this process, so even a daemon that a step started can be found.
        processes.adopt_orphans()

    def serve(self) -> None:
        try:
            while (request := receive(self._runner)) is not None:
                if isinstance(request, Prepare):
                    self._prepare(request)
                elif isinstance(request, RunPoint):
                    self._run(request)
                else:
                    self._end_worker()
                    self._runner.send(request)
        finally:
            self._end_worker()

    def _prepare(self, request: Prepare) -> None:
        """A worker starts CUDA to list the GPUs, while this process imports what points need."""
        lister = self._dispatch(_LIST_GPUS) if request.list_gpus else None
        from gpuexp.runner.workers.worker import preload

        started_cuda = preload(request.modules, request.libraries)
        gc.enable()
        gc.collect()  # so that a step does not pay for collecting the imports' garbage
        gpus = self._wait(lister, _LISTING_LIMIT_S)[1] if lister else []
        self._end_worker()
        processes.outlive_parent()  # to clean up if the runner is killed
        self._runner.send((gpus, started_cuda))

    def _run(self, job: RunPoint) -> None:
        worker = self._dispatch(job)
        exit_code, stays = self._wait(worker, job.timeout_s)
        if exit_code is None:
            request_stacks(worker.pid)
        if stays is None:  # until it is gone, it might still write to the point's folder
            self._end_worker()
        self._runner.send(Ended(exit_code, bool(stays)))
        if not stays:  # CUDA is slow to shut down, and the runner can read the record meanwhile
            self._end_worker()

    def _dispatch(self, job: RunPoint | str) -> _Worker:
        """Sends the job to the shared worker, or a new one."""
        worker = self._worker = self._worker or self._fork()
        if isinstance(job, RunPoint):
            self._runner.send(worker.pid)
        with suppress(ConnectionError):  # it has died, which `_wait` reports
            worker.connection.send(job)
        return worker

    def _wait(self, worker: _Worker, timeout_s: float) -> tuple[int | None, Any]:
        """The worker's exit code, which is None if it timed out, and its reply if it gave one."""
        deadline_s = time.monotonic() + timeout_s
        watched: list[Any] = [self._runner, self._signals, worker.connection]
        while (left_s := deadline_s - time.monotonic()) > 0:
            ready = select.select(watched, [], [], min(left_s, _LONGEST_WAIT_S))[0]
            if self._runner in ready:  # the runner sends nothing during a point, so it has gone
                raise ConnectionError
            if worker.connection in ready:
                if (reply := receive(worker.connection)) is not None:
                    return 0, reply
                watched.remove(worker.connection)
            if self._signals in ready:
                self._signals.recv(4096)
            ended, status = os.waitpid(worker.pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status), None
        return None, None

    def _fork(self) -> _Worker:
        ours, theirs = Pipe()
        if (pid := os.fork()) == 0:
            ours.close()
            self._become_worker(theirs)
        theirs.close()
        return _Worker(pid, ours)

    def _become_worker(self, server: Connection) -> NoReturn:
        try:
            os.setsid()
            processes.die_with_parent()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for channel in (self._runner, self._signals, self._signal_sink):
                channel.close()
            with suppress(OSError):  # if memory runs out, this is the process to kill
                Path("/proc/self/oom_score_adj").write_text("1000")
            faulthandler.enable()
            write_stack_on_request()
            while job := receive(server):
                server.send(_do(job))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _end_worker(self) -> None:
        """Returns once it and all that it started are gone, and so have released the GPU."""
        worker, self._worker = self._worker, None
        if worker is None:
            return
        processes.kill_group(worker.pid)
        worker.connection.close()
        with suppress(ChildProcessError):  # it has been waited for
            if os.waitpid(worker.pid, os.WNOHANG)[0] == 0:
                os.kill(worker.pid, signal.SIGKILL)  # it may not lead its group yet
                os.waitpid(worker.pid, 0)
        with suppress(ChildProcessError):
            while True:
                if os.waitpid(-1, os.WNOHANG)[0] == 0:
                    for process in psutil.Process().children(recursive=True):
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
                    os.waitpid(-1, 0)


def _do(job: RunPoint | str) -> object:
    """Runs in a worker. The fork server has imported these modules already."""
    if isinstance(job, RunPoint):
        from gpuexp.runner.workers.worker import take_point

        return take_point(job)
    from gpuexp.hardware.cuda.device import list_gpus

    return list_gpus()


def write_stack_on_request() -> None:
    """The stack goes to standard error, even from native code. The signal then ends the process."""
    libc = ctypes.CDLL(None)
    libc.signal(_PAUSE_SIGNAL, libc.pause)  # a handler in Python would run in the main thread only
    faulthandler.register(_STACK_SIGNAL, chain=True)


def request_stacks(pid: int) -> None:
    """Makes each process of a timed-out point write its stack.

    It asks one at a time and suspends the rest, so that none fails on another's exit.
    """
    deadline_s = time.monotonic() + _STACKS_LIMIT_S
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        tree = [*worker.children(recursive=True), worker]
        for process in reversed(tree):
            with suppress(psutil.Error):
                process.suspend()
        # A program that the step started has no such handler.
        for process in tree:
            with suppress(psutil.Error):
                if process.cmdline() == worker.cmdline():
                    _request_stack(process, deadline_s)


def _request_stack(process: psutil.Process, deadline_s: float) -> None:
    _wait_while(lambda: process.status() in _NOT_STOPPED, deadline_s)
    # faulthandler reads the threads' frames without a lock, and can crash on a thread that runs.
    # These signals queue, and each thread takes one as it resumes.
    with suppress(BlockingIOError):  # the queue is full
        for _ in range(process.num_threads()):
            process.send_signal(_PAUSE_SIGNAL)
    process.send_signal(_STACK_SIGNAL)
    process.resume()
    _wait_while(lambda: process.status() != psutil.STATUS_ZOMBIE, deadline_s)


def _wait_while(condition: Callable[[], bool], deadline_s: float) -> None:
    while condition() and time.monotonic() < deadline_s:
        time.sleep(_POLL_S)


def main() -> None:
    processes.die_with_parent()  # until it is prepared, there is nothing to clean up
    runner = Connection(int(sys.argv[1]))
    os.set_inheritable(runner.fileno(), False)
    for stream in (sys.stdout, sys.stderr):  # a crash must not lose what the step printed
        stream.reconfigure(line_buffering=True, write_through=True)  # type: ignore[union-attr]
    gc.disable()  # collections would slow the imports
    importlib.import_module("gpuexp.hardware.cuda.device")  # torch, while the runner still plans
    with suppress(ConnectionError):
        Server(runner).serve()
    os._exit(0)  # unloading torch takes a while


if __name__ == "__main__":
    main()
