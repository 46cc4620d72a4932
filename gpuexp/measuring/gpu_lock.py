"""Locks GPUs, so that only one gpuexp process at a time measures on each."""

import os
import platform
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import psutil

from gpuexp.errors import ConfigError
from gpuexp.hardware.gpu import Gpu
from gpuexp.support.locks import Holder, LockFile, describe_holder
from gpuexp.support.torchrun import torchrun_position

# After this long, a sweep yields the GPU to a waiting process before its next point.
MAX_HOLD_S = 60.0
_POLL_S = 0.1
# Long enough for a waiting process to take a released lock, and write its name into it.
_HANDOVER_S = 5 * _POLL_S
# Not TMPDIR, which differs between users and jobs.
_LOCK_DIR, _LOCK_DIR_VARIABLE = "/tmp", "GPUEXP_LOCK_DIR"


class GpuLock(AbstractContextManager["GpuLock"]):
    """Each GPU has two lock files: its holder locks ".lock", and all who wait share ".waiting"."""

    def __init__(self, purpose: str, with_ranks: bool = False) -> None:
        """`with_ranks`: torchrun's ranks measure together, so any of them holds a GPU for all."""
        self._purpose = purpose
        address = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
        self._team = address if with_ranks and torchrun_position() else None
        self._held: list[Gpu] = []
        self._locks = ExitStack()
        self._since_s = 0.0
        self._announced: set[tuple[str, str]] = set()

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._locks.close()
        self._held = []

    def acquire(
        self,
        gpus: Sequence[Gpu],
        before_release: Callable[[], None] = lambda: None,
        give_up: Callable[[], bool] = lambda: False,
    ) -> bool:
        """Waits until this process holds exactly these GPUs. Returns False if it gave up."""
        wanted = sorted(gpus, key=lambda gpu: gpu.uuid)  # a fixed order prevents deadlock
        is_overdue = self._is_overdue()
        if wanted == self._held and not is_overdue:
            return True
        before_release()
        self.release()
        if is_overdue:
            time.sleep(_HANDOVER_S)
        if not all(self._wait_for(gpu, give_up) for gpu in wanted):
            self.release()
            return False
        self._held, self._since_s = wanted, time.monotonic()
        return True

    def _is_overdue(self) -> bool:
        """Whether this process has held its GPUs for long enough, and another waits for one."""
        if self._team or time.monotonic() - self._since_s < MAX_HOLD_S:
            return False
        for gpu in self._held:
            with _lock_file(gpu, "waiting") as waiting:
                if not waiting.try_lock():
                    return True
        return False

    def _wait_for(self, gpu: Gpu, give_up: Callable[[], bool]) -> bool:
        lock, start_s = self._locks.enter_context(_lock_file(gpu, "lock")), time.monotonic()
        with _lock_file(gpu, "waiting") as waiting:
            while not lock.try_lock():
                holder = lock.holder()
                if self._holds_for_us(holder):
                    return True
                if give_up():
                    return False
                waiting.try_lock(shared=True)
                # A new holder needs a moment to write its name into the file.
                if holder or time.monotonic() - start_s > _HANDOVER_S:
                    self._announce(gpu, holder)
                time.sleep(_POLL_S)
        lock.sign(purpose=self._purpose, team=self._team)
        return True

    def _holds_for_us(self, holder: Holder) -> bool:
        """Whether the holder is a rank of the same job or an ancestor, whose lock covers us.

        A step may call gpuexp.measure, and would otherwise wait forever for its own sweep.
        """
        if self._team and holder.get("team") == self._team:
            return True
        # Containers that share the lock may have the same pids, but have their own names.
        ancestors = [(platform.node(), parent.pid) for parent in psutil.Process().parents()]
        return (holder.get("host"), holder.get("pid")) in ancestors

    def _announce(self, gpu: Gpu, holder: Holder) -> None:
        if (wait := (gpu.uuid, str(holder.get("pid")))) not in self._announced:
            self._announced.add(wait)
            message = f"Waiting for {gpu.device} ({gpu.name}), held by {describe_holder(holder)}."
            print(message, file=sys.stderr, flush=True)


def _lock_file(gpu: Gpu, suffix: str) -> LockFile:
    path = Path(os.environ.get(_LOCK_DIR_VARIABLE) or _LOCK_DIR, f"gpuexp-{gpu.uuid}.{suffix}")
    try:
        return LockFile(path, for_all_users=True)
    except OSError as error:
        raise ConfigError(
            f"Cannot open the GPU's lock, {path}: {error.strerror}. Set {_LOCK_DIR_VARIABLE} to "
            "a folder that everyone who measures on this machine can write to."
        ) from error
