"""Writes the report of a trace, as one self-contained HTML file with a timeline."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gpuexp.analysis.points import grouped
from gpuexp.reporting.blocks import printable
from gpuexp.reporting.figures.canvas import COLORS, INK, shortened
from gpuexp.reporting.html_pages import LEFT_MARGIN, TEMPLATES, chart, mark, round_ticks
from gpuexp.reporting.trace.tables import lead, tables
from gpuexp.results.folder.sweep import REPORT_FILE
from gpuexp.support.files import write_own_files
from gpuexp.support.units import counted, format_seconds, without_trailing_zeros
from gpuexp.traces.events import Intervals, Times
from gpuexp.traces.lanes import Lane
from gpuexp.traces.names import COLLECTIVES, COMPUTE, COPY, GRAPH, MEMSET
from gpuexp.traces.schema import Summary

_MAX_KERNELS, _MAX_DEVICES, _MAX_LANES = 50, 8, 16
# The timeline shades slices of time instead of drawing events, so its size is bounded.
_SLICES, _SHADES, _ZOOM = 800, 4, 25
_NAME_HEIGHT, _TRACK_HEIGHT = 20, 15
_TRACKS = {
    "compute": ((COMPUTE, GRAPH), COLORS[0]),
    "collectives": (COLLECTIVES, COLORS[3]),
    "copies, memsets": ((COPY, MEMSET), COLORS[2]),
}


def write_trace_report(summary: Summary, lanes: Sequence[Lane], folder: Path) -> Path:
    files, straggler = summary["files"], summary["straggler"]
    devices = dict.fromkeys(rank["device"] for rank in summary["ranks"])
    page = TEMPLATES.get_template("trace/report.html.j2").render(
        title=Path(files[0]["path"]).name if len(files) == 1 else counted(len(files), "trace"),
        context=[printable(device) for device in devices][:_MAX_DEVICES],
        lead=lead(summary),
        findings=summary["findings"],
        timelines=_timelines(lanes, straggler["name"] if straggler else None) if lanes else (),
        tables=tables(summary, _MAX_KERNELS),
        files=files,
    )
    write_own_files(folder, {REPORT_FILE: page})
    return folder / REPORT_FILE


def _timelines(lanes: Sequence[Lane], straggler: str | None) -> Iterator[tuple[str, str, str]]:
    """Yields a title, an SVG and a caption: for the whole trace and, if it is dense, a part."""
    kept = sorted(lanes, key=lambda lane: lane.rank_name != straggler)[:_MAX_LANES]
    origins_ns = {lane: lane.window_ns[0] for lane in lanes if lane in kept}
    caption = "The darker a slice, the larger the share of its time that was busy."
    if _share_a_clock(kept):
        origins_ns = dict.fromkeys(origins_ns, min(origins_ns.values()))
    else:
        caption += " The traces have no common clock, so each starts at 0."
    if len(kept) < len(lanes):
        caption += f" {len(kept)} of {len(lanes)} ranks are drawn."
    length_ns = max(1, *(lane.window_ns[1] - origin_ns for lane, origin_ns in origins_ns.items()))
    yield "Timeline", _timeline(origins_ns, 0, length_ns), caption
    lane = max(origins_ns, key=lambda lane: len(lane.events))
    if len(lane.events) > _SLICES // 8:
        # The middle event, unlike the middle of the time, is rarely in the program's start-up.
        events, what = (lane.calls, "collective") if len(lane.calls) else (lane.events, "event")
        middle_ns = int(events["start_ns"].iloc[len(events) // 2]) - origins_ns[lane]
        width_ns = max(1, length_ns // _ZOOM)
        start_ns = max(0, min(middle_ns - width_ns // 2, length_ns - width_ns))
        caption = f"Zoomed in {_ZOOM} times, around the middle {what}."
        yield "A closer look", _timeline(origins_ns, start_ns, width_ns), caption


def _share_a_clock(lanes: Sequence[Lane]) -> bool:
    starts_ns, ends_ns = zip(*(lane.window_ns for lane in lanes), strict=True)
    one_process = len({(lane.trace.path, lane.process) for lane in lanes}) == 1
    comparable = all(lane.trace.wall_clock or lane.trace.rank is not None for lane in lanes)
    return one_process or (comparable and max(starts_ns) <= min(ends_ns))


def _timeline(origins_ns: dict[Lane, int], start_ns: int, width_ns: int) -> str:
    edges_ns = start_ns + np.linspace(0, width_ns, _SLICES + 1).round().astype(np.int64)
    marks, y = [], 0
    for lane, origin_ns in origins_ns.items():
        name = shortened(printable(lane.name))
        marks.append(mark("text", name, x=-LEFT_MARGIN, y=y + 16, fill=INK, font_weight=600))
        y += _NAME_HEIGHT
        for track, (kinds, color) in _TRACKS.items():
            if (busy := lane.time_in(*kinds)).starts_ns.size:
                marks.append(mark("text", track, x=-8, y=y + 11, text_anchor="end"))
                style = {"stroke": color, "stroke_width": "12", "shape_rendering": "crispEdges"}
                for opacity, path in _paths(busy, origin_ns + edges_ns, y + 7).items():
                    marks.append(mark("path", d=path, opacity=opacity, **style))
                y += _TRACK_HEIGHT
    ticks = {
        round(_SLICES * (tick_ns - start_ns) / width_ns, 1): (
            without_trailing_zeros(format_seconds(tick_ns / 1e9, 5)) if tick_ns else "0"
        )
        for tick_ns in round_ticks(start_ns, start_ns + width_ns, 6)
        if start_ns <= tick_ns <= start_ns + width_ns
    }
    return chart("Timeline", marks, (_SLICES, y), ticks, {})


def _paths(busy: Intervals, edges_ns: Times, y: int) -> dict[float, str]:
    """An SVG path for each opacity, through the slices that have that shade."""
    shares = np.diff(busy.covered_before(edges_ns)) / np.maximum(np.diff(edges_ns), 1)
    shades = np.ceil(_SHADES * shares).astype(int)
    starts = np.flatnonzero(np.diff(shades, prepend=-1))
    runs = zip(starts, np.diff(starts, append=_SLICES), strict=True)
    strokes = grouped((int(shades[start]), f"M{start} {y}h{length}") for start, length in runs)
    return {shade / _SHADES: "".join(each) for shade, each in strokes.items() if shade}
