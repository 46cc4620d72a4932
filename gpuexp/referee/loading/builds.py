"""Gives each file its own folder for the extensions that torch builds for it.

torch names a build's folder after the extension alone. So one candidate could import another's
library, and the lock of a build that was killed would hang every later build of that name.
"""

import fcntl
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

_VARIABLE = "TORCH_EXTENSIONS_DIR"


@contextmanager
def own_build_folder(*identity: object) -> Iterator[None]:
    """The same identity finds its earlier builds again."""
    given = os.environ.get(_VARIABLE)
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    name = hashlib.sha256(repr((identity, torch.__version__, sys.version)).encode()).hexdigest()
    folder = Path(given or Path(cache, "torch_extensions"), "gpuexp", name[:16])
    with ExitStack() as stack:
        with suppress(OSError):  # a file that builds nothing needs no folder
            stack.enter_context(_locked(folder))
        os.environ[_VARIABLE] = str(folder)
        try:
            yield
        finally:
            os.environ.pop(_VARIABLE, None)
            os.environ.update({} if given is None else {_VARIABLE: given})


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """This lock ends with its process, so whoever holds it knows that torch's locks are stale."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        for stale in folder.glob("*/lock"):
            stale.unlink()
        yield
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if nothing was built
        os.close(descriptor)
