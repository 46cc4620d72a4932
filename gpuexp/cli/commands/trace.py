"""gpuexp trace PATH..., and gpuexp trace -- COMMAND"""

import json
import os
import shutil
import signal
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from gpuexp.cli.options import CANNOT_WRITE_REPORT, Parser, folder_path
from gpuexp.cli.streams import EXIT_INTERRUPTED, fail, print_error
from gpuexp.errors import ConfigError
from gpuexp.traces.capture import Capture, capture
from gpuexp.traces.readers.blocks import MAX_UNPACKED_BYTES

_DEFAULT_DURATION_S = 20.0
_MAX_KERNELS = 10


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
        _report(paths, folder, options, captured)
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


def _report(paths: list[Path], folder: Path, options: Namespace, captured: Capture | None) -> None:
    # The imports are late, so that --help and a capture do not wait for pandas.
    from gpuexp.cli.printing.terminal import print_blocks
    from gpuexp.reporting.blocks import Block, printable
    from gpuexp.reporting.trace.tables import lead, tables
    from gpuexp.traces.files import read_paths
    from gpuexp.traces.summary import summarize

    trace_set = read_paths(paths, int(options.max_gib * 2**30))
    summary = summarize(trace_set)
    if captured:
        summary["findings"] += [{"code": "capture_cut", "message": m} for m in captured.problems]
    has_report = captured or options.to or not options.json
    try:
        if has_report:
            from gpuexp.reporting.trace.trace_page import write_trace_report  # slow to import

            report = write_trace_report(summary, trace_set.lanes, folder)
    except OSError as error:
        raise ConfigError(CANNOT_WRITE_REPORT.format(error)) from error
    finally:  # print the numbers even if the report cannot be written
        if options.json:
            exit_code = {"program_exit_code": captured.exit_code} if captured else {}
            print(json.dumps({**summary, **exit_code}, indent=2, allow_nan=False))
        else:
            blocks: list[Block] = [*lead(summary)]
            for table in tables(summary, _MAX_KERNELS):
                blocks += ["", table]
            for finding in summary["findings"]:
                blocks += ["", f"{finding['code']}: {printable(finding['message'])}"]
            print_blocks(blocks)
    if has_report:
        traces = f"Traces: {paths[0].parent}\n" if captured else ""
        print_blocks(["", f"{traces}Report: {report}"], stderr=options.json)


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
