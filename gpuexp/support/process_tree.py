"""A program and all that it starts, such as torchrun's ranks, which leave its process group."""

import signal
import subprocess
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil

# Descendants inherit it, so it marks them even after their parent has gone.
_MARK_VARIABLE = "GPUEXP_PROGRAM"
_POLL_S, _KILL_LIMIT_S = 0.005, 30.0


class ProcessTree:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str], **more: Any) -> None:
        self._mark, self._members = uuid.uuid4().hex, list[psutil.Process]()
        environment = {**variables, _MARK_VARIABLE: self._mark}
        self.leader = subprocess.Popen(command, env=environment, **more)

    def alive(self) -> list[psutil.Process]:
        """Parents first. They are remembered, since an orphan may leave the tree."""
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                is_leader = child.pid == self.leader.pid
                if is_leader or child.environ().get(_MARK_VARIABLE) == self._mark:
                    self._members += [child, *child.children(recursive=True)]
        self._members = list(filter(_is_running, dict.fromkeys(self._members)))
        return list(self._members)

    def total(self, amount: Callable[[psutil.Process], int]) -> int:
        total = 0
        for process in self.alive():
            with suppress(psutil.Error, AttributeError):  # it has ended, or the kernel does not say
                total += amount(process)
        return total

    def signal(self, number: int) -> None:
        for process in self.alive():
            with suppress(psutil.Error):
                process.send_signal(number)

    def kill(self) -> None:
        """Returns once all are gone, and so have released their GPUs and ports."""
        deadline_s = time.monotonic() + _KILL_LIMIT_S
        while self.alive() and time.monotonic() < deadline_s:
            self.signal(signal.SIGKILL)
            time.sleep(_POLL_S)


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        # A main thread is a zombie already while the others still release the process's files.
        has_ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() < 2
        return process.is_running() and not has_ended
    return False
