"""Gathers the values on which a claim is judged, and what they are compared with."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gpuexp.analysis.points import Estimate, Points, PooledPoint, TooLittleDataError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import find_card, rated_sms
from gpuexp.results.statistics import correlation_interval
from gpuexp.studies.atlas import Entry, expected_rate
from gpuexp.studies.claim import ATLAS, OTHERS, Claim
from gpuexp.support.units import plural

CUT_REASON = "The command line left out some of its points."
_FEWEST_POINTS = {"trend": 3, "correlation": 5, "plateau": 3, "step": 3}
_REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {
    "median": statistics.median,
    "mean": statistics.fmean,
    "geomean": statistics.geometric_mean,
    "min": min,
    "max": max,
}
ATLAS_SOURCE, DATASHEET_SOURCE = "the atlas's", "the datasheet's"
_BY_DATASHEET = "The atlas lacks this card or this point, so the datasheet's wider bound applies."
# For each rate, the metrics that may hold its peak.
_PEAKS = {"tflops": ["peak_tflops"], "bandwidth_gb_s": ["peak_bandwidth_gb_s", "link_peak_gb_s"]}
# The share of a published rate that a card must reach. It came from other shapes and libraries.
_OF_PUBLIC_RATE = 0.7
# With a lower power limit than this, a claim's share of the datasheet shrinks in proportion.
_FULL_POWER_W = 300


@dataclass(frozen=True)
class Yardstick:
    """The value that a claim's bounds are shares of, such as a rate in the atlas."""

    value: float
    # Whose value it is, as in "the atlas's".
    source: str
    # The claim holds between these shares of the value.
    shares: tuple[float, float]
    # A datasheet's bound is too wide to rule out a fault. Below this, a pass is inconclusive.
    sure_from: float = -math.inf

    @property
    def bounds(self) -> tuple[float, float]:
        return self.shares[0] * self.value, self.shares[1] * self.value


def source_of(claim: Claim) -> str:
    name = claim.relative_to or "their median"
    return {ATLAS: ATLAS_SOURCE, OTHERS: "the others'"}.get(name, name)


def _yardstick_of(
    claim: Claim, point: PooledPoint, selected: Points, atlas: Sequence[Entry]
) -> Yardstick | None:
    """None if the claim's bounds are absolute."""
    if claim.relative_to == ATLAS:
        return _from_atlas(claim, point, atlas)
    if claim.kind == "plateau":
        value = _median(selected, claim.metric)
    elif claim.relative_to == OTHERS:
        value = _median(others_of(claim, point, selected), claim.metric)
    elif claim.relative_to:
        value = point.required(claim.relative_to).value
    else:
        return None
    if value <= 0:
        raise TooLittleDataError(f"For {point.label}, {source_of(claim)} is {value:g}.")
    return Yardstick(value, source_of(claim), claim.bounds)


def others_of(claim: Claim, point: PooledPoint, selected: Points) -> Points:
    """The points of its arm that differ from it only in the key `across`."""
    candidates = selected.having(lambda other: other is not point and other.arm == point.arm)
    if claim.across == "placement.device":  # only cards of one model should be alike
        model = point.device and point.device["name"]
        candidates = candidates.having(lambda one: not one.device or one.device["name"] == model)
    return candidates.partners_of(point, {str(claim.across)})


def _median(points: Points, metric: str) -> float:
    values = [p.value(metric) for p in points if p.estimate(metric) and not p.flaw(metric)]
    if not values:
        raise TooLittleDataError(f"No other point has {metric} to compare it with.")
    return statistics.median(values)


def _from_atlas(claim: Claim, point: PooledPoint, atlas: Sequence[Entry]) -> Yardstick:
    device = point.records[0].environment["device"]
    rate = expected_rate(atlas, device["name"], rated_sms(device), point.settings, claim.metric)
    if rate:
        return Yardstick(rate, ATLAS_SOURCE, claim.bounds)
    lack = f"The atlas has no {claim.metric} for {point.label} on {device['name']}"
    if claim.or_datasheet is None:
        raise TooLittleDataError(f"{lack}.")
    if peak := next(filter(None, map(point.estimate, _PEAKS.get(claim.metric, []))), None):
        least = claim.or_datasheet
        if claim.metric == "tflops":
            least = _least_share_of_peak(device, point.settings["dtype"], least)
        sure_from = max(claim.bounds[0], least) * peak.value
        return Yardstick(peak.value, DATASHEET_SOURCE, (least, math.inf), sure_from)
    raise TooLittleDataError(f"{lack}, and no peak is known.")


def _least_share_of_peak(device: DeviceInfo, dtype: str, usual: float) -> float:
    """The share of the peak that matrix products must reach. A low power limit lowers it."""
    card = find_card(device)
    public = {d: rate / card.tflops[d] for d, rate in card.public_tflops.items()} if card else {}
    if dtype in public:
        return round(_OF_PUBLIC_RATE * public[dtype], 2)
    by_power = usual * min(1, (device.get("power_limit_w") or math.inf) / _FULL_POWER_W)
    return round(min([by_power, *(_OF_PUBLIC_RATE * share for share in public.values())]), 2)


@dataclass(frozen=True)
class Value:
    """A point's value or ratio, or one figure for all points."""

    label: str
    y: Estimate
    x: float = 0.0
    yardstick: Yardstick | None = None
    processes: int = 0


class Evidence:
    """`is_cut`: the command line left out points that the claim covers."""

    def __init__(self, claim: Claim, points: Points, is_cut: bool, atlas: Sequence[Entry]) -> None:
        groups = [points.selected(selection) for selection in claim.selections]
        covered = Points(point for group in groups for point in group)
        covered.require_same_units(claim.metric, claim.to_metric, claim.x)
        subjects, found, reasons = _with_partners(claim, groups), [], []
        for point, partners in subjects:
            try:
                y = _estimate_for(claim, point, partners)
                yardstick = _yardstick_of(claim, point, groups[0], atlas)
                found.append(Value(point.label, y, _x(claim, point), yardstick, len(point.records)))
            except TooLittleDataError as error:
                reasons.append(str(error))
        if is_cut:
            reasons.append(CUT_REASON)
        # min_share is a share of all the study's points, so it cannot apply to a part of them.
        share = 0 if is_cut else claim.min_share or 0
        enough = max(claim.min_points or 0, math.ceil(round(share * len(subjects), 6)))
        lacking = reasons[0] if reasons and not enough else None
        needed = max(_FEWEST_POINTS.get(claim.kind, 1), enough)
        if len(found) < needed:
            count = f"It needs {needed} points, and has {len(found)}." if needed > 1 else ""
            raise TooLittleDataError(" ".join([count, *reasons[:1]]).strip())
        if lacking and (claim.reduce != "each" or claim.kind in ("correlation", "step", "plateau")):
            raise TooLittleDataError(f"It needs all of its points, or min_points. {lacking}")
        ends = (f"A process of {p.label} ended {s}." for p in covered.measured for s in p.failures)
        self.values = _combined(claim, sorted(found, key=lambda one: one.x))
        # How many points they come from, unless that is plain from the verdict.
        self.basis = _basis(claim, len(found), len(subjects))
        # Why they are not all that the claim covers.
        self.lacking = lacking or next(ends, None)
        sources = {one.yardstick.source for one in self.values if one.yardstick}
        self.caveat = _BY_DATASHEET if DATASHEET_SOURCE in sources else ""
        self.fewest_processes = min(one.processes for one in found)


def _with_partners(claim: Claim, groups: list[Points]) -> list[tuple[PooledPoint, Points]]:
    """Each point to judge, with the points that could be the denominator of its ratio."""
    if claim.kind == "order":
        named = {key for selection in claim.through for key in selection}
        return [(p, old.partners_of(p, named)) for old, new in pairwise(groups) for p in new]
    if claim.of != claim.to:
        return [(p, groups[1].partners_of(p, {*claim.of, *claim.to})) for p in groups[0]]
    return [(point, Points([point])) for point in groups[0]]


def _combined(claim: Claim, found: list[Value]) -> list[Value]:
    xs, ys = [one.x for one in found], [one.y for one in found]
    if claim.kind in ("trend", "step") and len(set(xs)) < len(xs):
        raise TooLittleDataError(f"Several points have the same {claim.x}. Narrow 'where'.")
    if claim.kind == "correlation":
        values = [y.value for y in ys]
        if len(set(xs)) == 1 or len(set(values)) == 1:
            raise TooLittleDataError("One of the two quantities is the same at every point.")
        r = max(-1.0, min(1.0, statistics.correlation(xs, values)))
        return [Value("all", Estimate(r, *correlation_interval(r, len(xs))))]
    if claim.reduce == "geomean" and min(y.low for y in ys) <= 0:
        raise TooLittleDataError("A geometric mean needs values above 0, and one may not be.")
    if claim.reduce != "each":
        columns = zip(*((y.value, y.low, y.high) for y in ys), strict=True)
        value, low, high = map(_REDUCERS[claim.reduce], columns)
        return [Value("all", Estimate(value, low, high, all(y.is_unanimous for y in ys)))]
    return found


def _x(claim: Claim, point: PooledPoint) -> float:
    x = point.required(claim.x).value if claim.x else 0.0
    if claim.log_x and x <= 0:
        raise TooLittleDataError(f"{point.label} has {claim.x}={x:g}, which has no logarithm.")
    return math.log(x) if claim.log_x else x


def _estimate_for(claim: Claim, point: PooledPoint, found: Points) -> Estimate:
    top = point.required(claim.metric)
    if claim.kind not in ("ratio", "order"):
        return top
    if len(found) != 1:
        where = "under 'to'" if claim.kind == "ratio" else "in the step before"
        raise TooLittleDataError(f"{point.label} has {len(found)} partners {where}, and needs one.")
    partner, name = found[0], claim.to_metric or claim.metric
    bottom = partner.required(name)
    if bottom.low <= 0:
        raise TooLittleDataError(f"The {name} of {partner.label} may be 0, so there is no ratio.")
    return top.over(bottom)


def _basis(claim: Claim, used: int, selected: int) -> str:
    if used == selected and claim.reduce == "each" and claim.kind not in _FEWEST_POINTS:
        return ""
    count = f"{used} of {selected}" if used < selected else str(selected)
    noun = plural(selected, {"order": "step", "ratio": "ratio"}.get(claim.kind, "point"))
    reduced = "geometric mean" if claim.reduce == "geomean" else claim.reduce
    return f"{'From' if claim.reduce == 'each' else f'The {reduced} of'} {count} {noun}."
