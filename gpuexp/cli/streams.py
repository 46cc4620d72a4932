"""Exit codes, messages on standard error, and output that is closed early, as by `| head`."""

import errno
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from gpuexp.support.credentials import redact
from gpuexp.support.words import without_controls

EXIT_FAILED, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130
# The errors from a closed pipe and from a closed terminal.
_CLOSED_ERRNOS = (errno.EPIPE, errno.EIO)


def print_error(*messages: str) -> None:
    for message in messages:
        print(f"gpuexp: {without_controls(redact(message))}", file=sys.stderr)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def fail(problem: str, exit_code: int = EXIT_FAILED) -> int:
    print_error(problem)
    return exit_code


class _Output:
    """A stream that writes to /dev/null once its reader has closed it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._unless_closed(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._unless_closed(self._stream.flush)

    def _unless_closed(self, method: Callable[..., object], *args: str) -> None:
        try:
            method(*args)
        except OSError as error:
            if error.errno not in _CLOSED_ERRNOS:
                raise
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), self._stream.fileno())


@contextmanager
def ignoring_closed_output() -> Iterator[None]:
    with redirect_stdout(_Output(sys.stdout)), redirect_stderr(_Output(sys.stderr)):
        try:
            yield
        finally:
            sys.stdout.flush()
