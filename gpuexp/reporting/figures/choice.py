"""Chooses figures from the swept axes, for a sweep whose study names none."""

from collections.abc import Iterator
from dataclasses import replace

from gpuexp.analysis.points import Points
from gpuexp.analysis.ranking import headline_metric, kinds_of_item
from gpuexp.analysis.suite import are_kernels
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.metrics.registry import own_metrics
from gpuexp.results.scaling import RANKS_KEY, SCALING_EFFICIENCY
from gpuexp.studies.study import FigureSpec
from gpuexp.support.words import listed

MAX_BARS, MAX_SERIES = 40, 8
_MAX_OWN_FIGURES = _MAX_IN_TITLE = 3
# Keys whose numbers only identify a point, and make no axis.
_UNORDERED = ("shape.index", "seed", "shape.seed", "placement.device")


def choose_figures(points: Points) -> list[FigureSpec]:
    if not (measured := points.measured):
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
    elif kinds_of_item(points):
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


def _comparisons(points: Points) -> list[FigureSpec]:
    headline, own = headline_metric(points), own_metrics(points.records)
    # A second throughput would look the same as the first.
    left_out = (SCALING_EFFICIENCY.name, *(THROUGHPUTS if headline in THROUGHPUTS else ()))
    judged = [m.name for m in own if m.better and m.shown != "never" and m.name not in left_out]
    names = dict.fromkeys([headline, *judged[:_MAX_OWN_FIGURES]])
    return [*(_overview(points, name) for name in names), *_trade_offs(points.measured, headline)]


def _comparisons_by_kind(points: Points) -> list[FigureSpec]:
    """Images/s and sequences/s cannot share an axis, so each kind of item has its own figures."""
    measured, kinds = points.measured, kinds_of_item(points)
    # The figures select their kind by the first swept key that tells the kinds apart.
    for key, count in measured.value_counts().items():
        values = [[own[0].settings.get(key) for own in kind.by_keys([key])] for kind in kinds]
        if sum(map(len, values)) == count and all(key in point.settings for point in measured):
            return [figure for each in values for figure in _comparisons_at(points, key, each)]
    return [_overview(points, "time_s")]


def _comparisons_at(points: Points, key: str, values: list[object]) -> Iterator[FigureSpec]:
    group = points.selected({key: values})
    names = listed([*map(value_text, values)], _MAX_IN_TITLE)
    for figure in _comparisons(group):
        title = figure.title or group.metric(figure.y[0]).label
        yield replace(figure, title=f"{title}: {names}", where={key: values})


def _trade_offs(points: Points, rate: str) -> list[FigureSpec]:
    """What a model's throughput costs in latency, and in energy."""
    if rate not in THROUGHPUTS or sum("model" in p.method for p in points) < 2:
        return []
    color, marker, *_ = *sorted(_categories(points), key="shape.batch".__eq__), None, None
    energy = f"energy_per_{rate.partition('s_per_')[0]}_j"
    costs = {"time_s": "latency"} | ({energy: "energy"} if points[0].values(energy) else {})
    return [
        FigureSpec("scatter", f"Throughput against {cost}", {}, x, [rate], color, marker)
        for x, cost in costs.items()
    ]


def _categories(points: Points) -> list[str]:
    counts = points.value_counts()
    return [key for key in counts if 1 < counts[key] <= MAX_SERIES and key not in _UNORDERED]


def _overview(points: Points, metric: str) -> FigureSpec:
    y, counts = [metric], points.value_counts()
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
    work = next((n for n in ("flops", "bytes") if all(p.values(n) for p in points.measured)), None)
    if len(points) > MAX_BARS or ("shape.index" in counts and work):
        return FigureSpec("scatter", x=x or work or "samples", y=y, color=color, marker=marker)
    return FigureSpec("bars", y=y, color=color)
