"""What `gpuexp trace` prints and writes."""

import json
from collections.abc import Sequence
from pathlib import Path

from gpuexp.cli.printing.terminal import make_console, print_table
from gpuexp.errors import ConfigError
from gpuexp.reporting.cells import printable
from gpuexp.reporting.traffic.tables import lead, tables
from gpuexp.traces.accounts import Summary
from gpuexp.traces.capture import Capture
from gpuexp.traces.files import read_paths
from gpuexp.traces.lanes import Lane, split_into_lanes
from gpuexp.traces.summary import summarize

_MAX_KERNELS = 10


def account(
    paths: Sequence[Path],
    max_bytes: int,
    report_dir: Path | None,
    as_json: bool,
    captured: Capture | None,
) -> None:
    reading = read_paths(paths, max_bytes)
    lanes = split_into_lanes(reading.traces)
    summary = summarize(reading, lanes)
    if captured:
        summary["program_exit_code"] = captured.exit_code
        summary["findings"] += [{"code": "capture_cut", "message": m} for m in captured.problems]
    try:
        report = _write_report(summary, lanes, report_dir) if report_dir else None
    finally:  # a folder that cannot be written must not cost the numbers
        if as_json:
            print(json.dumps(summary, indent=2, allow_nan=False))
        else:
            _print_summary(summary)
    if report:
        traces = f"Traces: {paths[0].parent}\n" if captured else ""
        make_console(stderr=as_json).print(f"\n{traces}Report: {report}", soft_wrap=True)


def _write_report(summary: Summary, lanes: Sequence[Lane], folder: Path) -> Path:
    from gpuexp.reporting.traffic.report import write_trace_report  # it imports matplotlib

    try:
        return write_trace_report(summary, lanes, folder)
    except OSError as error:
        raise ConfigError(f"Cannot write the report: {error}. Name a folder with --to.") from error


def _print_summary(summary: Summary) -> None:
    console = make_console()
    for sentence in lead(summary):
        console.print(sentence)
    for table in tables(summary, _MAX_KERNELS):
        print_table(console, table)
    for finding in summary["findings"]:
        console.print(f"\n{finding['code']}: {printable(finding['message'])}")
