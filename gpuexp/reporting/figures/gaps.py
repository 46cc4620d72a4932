"""Marks the points that gave no number, so that a figure does not pass over them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpuexp.analysis.points import PooledPoint
from gpuexp.reporting.figures.canvas import ALARM, Canvas
from gpuexp.support.words import listed

_WORDS = {"oom": "out of memory", "timeout": "timed out"}
_MARKERS = {"out of memory": "X", "failed": "x", "timed out": "+"}
# As shares of the axes' height. Within the axes, a mark would be read as a value.
_FIRST_MARK, _MARK_STEP, _HIGHEST_MARK = 1.05, 0.05, 1.2


def gap_text(point: PooledPoint) -> str | None:
    """Why the point has no numbers. None if it has some."""
    if point.records:
        return None
    status = point.finished[0].record.status if point.finished else "not run"
    return _WORDS.get(status, status)


def mark_gaps(
    canvas: Canvas, axes: Axes, gaps: Sequence[tuple[PooledPoint, float, str | None]]
) -> dict[str, Artist]:
    """Each is a point, its x and its series' colour. Returns the legend's entries."""
    legend, stacked = dict[str, Artist](), Counter[float]()
    for point, x, color in gaps:
        why = str(gap_text(point))
        marker = _MARKERS.get(why, "v")
        height = min(_FIRST_MARK + _MARK_STEP * stacked[x], _HIGHEST_MARK)
        stacked[x] += 1
        url = canvas.hover(f"{point.label}: {why}")
        place = axes.get_xaxis_transform()
        axes.plot(
            x, height, marker, color=color or ALARM, ms=6, transform=place, url=url, clip_on=False
        )
        axes.axvline(x, color=ALARM, linestyle=":", linewidth=0.6)
        legend[why] = Line2D([], [], color=ALARM, marker=marker, linestyle="")
    return legend


def gaps_caption(unmarked: Sequence[PooledPoint]) -> str:
    labels = defaultdict(list)
    for point in unmarked:
        if why := gap_text(point):
            labels[why].append(point.short_label())
    parts = [f"{listed(names)} ({why})" for why, names in labels.items()]
    return f" Not drawn: {'; '.join(parts)}." if parts else ""
