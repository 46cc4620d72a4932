"""Divides a series of costs, such as times, into levels that last, and sets odd runs aside.

All of it works on logarithms, so that noise and changes are shares of the cost.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from ruptures import KernelCPD
from scipy.special import ndtri, stdtrit

from gpuexp.analysis.history.noise import LEAST_NOISE, Values, noise_scales, odd_sigmas, rough_noise

# Fewer runs than this are odd runs, however far off they are.
MIN_LEVEL_RUNS = 3
MIN_RUNS = 2 * MIN_LEVEL_RUNS
# The chance that noise alone gives a change anywhere in a series, by Bonferroni's bound.
_FALSE_ALARM = 0.01
# A change may also lie where the fit is worse by this many variances: a likelihood of 1 in 20.
_PLAUSIBLE_VARIANCES = 6
_MAX_CORRELATION = 0.8
# The latest runs that are searched for a ramp, or for slow runs that keep coming back.
_RECENT_RUNS = 12
# Two groups of runs are apart if the gap between them is this many of their standard deviations.
_APART_SIGMAS = 5


@dataclass(frozen=True)
class Level:
    # The place of its first run in the series.
    start: int
    # The geometric mean of its runs, without the odd ones.
    value: float
    # The first and the last place at which it may plausibly start.
    start_range: tuple[int, int]
    # Some earlier level is surely lower, by more than the threshold. This is the lowest.
    better_before: int | None = None


@dataclass(frozen=True)
class Levels:
    each: list[Level]
    # The places of the runs that belong to no level.
    odd: list[int]
    # The standard deviation of a recent run around its level, as a share. One run has none.
    noise: float | None
    # If the latest level's runs keep alternating between two values: the higher over the lower.
    erratic_ratio: float | None = None


def find_levels(costs: Sequence[float], threshold: float) -> Levels:
    """Neighbouring levels differ by more than `threshold`, which is a share."""
    logs, least_step = numpy.log(costs), math.log1p(threshold)
    scales = noise_scales(logs, least_step)
    is_odd = _are_odd(logs, scales, least_step)
    places, kept, scales = numpy.flatnonzero(~is_odd), logs[~is_odd], scales[~is_odd]
    edges = _proposed_edges(kept, scales)
    while len(edges) > 2:
        edges = _best_placed(kept, scales, edges)
        fit = _Fit(kept, scales, edges)
        margins = [fit.margin(i, i + 1, least_step) for i in range(len(edges) - 2)]
        if min(margins) > 1:
            break
        del edges[1 + margins.index(min(margins))]
    fit = _Fit(kept, scales, edges)
    levels = [Level(0, math.exp(fit.means[0]), (0, 0))]
    for number in range(1, len(edges) - 1):
        first, last = _plausible_range(kept, scales, edges[number - 1 : number + 2], fit.variance)
        better = (
            earlier
            for earlier in numpy.argsort(fit.means[:number]).tolist()
            if fit.means[earlier] < fit.means[number]
            and fit.margin(earlier, number, least_step) > 1
        )
        # An odd run just before the first of a level may already be a part of the change.
        start_range = int(places[first - 1]) + 1, int(places[last])
        start, value = int(places[edges[number]]), math.exp(fit.means[number])
        levels.append(Level(start, value, start_range, next(better, None)))
    noise = math.expm1(math.sqrt(fit.variance) * scales[-1]) if len(kept) > 1 else None
    odd = numpy.flatnonzero(is_odd).tolist()
    if departure := _departure(logs, levels[-1].start, least_step):
        levels = _split_latest(levels, logs, is_odd, departure, least_step)
        odd = [place for place in odd if place < departure]
    recent = logs[levels[-1].start :][-_RECENT_RUNS:]
    return Levels(levels, odd, noise, _erratic_ratio(recent, least_step))


def _are_odd(logs: Values, scales: Values, least_step: float) -> NDArray[numpy.bool_]:
    """A running median of this width follows every level, and no shorter excursion."""
    width = 2 * MIN_LEVEL_RUNS - 1
    if len(logs) < width:
        return numpy.zeros(len(logs), dtype=bool)
    medians = numpy.median(sliding_window_view(logs, width), axis=1)
    distances: Values = numpy.abs(logs - numpy.pad(medians, width // 2, mode="edge"))
    return distances > numpy.maximum(odd_sigmas(len(logs)) * scales, least_step / 2)


def _departure(logs: Values, start: int, least_step: float) -> int | None:
    """The place from which every run lies far to one side of the level that begins at `start`.

    Runs that keep rising differ too much among themselves for the test between two levels.
    """
    first = max(start + MIN_LEVEL_RUNS, len(logs) - _RECENT_RUNS)
    for place in range(first, len(logs) - MIN_LEVEL_RUNS + 1):
        before, since = logs[start:place][-2 * _RECENT_RUNS :], logs[place:]
        centre = float(numpy.median(before))
        distance = max(since.min() - centre, centre - since.max())
        if distance > least_step and distance > odd_sigmas(len(before)) * rough_noise(before):
            return place
    return None


def _split_latest(
    levels: list[Level], logs: Values, is_odd: NDArray[numpy.bool_], place: int, least_step: float
) -> list[Level]:
    start = levels[-1].start
    before = logs[start:place][~is_odd[start:place]]
    earlier = [*levels[:-1], replace(levels[-1], value=math.exp(before.mean()))]
    best = min(range(len(earlier)), key=lambda number: earlier[number].value)
    is_worse = logs[place:].min() > math.log(earlier[best].value) + least_step
    latest = Level(place, math.exp(logs[place:].mean()), (place, place), best if is_worse else None)
    return [*earlier, latest]


def _erratic_ratio(recent: Values, least_step: float) -> float | None:
    """Slow runs are no longer odd once there have been several, and they still come."""
    if len(recent) < MIN_RUNS:
        return None
    ordered = numpy.sort(recent)
    gaps = numpy.diff(ordered)[MIN_LEVEL_RUNS - 1 : 1 - MIN_LEVEL_RUNS]
    low, high = numpy.split(ordered, [MIN_LEVEL_RUNS + int(gaps.argmax())])
    spread = math.sqrt((len(low) * low.var() + len(high) * high.var()) / (len(recent) - 2))
    needed = max(least_step, _APART_SIGMAS * (1 + MIN_RUNS / len(recent)) * spread)
    still_comes = recent[-MIN_LEVEL_RUNS - 1 :].max() >= high[0]
    return math.exp(high.mean() - low.mean()) if gaps.max() > needed and still_comes else None


def _proposed_edges(logs: Values, scales: Values) -> list[int]:
    """Where each level starts, and where the last ends. PELT, with a penalty that is too mild."""
    edges = [0]
    for start, end in pairwise([0, *(numpy.flatnonzero(numpy.diff(scales)) + 1), len(logs)]):
        part, found = logs[start:end], [end - start]
        if len(part) >= MIN_RUNS:
            search = KernelCPD(kernel="linear", min_size=MIN_LEVEL_RUNS)
            search.fit((part - part.mean()) / rough_noise(part))
            found = search.predict(pen=2 * math.log(len(logs)))
        edges += [int(start + edge) for edge in found]
    lasting = (b for a, b in pairwise(edges) if min(b - a, len(logs) - b) >= MIN_LEVEL_RUNS)
    return [0, *lasting, len(logs)]


def _gains(logs: Values, scales: Values, start: int, end: int) -> Values:
    """By how much a split lowers the weighted squared error, wherever it leaves two levels."""
    part, weights = logs[start:end], scales[start:end] ** -2
    places = slice(MIN_LEVEL_RUNS - 1, end - start - MIN_LEVEL_RUNS)
    sums = numpy.cumsum(weights * (part - numpy.average(part, weights=weights)))[places]
    before = numpy.cumsum(weights)[places]
    gains: Values = sums**2 * (1 / before + 1 / (weights.sum() - before))
    return gains


def _best_placed(logs: Values, scales: Values, edges: list[int]) -> list[int]:
    """Once an edge is dropped, those beside it may fit better elsewhere."""
    placed = edges[:1]
    for end in edges[2:]:
        best = int(_gains(logs, scales, placed[-1], end).argmax())
        placed.append(placed[-1] + MIN_LEVEL_RUNS + best)
    return [*placed, edges[-1]]


def _plausible_range(
    logs: Values, scales: Values, edges: list[int], variance: float
) -> tuple[int, int]:
    """Of the middle one of three edges."""
    start, edge, end = edges
    gains, first = _gains(logs, scales, start, end), start + MIN_LEVEL_RUNS
    plausible = numpy.flatnonzero(gains >= gains[edge - first] - _PLAUSIBLE_VARIANCES * variance)
    return first + int(plausible[0]), first + int(plausible[-1])


class _Fit:
    """The mean of each level, and how sure it is. A run counts for less where the noise is high."""

    def __init__(self, logs: Values, scales: Values, edges: list[int]) -> None:
        weights, counts, starts = scales**-2, numpy.diff(edges), edges[:-1]
        totals = numpy.add.reduceat(weights, starts)
        self.means: list[float] = (numpy.add.reduceat(weights * logs, starts) / totals).tolist()
        # In units of each run's scale.
        residuals = (logs - numpy.repeat(self.means, counts)) / scales
        freedom = max(len(logs) - len(starts), 1)
        least_variance = (LEAST_NOISE / scales.max()) ** 2
        self.variance = max(float(residuals @ residuals) / freedom, least_variance)
        # A noisy level must not borrow the certainty of a quiet one.
        own_variances = numpy.add.reduceat(residuals**2, starts) / counts
        variances = numpy.maximum(own_variances, self.variance)
        self._variances_of_means = variances / totals * _stickiness(residuals, self.variance)
        chance = _FALSE_ALARM / 2 / max(len(logs) - MIN_RUNS, 1)
        # Times have a long tail, and so has a mean of few. This is Cornish and Fisher's allowance.
        skew = abs(float(numpy.mean(residuals**3))) / self.variance**1.5
        allowances = (ndtri(chance) ** 2 - 1) / 6 * skew / numpy.sqrt(counts)
        self._sigmas = allowances - stdtrit(freedom, chance)

    def margin(self, a: int, b: int, least_step: float) -> float:
        """Above 1 if two levels differ by more than both the least step and the noise."""
        noise = self._sigmas[[a, b]].max() * math.sqrt(self._variances_of_means[[a, b]].sum())
        return abs(self.means[a] - self.means[b]) / max(least_step, float(noise))


def _stickiness(residuals: Values, variance: float) -> float:
    """The factor by which a mean is less sure when each run resembles the one before."""
    correlation = float(residuals[1:] @ residuals[:-1]) / len(residuals) / variance
    correlation = min(max(correlation, 0.0), _MAX_CORRELATION)
    return (1 + correlation) / (1 - correlation)
