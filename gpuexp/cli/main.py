"""Chooses the command, and turns errors into messages and exit codes."""

import atexit
import gc
import importlib
import signal
import sys
from collections.abc import Sequence

from gpuexp.cli.options import COMMANDS, Parser
from gpuexp.cli.streams import EXIT_INTERRUPTED, EXIT_USAGE, fail, ignoring_closed_output
from gpuexp.errors import ConfigError, UnsupportedError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "run"
    atexit.register(gc.freeze)  # or Python's last collections would delay the exit by 0.2 s
    # A scheduler's or a terminal's request to stop keeps what is finished, as Ctrl-C does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    with ignoring_closed_output():
        try:
            module = importlib.import_module(f"gpuexp.cli.commands.{command}")
            exit_code = module.main(Parser(command, arguments))
            sys.stdout.flush()
        except (ConfigError, UnsupportedError) as error:
            return fail(str(error), EXIT_USAGE)
        except KeyboardInterrupt:
            return EXIT_INTERRUPTED
        except OSError as error:
            return fail(f"{error}. Points that finished are kept in the sweep's folder.")
    return int(exit_code)
