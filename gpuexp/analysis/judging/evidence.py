"""Gathers the numbers on which a claim is judged."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from gpuexp.analysis.judging.yardsticks import Yardstick, yardstick_of
from gpuexp.analysis.points import (
    Estimate,
    PooledPoint,
    TooLittleDataError,
    partners_among,
    records_of,
)
from gpuexp.results.metrics.lookup import why_incomparable
from gpuexp.results.statistics import correlation_interval
from gpuexp.studies.atlas import Entry
from gpuexp.studies.claim import Claim
from gpuexp.studies.selection import Selection, selection_text
from gpuexp.support.units import counted, plural

_FEWEST_POINTS = {"trend": 3, "correlation": 5, "plateau": 3, "step": 3}
_REDUCERS: dict[str, Callable[[Sequence[float]], float]] = {
    "median": statistics.median,
    "mean": statistics.fmean,
    "geomean": statistics.geometric_mean,
    "min": min,
    "max": max,
}


@dataclass(frozen=True)
class Evidence:
    # With the label of each. Where the claim has an x, they are in its order.
    estimates: list[tuple[str, Estimate]]
    # What they rest on.
    basis: str
    # Set if they are not all that the claim covers.
    lacking: str | None
    # By label, where the bounds are shares of something.
    yardsticks: dict[str, Yardstick] = field(default_factory=dict)
    xs: Sequence[float] = ()


@dataclass(frozen=True)
class _Subject:
    """A point to judge. For a ratio: the points among which its denominator lies."""

    point: PooledPoint
    partners: Sequence[PooledPoint] = ()
    # The keys in which the two may differ. None if the point is its own partner.
    apart_in: frozenset[str] | None = None


@dataclass(frozen=True)
class _Found:
    point: PooledPoint
    label: str
    y: Estimate
    x: float
    yardstick: Yardstick | None


def gather(
    claim: Claim, points: Sequence[PooledPoint], is_cut: bool, atlas: Sequence[Entry] = ()
) -> Evidence:
    """`is_cut`: the command line left out points that the claim covers."""
    groups = [selected_by(selection, points) for selection in claim.selections]
    covered = [point for group in groups for point in group]
    for name in filter(None, (claim.metric, claim.to_metric, claim.x)):
        if reason := why_incomparable(name, records_of(covered)):
            raise TooLittleDataError(reason)
    subjects, found, reasons = list(_subjects(claim, groups)), [], []
    for subject in subjects:
        point = subject.point
        try:
            label, y = _estimate_for(claim, subject)
            yardstick = yardstick_of(claim, point, groups[0], atlas)
            found.append(_Found(point, label, y, _x(claim, point), yardstick))
        except TooLittleDataError as error:
            reasons.append(str(error))
    if is_cut:
        reasons.append("The command line left out some of its points.")
    # A share of a run that was cut would be a share of the wrong whole.
    share = 0 if is_cut else claim.min_share or 0
    enough = max(claim.min_points or 0, math.ceil(round(share * len(subjects), 6)))
    lacking = reasons[0] if reasons and not enough else None
    needed = max(_FEWEST_POINTS.get(claim.kind, 1), enough)
    if len(found) < needed:
        count = f"It needs {needed} points, and has {len(found)}." if needed > 1 else ""
        raise TooLittleDataError(" ".join([count, *reasons[:1]]).strip())
    if lacking and (claim.reduce != "each" or claim.kind in ("correlation", "step", "plateau")):
        raise TooLittleDataError(f"It needs all of its points, or min_points. {lacking}")
    used = [one.point for one in found]
    failures = (
        f"A process of {p.label} ended {s}." for p in covered if p.records for s in p.failures
    )
    found.sort(key=lambda one: one.x)
    return Evidence(
        _combined(claim, found),
        _basis(claim, used, len(subjects)),
        lacking or next(failures, None),
        {one.label: one.yardstick for one in found if one.yardstick},
        [one.x for one in found],
    )


def _subjects(claim: Claim, groups: list[list[PooledPoint]]) -> Iterator[_Subject]:
    if claim.kind == "order":
        named = frozenset(key for selection in claim.through for key in selection)
        for earlier, later in pairwise(groups):
            yield from (_Subject(point, earlier, named) for point in later)
    elif claim.of != claim.to:
        apart_in = frozenset({*claim.of, *claim.to})
        yield from (_Subject(point, groups[1], apart_in) for point in groups[0])
    else:
        yield from map(_Subject, groups[0])


def _combined(claim: Claim, found: list[_Found]) -> list[tuple[str, Estimate]]:
    xs, ys = [one.x for one in found], [one.y for one in found]
    if claim.kind in ("trend", "step") and len(set(xs)) < len(xs):
        raise TooLittleDataError(f"Several points have the same {claim.x}. Narrow 'where'.")
    if claim.kind == "correlation":
        return [("all", _correlation(xs, [y.value for y in ys]))]
    if claim.reduce == "geomean" and min(y.low for y in ys) <= 0:
        raise TooLittleDataError("A geometric mean needs values above 0, and one may not be.")
    if claim.reduce != "each":
        columns = zip(*((y.value, y.low, y.high) for y in ys), strict=True)
        value, low, high = map(_REDUCERS[claim.reduce], columns)
        return [("all", Estimate(value, low, high, all(y.is_unanimous for y in ys)))]
    return [(one.label, one.y) for one in found]


def selected_by(selection: Selection, points: Sequence[PooledPoint]) -> list[PooledPoint]:
    selected = [point for point in points if point.is_in(selection)]
    if not selected:
        raise TooLittleDataError(f"No point of this run has {selection_text(selection)}.")
    return selected


def _x(claim: Claim, point: PooledPoint) -> float:
    x = point.required(claim.x).value if claim.x else 0.0
    if claim.log_x and x <= 0:
        raise TooLittleDataError(f"{point.label} has {claim.x}={x:g}, which has no logarithm.")
    return math.log(x) if claim.log_x else x


def _estimate_for(claim: Claim, subject: _Subject) -> tuple[str, Estimate]:
    point = subject.point
    top = point.required(claim.metric)
    if claim.kind not in ("ratio", "order"):
        return point.label, top
    found = [point]
    if subject.apart_in is not None:
        found = partners_among(subject.partners, point, set(subject.apart_in))
    if len(found) != 1:
        where = "under 'to'" if claim.kind == "ratio" else "in the step before"
        raise TooLittleDataError(f"{point.label} has {len(found)} partners {where}, and needs one.")
    partner, name = found[0], claim.to_metric or claim.metric
    bottom = partner.required(name)
    if bottom.low <= 0:
        raise TooLittleDataError(f"The {name} of {partner.label} may be 0, so there is no ratio.")
    ends = [a / b for a in (top.low, top.high) for b in (bottom.low, bottom.high)]
    is_unanimous = top.is_unanimous and bottom.is_unanimous
    return point.label, Estimate(top.value / bottom.value, min(ends), max(ends), is_unanimous)


def _correlation(xs: list[float], ys: list[float]) -> Estimate:
    if min(xs) == max(xs) or min(ys) == max(ys):
        raise TooLittleDataError("One of the two quantities is the same at every point.")
    r = max(-1.0, min(1.0, statistics.correlation(xs, ys)))
    return Estimate(r, *correlation_interval(r, len(xs)))


def _basis(claim: Claim, used: list[PooledPoint], selected: int) -> str:
    count = f"{len(used)} of {selected}" if len(used) < selected else str(selected)
    noun = plural(selected, {"order": "step", "ratio": "ratio"}.get(claim.kind, "point"))
    processes = min(len(point.records) for point in used)
    reduced = "geometric mean" if claim.reduce == "geomean" else claim.reduce
    lead = "From" if claim.reduce == "each" else f"The {reduced} of"
    return f"{lead} {count} {noun}, with {counted(processes, 'process', 'processes')} a point."
