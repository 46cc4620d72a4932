"""Writes the report on a trace: one HTML file that needs no other."""

from collections.abc import Sequence
from pathlib import Path

from gpuexp.reporting.cells import printable
from gpuexp.reporting.templates import TEMPLATES
from gpuexp.reporting.traffic.tables import lead, tables
from gpuexp.reporting.traffic.timeline import SLICES, timelines
from gpuexp.results.folder.sweep import REPORT_FILE
from gpuexp.support.own_files import write_own_files
from gpuexp.support.units import counted
from gpuexp.traces.accounts import Summary
from gpuexp.traces.lanes import Lane

_MAX_KERNELS = 50
_MAX_DEVICES = 8


def write_trace_report(summary: Summary, lanes: Sequence[Lane], folder: Path) -> Path:
    files, straggler = summary["files"], summary["straggler"]
    devices = dict.fromkeys(rank["device"] for rank in summary["ranks"])
    page = TEMPLATES.get_template("traffic/report.html.j2").render(
        title=Path(files[0]["path"]).name if len(files) == 1 else counted(len(files), "trace"),
        context=[printable(device) for device in devices][:_MAX_DEVICES],
        lead=lead(summary),
        findings=summary["findings"],
        timelines=timelines(lanes, straggler["name"] if straggler else None),
        slices=SLICES,
        tables=tables(summary, _MAX_KERNELS),
        files=files,
    )
    write_own_files(folder, {REPORT_FILE: page})
    return folder / REPORT_FILE
