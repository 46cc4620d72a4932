"""The folders in which users' files are built, and in which their builds are found again."""

import fcntl
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gpuexp.errors import UserCodeError
from gpuexp.support.cuda_tools import cache_folder
from gpuexp.support.files import write_atomically

_VARIABLE = "TORCH_EXTENSIONS_DIR"


def build_folder(*identity: object) -> Path:
    """The same identity finds its earlier builds again."""
    root = os.environ.get(_VARIABLE) or cache_folder() / "torch_extensions"
    return Path(root, "gpuexp", hashlib.sha256(repr(identity).encode()).hexdigest()[:16]).absolute()


def as_files(texts: Mapping[str, str]) -> Path:
    """Writes sources that came in a JSON file into a folder, since Triton reads a kernel's file."""
    folder = build_folder(texts)
    for name, text in texts.items():
        if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
            raise UserCodeError(f"The source '{name}' lies outside its solution's folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text, durable=False)
    return folder


@contextmanager
def own_build_folder(*identity: object) -> Iterator[None]:
    """torch names a build's folder after the extension alone.

    So one candidate could import another's library, and the lock of a build that was killed would
    hang every later build of that name.
    """
    import torch  # not at the top, since the runner builds CUDA files without it

    given = os.environ.get(_VARIABLE)
    folder = build_folder(identity, torch.__version__, sys.version)
    with ExitStack() as stack:
        with suppress(OSError):  # a file that builds nothing needs no folder
            stack.enter_context(locked(folder))
        stack.callback(os.environ.update, {} if given is None else {_VARIABLE: given})
        stack.callback(os.environ.pop, _VARIABLE, None)
        os.environ[_VARIABLE] = str(folder)
        yield


@contextmanager
def locked(folder: Path) -> Iterator[None]:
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
