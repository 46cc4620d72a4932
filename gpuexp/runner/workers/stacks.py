"""Makes each process of a point that timed out write its stack trace."""

import ctypes
import faulthandler
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

# Libraries and schedulers do not use these signals. The lower number is delivered first.
_PAUSE_SIGNAL, _STACK_SIGNAL = signal.SIGRTMAX - 4, signal.SIGRTMAX - 3
_LIMIT_S, _POLL_S = 2.0, 0.005
_NOT_STOPPED = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)


def write_stack_on_request() -> None:
    """The stack goes to standard error, even from native code. The signal then ends the process."""
    libc = ctypes.CDLL(None)
    libc.signal(_PAUSE_SIGNAL, libc.pause)  # a handler in Python would run in the main thread only
    faulthandler.register(_STACK_SIGNAL, chain=True)


def request_stacks(pid: int) -> None:
    """Asks one process at a time and suspends the rest, so that none fails on another's exit."""
    deadline_s = time.monotonic() + _LIMIT_S
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        processes = [*worker.children(recursive=True), worker]
        for process in reversed(processes):
            with suppress(psutil.Error):
                process.suspend()
        # A program that the step started has no such handler.
        for process in processes:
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
