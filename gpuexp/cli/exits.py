"""Exit codes, and messages on standard error."""

import sys

from gpuexp.support.credentials import redact
from gpuexp.support.words import without_controls

EXIT_FAILED, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130


def print_error(message: str) -> None:
    print(f"gpuexp: {without_controls(redact(message))}", file=sys.stderr)
