"""Locks a sweep's folder, so that only one process at a time runs it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gpuexp.errors import ConfigError
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.support.locks import LockFile, describe_holder

_LOCK_FILE = ".lock"


class SweepBusyError(ConfigError):
    pass


@contextmanager
def lock_sweep(sweep: SweepFolder, purpose: str = "a run") -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # a folder that is read-only, or a file system without locks
            lock = stack.enter_context(LockFile(sweep.path / _LOCK_FILE))
            if not lock.try_lock():
                raise SweepBusyError(
                    f"{sweep.path} is in use by {describe_holder(lock.holder())}. "
                    "Wait for it to end, or stop it."
                )
            lock.sign(purpose=purpose)
        yield
