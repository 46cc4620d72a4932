"""A process that has imported torch and never touched CUDA, and forks a worker per point.

multiprocessing's fork server would import the caller's __main__ and leave grandchildren behind.
This one reads jobs as lines of JSON from a socket. When the socket closes, however the runner
ended, it kills every process below it.
"""

import faulthandler
import importlib
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from gpuexp.processes import adopt_orphans, die_with_parent, kill_group
from gpuexp.results.folder import LOG_FILE

_LONGEST_WAIT_S = 3600


class Server:
    def __init__(self, runner: socket.socket, run_point: Callable[[dict[str, Any]], None]) -> None:
        self._runner, self._run_point = runner, run_point
        self._signals, self._signal_sink = socket.socketpair()
        self._signal_sink.setblocking(False)
        signal.set_wakeup_fd(self._signal_sink.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Orphans come to this process, so even a daemon that a step started can be found.
        adopt_orphans()

    def serve(self) -> None:
        self._send(ready=True)
        for line in self._runner.makefile("rb"):
            job = json.loads(line)
            pid = os.fork()
            if pid == 0:
                self._become_worker(job)
            try:
                self._send(pid=pid)
                exit_code = self._wait(pid, job["timeout_s"])
            finally:
                _kill_descendants(pid)
            self._send(exit_code=exit_code)

    def _send(self, **message: Any) -> None:
        self._runner.sendall(json.dumps(message).encode() + b"\n")

    def _wait(self, pid: int, timeout_s: float) -> int | None:
        """The worker's exit code, or None if it ran out of time."""
        deadline_s = time.monotonic() + timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            watched = [self._runner, self._signals]
            ready = select.select(watched, [], [], min(left_s, _LONGEST_WAIT_S))[0]
            if self._runner in ready:  # the runner says nothing during a point, so it has gone
                raise ConnectionError
            if ready:
                self._signals.recv(4096)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        return None

    def _become_worker(self, job: dict[str, Any]) -> NoReturn:
        exit_code = 1
        try:
            os.setsid()
            die_with_parent()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for channel in (self._runner, self._signals, self._signal_sink):
                os.close(channel.detach())
            with suppress(OSError):  # if memory runs out, this is the process to kill
                Path("/proc/self/oom_score_adj").write_text("1000")
            with (Path(job["folder"]) / LOG_FILE).open("ab") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            faulthandler.enable()
            self._run_point(job)
            exit_code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(exit_code)


def _kill_descendants(worker_pid: int) -> None:
    """Returns once all are gone, and so have released the GPU."""
    kill_group(worker_pid)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                os.waitpid(-1, 0)


def main() -> None:
    runner = socket.socket(fileno=int(sys.argv[1]))
    runner.set_inheritable(False)
    for stream in (sys.stdout, sys.stderr):  # a crash must not lose what the step printed
        stream.reconfigure(line_buffering=True, write_through=True)  # type: ignore[union-attr]
    from gpuexp.runner.worker import run_point

    for module in sys.argv[2:]:
        importlib.import_module(module)
    with suppress(ConnectionError):
        Server(runner, run_point).serve()
    os._exit(0)  # unloading torch takes a while


if __name__ == "__main__":
    main()
