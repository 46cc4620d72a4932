"""Where a step's time goes: by kind for each point, and by operator for one."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gpuexp.reporting.blocks import time_text
from gpuexp.reporting.figures.canvas import COLORS, INK, Canvas, label_axis, shortened
from gpuexp.reporting.operator_tables import Explanation
from gpuexp.results.metrics.registry import describe
from gpuexp.results.tables import GROUPS, OPERATORS
from gpuexp.traces.operators import kinds

_MAX_OPERATORS, _MAX_POINTS = 14, 30
_COLORS = {
    kinds.MATMUL: COLORS[0],
    kinds.CONVOLUTION: "#332288",
    kinds.ATTENTION: COLORS[5],
    kinds.ELEMENTWISE: COLORS[1],
    kinds.NORMALIZATION: COLORS[3],
    kinds.REDUCTION: "#882255",
    kinds.COPY: COLORS[4],
    kinds.INDEXING: "#999933",
    kinds.COMPILED: "#DDCC77",
    kinds.OPTIMIZER: COLORS[2],
    kinds.COMMUNICATION: COLORS[7],
    kinds.OTHER: COLORS[6],
    kinds.IDLE: "#D0D0D0",
}


def _color(kind: object) -> str:
    return _COLORS.get(str(kind), _COLORS[kinds.OTHER])


def _label_rows(canvas: Canvas, axes: Axes, names: Sequence[str], kinds_shown: set[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(shortened, names)))
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    label_axis(axes.xaxis, [describe("time_s")])
    canvas.legend = {kind: Patch(color=c) for kind, c in _COLORS.items() if kind in kinds_shown}


def draw_kinds(canvas: Canvas, explanations: Sequence[Explanation]) -> None:
    explanations, left_out = explanations[:_MAX_POINTS], explanations[_MAX_POINTS:]
    axes, shown = canvas.figure.subplots(), set[str]()
    canvas.figure.set_figheight(1.3 + 0.35 * len(explanations))
    for place, explanation in enumerate(explanations):
        rows = explanation.record.tables[GROUPS]
        times_s = {
            str(r["group"]).strip("()"): float(r["time_s"] or 0) for r in rows if r["by"] == "kind"
        }
        left_s = 0.0
        for kind in (kind for kind in _COLORS if kind in times_s):
            url = canvas.hover(f"{kind}: {time_text(times_s[kind])}")
            axes.barh(place, times_s[kind], 0.7, left_s, color=_color(kind), url=url)
            left_s += times_s[kind]
        shown |= times_s.keys()
    _label_rows(canvas, axes, [one.label for one in explanations], shown)
    canvas.caption = f"{len(left_out)} more points are not drawn." if left_out else ""


def draw_operators(canvas: Canvas, explanation: Explanation) -> None:
    rows = explanation.record.tables[OPERATORS][:_MAX_OPERATORS]
    axes = canvas.figure.subplots()
    canvas.figure.set_figheight(1.3 + 0.22 * len(rows))
    for place, row in enumerate(rows):
        time_s, of_roofline = float(row["time_s"] or 0), float(row["roofline_share"] or 0)
        url = canvas.hover(f"{row['operator']}: {time_text(time_s)}\n{row['shapes']}".strip())
        axes.barh(place, time_s, 0.7, color=_color(row["kind"]), url=url)
        share = f"{row['share']:.1%}"
        axes.annotate(
            share, (time_s, place), (4, 0), textcoords="offset points", va="center", color=INK
        )
        if 0 < of_roofline <= 1:
            axes.plot([time_s * of_roofline] * 2, [place - 0.45, place + 0.45], color="black")
            canvas.caption = "A black line marks the least time that the card's peaks allow."
    names = [str(row["operator"]).removeprefix("aten::") for row in rows]
    _label_rows(canvas, axes, names, {str(row["kind"]) for row in rows})
    axes.margins(x=0.12, y=0.02)
    axes.locator_params("x", nbins=5)
