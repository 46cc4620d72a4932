"""Chooses figures from the swept axes, for a sweep whose study names none."""

from collections.abc import Sequence
from dataclasses import replace

from gpuexp.analysis.points import PooledPoint, records_of, swept_keys
from gpuexp.analysis.ranking import by_kind_of_item, headline_metric, mixes_items
from gpuexp.analysis.suite import are_kernels
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.metrics.registry import describe, own_metrics
from gpuexp.results.scaling import RANKS_KEY, SCALING_EFFICIENCY
from gpuexp.studies.study import FigureSpec
from gpuexp.support.words import listed

MAX_BARS, MAX_SERIES = 40, 8
_MAX_OWN_FIGURES = _MAX_IN_TITLE = 3
# Keys whose numbers only identify a point, and make no axis.
_UNORDERED = ("shape.index", "seed", "shape.seed", "placement.device")


def choose_figures(points: Sequence[PooledPoint]) -> list[FigureSpec]:
    measured = [point for point in points if point.records]
    if not measured:
        return []
    metrics = {name for point in measured for name in point.records[0].metrics}
    figures = []
    if SCALING_EFFICIENCY.name in metrics:
        y = [SCALING_EFFICIENCY.name, headline_metric(measured)]
        figures.append(FigureSpec("lines", "Scaling", x=RANKS_KEY, y=y))
    if are_kernels(points):  # their speed-ups and errors are drawn in any case
        overview = _overview(points, "speedup")
        if overview.kind == "lines" and str(overview.x).startswith(("workload.sizes.", "shape.")):
            figures.append(overview)
        if "roofline_share" in metrics and "flops" not in metrics:
            figures.append(FigureSpec("bars", y=["roofline_share"]))
    elif mixes_items(points):
        figures += _comparisons_by_kind(points)
    elif len(points) > 1:
        figures += _comparisons(points)
    if paced := {point.settings["policy"] for point in measured if point.values("spikes")}:
        figures += [FigureSpec(kind, where={"policy": [*paced]}) for kind in ("latency", "tail")]
    elif len(measured) == 1:
        figures.append(FigureSpec("samples"))
    if {"peak_tflops", "peak_bandwidth_gb_s"} <= metrics:
        figures.append(FigureSpec("roofline", color=next(iter(_categories(measured)), None)))
    if metrics & {"power_w", "polled_power_w", "sm_clock_mhz"}:
        figures.append(FigureSpec("timeline"))
    return figures


def _comparisons(points: Sequence[PooledPoint]) -> list[FigureSpec]:
    measured = [point for point in points if point.records]
    own = own_metrics(records_of(measured))
    judged = [metric.name for metric in own if metric.better and metric.shown != "never"]
    if (
        headline := headline_metric(measured)
    ) in THROUGHPUTS:  # a second throughput would look the same
        judged = [name for name in judged if name not in THROUGHPUTS]
    judged = [name for name in judged if name != SCALING_EFFICIENCY.name]
    names = dict.fromkeys([headline, *judged[:_MAX_OWN_FIGURES]])
    return [*(_overview(points, name) for name in names), *_trade_offs(measured, headline)]


def _comparisons_by_kind(points: Sequence[PooledPoint]) -> list[FigureSpec]:
    """Images/s and sequences/s cannot share an axis, so each kind of item has its own figures."""
    figures = []
    for key, values in _selections_by_kind([point for point in points if point.records]):
        group = [point for point in points if point.is_in({key: values})]
        names = listed([*map(value_text, values)], _MAX_IN_TITLE)
        for figure in _comparisons(group):
            title = figure.title or describe(figure.y[0], records_of(group)).label
            figures.append(replace(figure, title=f"{title}: {names}", where={key: values}))
    return figures or [_overview(points, "time_s")]


def _selections_by_kind(measured: Sequence[PooledPoint]) -> list[tuple[str, list[object]]]:
    """The first swept key that tells the kinds apart, with its values for each. Or nothing."""
    kinds = by_kind_of_item(measured)
    for key, count in _distinct_values(measured).items():
        if all(key in point.settings for point in measured):
            values = [{str(p.settings[key]): p.settings[key] for p in kind} for kind in kinds]
            if sum(map(len, values)) == count:
                return [(key, [*each.values()]) for each in values]
    return []


def _trade_offs(points: Sequence[PooledPoint], rate: str) -> list[FigureSpec]:
    """What a model's throughput costs in latency, and in energy."""
    if rate not in THROUGHPUTS or sum("model" in p.records[0].method for p in points) < 2:
        return []
    color, marker, *_ = *sorted(_categories(points), key="shape.batch".__eq__), None, None
    energy = f"energy_per_{rate.partition('s_per_')[0]}_j"
    costs = {"time_s": "latency"} | ({energy: "energy"} if points[0].values(energy) else {})
    return [
        FigureSpec("scatter", f"Throughput against {cost}", {}, x, [rate], color, marker)
        for x, cost in costs.items()
    ]


def _distinct_values(points: Sequence[PooledPoint]) -> dict[str, int]:
    """How many values each swept key takes."""
    keys = ["arm", *swept_keys(points)]
    return {key: len({str(point.settings.get(key)) for point in points}) for key in keys}


def _categories(points: Sequence[PooledPoint]) -> list[str]:
    counts = _distinct_values(points)
    return [key for key in counts if 1 < counts[key] <= MAX_SERIES and key not in _UNORDERED]


def _overview(points: Sequence[PooledPoint], metric: str) -> FigureSpec:
    y, counts = [metric], _distinct_values(points)
    if metric in THROUGHPUTS:
        costs = ("time_s", "peak_memory_bytes")
        y += [name for name in costs if any(point.values(name) for point in points)]
    numeric = [
        key for key in counts if key not in _UNORDERED and all(p.estimate(key) for p in points)
    ]
    x = max(numeric, key=counts.__getitem__, default=None)
    if x and counts[x] >= 3 and len({point.label_without(x) for point in points}) <= MAX_SERIES:
        return FigureSpec("lines", x=x, y=y)
    color, marker, *_ = *_categories(points), None, None
    measured = [point for point in points if point.records]
    work = next((n for n in ("flops", "bytes") if all(p.values(n) for p in measured)), None)
    if len(points) > MAX_BARS or ("shape.index" in counts and work):
        return FigureSpec("scatter", x=x or work or "samples", y=y, color=color, marker=marker)
    return FigureSpec("bars", y=y, color=color)
