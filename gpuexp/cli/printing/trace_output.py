"""What `gpuexp trace` prints and writes."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from gpuexp.cli.options import CANNOT_WRITE_REPORT
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.errors import ConfigError
from gpuexp.reporting.blocks import Block, printable
from gpuexp.reporting.trace.tables import lead, tables
from gpuexp.traces.capture import Capture
from gpuexp.traces.files import read_paths
from gpuexp.traces.summary import summarize

_MAX_KERNELS = 10


def report_traces(
    paths: Sequence[Path], folder: Path | None, options: Namespace, captured: Capture | None
) -> None:
    trace_set = read_paths(paths, int(options.max_gib * 2**30))
    summary = summarize(trace_set)
    if captured:
        summary["findings"] += [{"code": "capture_cut", "message": m} for m in captured.problems]
    try:
        if folder:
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
    if folder:
        traces = f"Traces: {paths[0].parent}\n" if captured else ""
        print_blocks(["", f"{traces}Report: {report}"], stderr=options.json)
