"""gpuexp trace PATH..., and gpuexp trace -- COMMAND"""

import os
import shutil
import signal
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from gpuexp.cli.options import Parser, folder_path
from gpuexp.cli.streams import EXIT_INTERRUPTED, fail, print_error
from gpuexp.errors import ConfigError
from gpuexp.traces.capture import Capture, capture
from gpuexp.traces.readers.blocks import MAX_UNPACKED_BYTES

_DEFAULT_DURATION_S = 20.0


def _amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text)) < 1e8:
            return value
    raise ArgumentTypeError(f"'{text}' is not a plain number of at least 0, such as 2.5")


def main(parser: Parser) -> int:
    parser.usage = "%(prog)s [options] PATH...\n       %(prog)s [options] -- python train.py"
    text = "a PyTorch profiler trace, an Nsight Systems SQLite export, an nvprof trace, or a folder"
    parser.add_option("paths", "PATH", text, nargs="*", type=folder_path)
    parser.add_json()
    text = "the folder for the report and for captured traces (default: a new one in outputs)"
    parser.add_option("--to", "DIR", text, type=folder_path)
    text = "refuse JSON or text larger than this, uncompressed (default: %(default)g)"
    parser.add_option("--max-gib", "GIB", text, type=_amount, default=MAX_UNPACKED_BYTES / 2**30)
    window = parser.add_argument_group("when capturing a program")
    add_seconds = partial(window.add_argument, type=_amount, metavar="SECONDS")
    text = "start recording this long after the first use of a GPU or process group (default: 0)"
    add_seconds("--delay", help=text)
    add_seconds("--duration", help=f"how long to record (default: {_DEFAULT_DURATION_S:g})")
    window.add_argument("--stop", action="store_true", help="end the program after recording")
    split = parser.words.index("--") if "--" in parser.words else len(parser.words)
    parser.words, command = parser.words[:split], parser.words[split + 1 :]
    options = parser.parse()
    if bool(options.paths) == bool(command):
        parser.error("give either trace files, or a command after --")
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_trace_{os.getpid()}"
    folder = options.to or Path("outputs", name)
    if command and options.duration == 0:
        parser.error("--duration must be above 0")
    if not command:
        if not (first := options.paths[0]).exists() and shutil.which(first):
            parser.error(f"{first} is a program. To capture it, put -- before it")
        if options.stop or options.delay is not None or options.duration is not None:
            parser.error("--delay, --duration and --stop need a command after --")
    captured = _capture(command, folder, options) if command else None
    if paths := captured.traces if captured else options.paths:
        from gpuexp.cli.printing.trace_output import report_traces  # it imports pandas

        has_report = captured or options.to or not options.json
        report_traces(paths, folder if has_report else None, options, captured)
    return _exit_code(captured) if captured else 0


def _capture(command: list[str], folder: Path, options: Namespace) -> Capture:
    traces_dir = folder / "traces"
    try:
        traces_dir.mkdir(parents=True)
    except OSError as error:
        raise ConfigError(
            f"Cannot create {traces_dir}: {error.strerror}. Name a new folder with --to."
        ) from error
    next_step = "Ending the program." if options.stop else "Press Ctrl-C to end the program."
    try:
        return capture(
            command,
            traces_dir,
            options.delay or 0.0,
            options.duration or _DEFAULT_DURATION_S,
            stop=options.stop,
            stdout_to_stderr=options.json,
            on_saved=lambda: print_error(f"Recording has finished. {next_step}"),
        )
    finally:
        with suppress(OSError):  # only empty folders are removed
            traces_dir.rmdir()
            if not options.to:
                folder.rmdir()


def _exit_code(captured: Capture) -> int:
    if captured.interrupted:
        return EXIT_INTERRUPTED
    if code := captured.exit_code:
        how = f"exited with {code}" if code > 0 else f"died of a signal: {signal.strsignal(-code)}"
        unreported = [] if captured.traces else captured.problems
        return fail(" ".join([f"The program {how}.", *unreported]))
    if not captured.traces:
        raise ConfigError(
            " ".join(captured.problems)
            or "Nothing was captured: no process used a GPU, or torch. For torch, Python must see "
            f"PYTHONPATH, so drop any -E, -I or -S. {captured.why_only_torch}".strip()
        )
    return 0
