"""Where a step's time goes: by kind for each point, and by operator for one."""

from collections.abc import Collection, Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gpuexp.reporting.blocks import time_text
from gpuexp.reporting.figures.canvas import COLORS, INK, Canvas, label_axis
from gpuexp.reporting.operator_tables import Explanation
from gpuexp.results.metrics.registry import describe
from gpuexp.results.tables import GROUPS, OPERATORS
from gpuexp.traces.operators import kinds

_MAX_OPERATORS, _MAX_POINTS, _LEGEND_IN = 14, 30, 0.3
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


def _finish(canvas: Canvas, axes: Axes, kinds_shown: Collection[object]) -> None:
    label_axis(axes.xaxis, [describe("time_s")])
    canvas.legend = {kind: Patch(color=c) for kind, c in _COLORS.items() if kind in kinds_shown}
    canvas.figure.set_figheight(canvas.figure.get_figheight() + _LEGEND_IN)


def draw_kinds(canvas: Canvas, explanations: Sequence[Explanation]) -> None:
    explanations, shown = canvas.first(explanations, _MAX_POINTS), set[str]()
    [axes] = canvas.rows([one.label for one in explanations])
    for place, explanation in enumerate(explanations):
        rows = (row for row in explanation.record.tables[GROUPS] if row["by"] == "kind")
        times_s = {str(row["group"]).strip("()"): float(row["time_s"] or 0) for row in rows}
        left_s = 0.0
        for kind in (kind for kind in _COLORS if kind in times_s):
            url = canvas.hover(f"{kind}: {time_text(times_s[kind])}")
            axes.barh(place, times_s[kind], 0.7, left_s, color=_COLORS[kind], url=url)
            left_s += times_s[kind]
        shown |= times_s.keys()
    _finish(canvas, axes, shown)


def draw_operators(canvas: Canvas, explanation: Explanation) -> None:
    rows = explanation.record.tables[OPERATORS][:_MAX_OPERATORS]
    [axes] = canvas.rows([str(row["operator"]).removeprefix("aten::") for row in rows])
    for place, row in enumerate(rows):
        time_s, of_roofline = float(row["time_s"] or 0), float(row["roofline_share"] or 0)
        url = canvas.hover(f"{row['operator']}: {time_text(time_s)}\n{row['shapes']}".strip())
        color = _COLORS.get(str(row["kind"]), _COLORS[kinds.OTHER])
        bar = axes.barh(place, time_s, 0.7, color=color, url=url)
        axes.bar_label(bar, [f"{row['share']:.1%}"], padding=4, color=INK)
        if 0 < of_roofline <= 1:
            axes.plot([time_s * of_roofline] * 2, [place - 0.45, place + 0.45], color="black")
            canvas.caption = "A black line marks the least time that the card's peaks allow."
    axes.margins(x=0.12)
    _finish(canvas, axes, {row["kind"] for row in rows})
