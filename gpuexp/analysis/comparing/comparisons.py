"""Compares two sweeps: pairs their points, and finds what else differs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean

from gpuexp.analysis.comparing import matching
from gpuexp.analysis.comparing.pairs import Pair, metric_to_judge
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import Points, PooledPoint
from gpuexp.errors import ConfigError
from gpuexp.results.metrics.registry import own_metrics

_MAX_HINTED = 50
_MIN_DRIFTING_POINTS = 3
# Drift moves all points similarly: the largest shift is at most this many times the least.
_DRIFT_SPREAD = 4
_LARGEST_DRIFT = 2


class Comparison:
    """Of a tuned sweep, only the winners count. The winners of two are paired by size alone."""

    def __init__(
        self, a: LoadedSweep, b: LoadedSweep, ignore: Sequence[str], threshold: float, metric: str
    ) -> None:
        in_a, in_b = _merged(a.contenders), _merged(b.contenders)
        records = in_b.records + in_a.records
        # The metric that the pairs are judged by, and the other metrics that the steps reported.
        self.metric = metric_to_judge(metric, records)
        self.own_metrics = [one for one in own_metrics(records) if one.name != metric]
        held = {key for point in (*in_a, *in_b) for key in point.settings}
        matching.require_known(ignore, held)
        if a.tuned and b.tuned:
            ignore = [*ignore, *sorted({*a.tuned.searched_keys, *b.tuned.searched_keys} & held)]
        self.pairs = [Pair(*pair, threshold, self.metric) for pair in _matched(in_a, in_b, ignore)]
        # By side: the points without a partner, and the keys in which the nearest one differs.
        # Beside a tuned sweep, an ordinary one may hold every point that was tried.
        paired = {point for pair in self.pairs for point in (pair.a, pair.b)}
        self.only_in = {
            side: _nearest([point for point in points if point not in paired], others, ignore)
            for side, sweep, points, others in (("A", a, in_a, in_b), ("B", b, in_b, in_a))
            if sweep.tuned or not (a.tuned or b.tuned)
        }
        self.unmatched = [point for only in self.only_in.values() for point in only]
        # The facts of the environment that differ, with their values in A and in B.
        self.differences = matching.differences_of(*map(matching.environment_facts, (in_a, in_b)))
        has_drift = "device.name" not in self.differences and not self.metric.exact
        self.drift = _common_shift(self.pairs, threshold) if has_drift else None


def _alike(points: Points, ignore: Sequence[str], as_planned: bool = False) -> dict[str, Points]:
    return points.by(lambda p: matching.identity_key(p.planned if as_planned else p.config, ignore))


def _merged(points: Points) -> Points:
    """Points of one sweep with the same config are repeats of each other."""
    groups = _alike(points, ()).values()
    return Points(replace(g[0], finished=[done for p in g for done in p.finished]) for g in groups)


def _matched(a: Points, b: Points, ignore: Sequence[str]) -> list[tuple[PooledPoint, PooledPoint]]:
    """With ignored keys, one point may be paired with several."""
    groups_b, pairs = _alike(b, ignore), list[tuple[PooledPoint, PooledPoint]]()
    for key, in_a in _alike(a, ignore).items():
        in_b = groups_b.get(key, Points())
        if len(in_a) > 1 and len(in_b) > 1:
            raise ConfigError(
                f"With those keys ignored, '{in_a[0].label}' and '{in_a[1].label}' are alike, "
                "as are points of the other sweep, so the pairs are unclear. Ignore fewer keys."
            )
        pairs += product(in_a, in_b)
    # A point that was not measured has no resolved config, so it is matched by its planned one.
    unmeasured = {point for point in (*a, *b) if not point.records}.difference(*pairs)
    groups_b = _alike(b, ignore, as_planned=True)
    for key, in_a in _alike(a, ignore, as_planned=True).items():
        pairs += (pair for pair in product(in_a, groups_b.get(key, ())) if unmeasured & {*pair})
    return pairs


def _nearest(
    points: list[PooledPoint], others: Points, ignore: Sequence[str]
) -> dict[PooledPoint, list[str]]:
    near = [matching.identity_of(other.config, ignore) for other in others] if points else []
    own = {point: matching.identity_of(point.config, ignore) for point in points[:_MAX_HINTED]}
    return {p: matching.nearest_difference(own[p], near) if p in own else [] for p in points}


def _common_shift(pairs: Sequence[Pair], threshold: float) -> float | None:
    """The ratios' geometric mean, if a change in the machine could explain it."""
    shifts = [math.log(pair.ratio or 1) for pair in pairs if (pair.ratio or 0) > 0]
    if len(shifts) < _MIN_DRIFTING_POINTS or min(shifts) * max(shifts) <= 0:
        return None
    sizes = sorted(map(abs, shifts))
    is_alike = sizes[-1] <= _DRIFT_SPREAD * sizes[0]
    is_of_a_drifts_size = math.log1p(threshold) < fmean(sizes) < math.log(_LARGEST_DRIFT)
    return math.exp(fmean(shifts)) if is_alike and is_of_a_drifts_size else None
