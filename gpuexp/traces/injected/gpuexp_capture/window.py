"""Starts and stops the recording in one process, and keeps the process's state file current."""

import _thread
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import FAILED, RECORDING, SAVED, SAVING, START_FILE, STATE_SUFFIX, TRACE_SUFFIX, WAITING
from .recorder import Recorder

# This signal is only simulated, with interrupt_main, so it interrupts no system call.
_WAKE_SIGNAL = signal.SIGRTMAX
_MAIN_THREAD_TIMEOUT_S = 3.0
_POLL_S = 0.05
_GLOO_GRACE_S = 0.1


class Window:
    def __init__(self, torch: Any, folder: str, delay_s: float, duration_s: float) -> None:
        self._torch, self._recorder = torch, Recorder(torch)
        self._folder, self._delay_s, self._duration_s = Path(folder), delay_s, duration_s
        self._program_profiles = False
        self._reset()
        _replace_handler(_WAKE_SIGNAL, signal.SIG_DFL, lambda *_: self._advance())

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._state, self._note = "", ""
        self._groups: dict[str, Any] | None = None
        self._opens_at_s = self._closes_at_s = 0.0
        self._opening = self._terminated = self._exiting = False

    def begin(self) -> None:
        with self._guarded():
            if self._state or self._torch.utils.data.get_worker_info():
                return
            self._opens_at_s = self._shared_start_s() + self._delay_s
            self._closes_at_s = self._opens_at_s + self._duration_s
            self._enter(WAITING)
            self._advance()
            threading.Thread(target=self._run_timer, name="gpuexp", daemon=True).start()

    def joined_group(self, pg: object) -> None:
        if pg is not None:
            self.note_groups()
            self.begin()

    def note_groups(self) -> None:
        with self._guarded():
            self._groups = self._recorder.groups() or self._groups
            if self._state:
                self._enter(self._state)

    def yield_to_program(self) -> None:
        """Stops recording when the program starts its own profiler, since only one can run."""
        self._program_profiles = True
        if self._state in (WAITING, RECORDING):
            self._note = "the program started a profiler of its own"
        self._close(wait_for_gpus=True)

    def program_profiler_ended(self) -> None:
        self._program_profiles = False

    def close_at_exit(self) -> None:
        self._exiting = True
        # After a crash, a kernel may wait forever for a peer.
        self._close(wait_for_gpus=not hasattr(sys, "last_value"))
        if self._groups:
            # A Gloo thread needs the GIL to free its last tensors, and aborts the process if it
            # gets it only while Python shuts down.
            time.sleep(_GLOO_GRACE_S)

    def forget_parent(self) -> None:
        self._recorder.mute()
        _replace_handler(signal.SIGTERM, self._terminate, signal.SIG_DFL)
        self._reset()

    def _shared_start_s(self) -> float:
        """When the first rank began. All ranks count from then, so they stop together."""
        path = self._folder / START_FILE
        with suppress(FileExistsError):
            path.symlink_to(repr(time.time()))  # a symlink is created atomically with its content
        start_s = float(os.readlink(path))
        missed = time.time() > start_s + self._delay_s + self._duration_s
        return time.time() if missed else start_s

    def _run_timer(self) -> None:
        """Wakes the main thread to start and stop recording, and does so itself after a timeout.

        The main thread is safer, since no backward pass can be running while it executes.
        """
        timeout_s = min(_MAIN_THREAD_TIMEOUT_S, self._duration_s / 4)
        while self._state in (WAITING, RECORDING):
            opening = self._state == WAITING
            late_s = time.time() - (self._opens_at_s if opening else self._closes_at_s)
            if late_s > (timeout_s if opening else _MAIN_THREAD_TIMEOUT_S):
                self._advance()
            elif late_s >= 0:
                _thread.interrupt_main(_WAKE_SIGNAL)
            time.sleep(max(-late_s, _POLL_S))

    def _advance(self) -> None:
        with self._guarded():
            if self._state == WAITING and not self._program_profiles and not self._opening:
                if time.time() >= self._closes_at_s:
                    self._enter(FAILED, self._note or "it was blocked for the whole recording time")
                elif time.time() >= self._opens_at_s:
                    self._open()
        if time.time() >= self._closes_at_s:
            self._close(wait_for_gpus=False)

    def _open(self) -> None:
        self._opening = True
        began_s = time.time()
        self._recorder.start()
        self._closes_at_s += time.time() - began_s  # CUPTI can take seconds to load
        self._enter(RECORDING, "")
        self._opening = False
        _replace_handler(signal.SIGTERM, signal.SIG_DFL, self._terminate)

    def _close(self, wait_for_gpus: bool) -> None:
        if self._state not in (RECORDING, SAVING):
            return
        with _ctrl_c_deferred(), self._guarded():
            if self._state != RECORDING:
                return
            with suppress(RuntimeError):  # the events before a CUDA error are still useful
                if wait_for_gpus:
                    self._recorder.wait_for_gpus()
            if self._state != RECORDING:  # a signal's handler has closed it meanwhile
                return
            self._enter(SAVING)
            metadata = {
                "distributedInfo": self._recorder.groups() or self._groups,
                "gpuexpWindowEndNs": int(1e9 * self._closes_at_s),
            }
            self._recorder.save(self._path(TRACE_SUFFIX), metadata)
            self._enter(SAVED)
        _replace_handler(signal.SIGTERM, self._terminate, signal.SIG_DFL)
        if self._terminated:
            os.kill(os.getpid(), signal.SIGTERM)

    def _terminate(self, *_: object) -> None:
        """Handles SIGTERM: saves the trace, and then dies of the signal as it would have."""
        self._terminated = True
        _replace_handler(signal.SIGTERM, self._terminate, signal.SIG_DFL)
        if self._state != SAVING:
            self._close(wait_for_gpus=False)
            os.kill(os.getpid(), signal.SIGTERM)

    def _path(self, suffix: str) -> Path:
        rank = f"rank{self._groups['rank']}_" if self._groups and suffix == TRACE_SUFFIX else ""
        return self._folder / f"{rank}{socket.gethostname()}_{os.getpid()}{suffix}"

    def _enter(self, state: str, note: str | None = None) -> None:
        self._state, self._note = state, self._note if note is None else note
        report = {
            "state": state,
            "note": self._note,
            "pid": os.getpid(),
            "rank": self._groups["rank"] if self._groups else None,
            "used_gpu": self._torch.cuda.is_initialized(),
            "exiting": self._exiting,
            "trace": self._path(TRACE_SUFFIX).name,
        }
        path = self._path(STATE_SUFFIX)
        partial = path.with_name(f".{path.name}.{threading.get_ident()}")
        partial.write_text(json.dumps(report))
        partial.replace(path)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Takes the lock, and records any error as a failure, so that the program never sees it."""
        with self._lock:
            try:
                yield
            except Exception as error:
                with suppress(RuntimeError):
                    self._recorder.discard()
                with suppress(OSError):
                    self._enter(FAILED, f"the profiler failed with {error!r}")


def _replace_handler(number: int, expected: Any, handler: Any) -> None:
    """Leaves a handler of the program's in place. Off the main thread, Python refuses a change."""
    if signal.getsignal(number) == expected:
        with suppress(ValueError):
            signal.signal(number, handler)


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    pressed, previous = [], None
    if callable(signal.getsignal(signal.SIGINT)):
        with suppress(ValueError):
            previous = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        if previous:
            signal.signal(signal.SIGINT, previous)
        if pressed:
            signal.raise_signal(signal.SIGINT)
