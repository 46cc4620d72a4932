"""Splits a series of costs, such as times, into lasting levels, and sets outliers aside.

It works on logarithms, so that noise and changes are relative to the cost.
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

# Fewer runs than this are outliers, and not a level, however far off they are.
MIN_LEVEL_RUNS = 3
MIN_RUNS = 2 * MIN_LEVEL_RUNS
# The chance that noise alone gives a change anywhere in a series, by Bonferroni's bound.
_FALSE_ALARM = 0.01
# A change is also plausible where the fit is worse by this many variances: a likelihood of 1/20.
_PLAUSIBLE_VARIANCES = 6
_MAX_CORRELATION = 0.8
# This many of the latest runs are searched for a ramp, or for slow runs that keep coming back.
_RECENT_RUNS = 12
# Two groups of runs are apart if the gap between them is this many of their standard deviations.
_APART_SIGMAS = 5
_Values = NDArray[numpy.float64]
# Without a floor, times that repeat exactly would make any difference significant.
_MIN_NOISE = 1e-4
# For normal noise, the median distance between two runs, in standard deviations.
_MEDIAN_GAP_SIGMAS = 0.954
# An outlier lies this many standard deviations from the median of its neighbours.
_OUTLIER_SIGMAS = 4
# Fewer runs are not enough to estimate the noise of a period.
_MIN_PERIOD_RUNS = 8
# The penalty applies to the logarithms of the gaps between runs, whose variance is about 1.
_PERIOD_PENALTY = 3
# A gap below this share of the threshold counts as zero.
_NEGLIGIBLE_GAP = 0.2


@dataclass(frozen=True)
class Level:
    # The index of its first run in the series.
    start: int
    # The geometric mean of its runs, without outliers.
    value: float
    # The first and the last index at which it may plausibly start.
    start_range: tuple[int, int]
    # The number of the lowest earlier level that is significantly lower, if there is one.
    better_before: int | None = None


@dataclass(frozen=True)
class Levels:
    each: list[Level]
    # The indices of the runs that belong to no level.
    outliers: list[int]
    # The relative standard deviation of recent runs around their level. None for a single run.
    noise: float | None
    # If the latest level's runs keep alternating between two values: the higher over the lower.
    erratic_ratio: float | None = None


def find_levels(costs: Sequence[float], threshold: float) -> Levels:
    """Neighbouring levels differ by more than `threshold`, a relative change such as 0.01."""
    logs, min_step = numpy.log(costs), math.log1p(threshold)
    scales = _noise_scales(logs, min_step)
    is_outlier = _are_outliers(logs, scales, min_step)
    indices, kept, scales = numpy.flatnonzero(~is_outlier), logs[~is_outlier], scales[~is_outlier]
    edges = _proposed_edges(kept, scales)
    while True:
        edges = _best_placed(kept, scales, edges)
        fit = _Fit(kept, scales, edges)
        margins = [fit.margin(i, i + 1, min_step) for i in range(len(edges) - 2)]
        if all(margin > 1 for margin in margins):
            break
        del edges[1 + margins.index(min(margins))]
    levels = [Level(0, math.exp(fit.means[0]), (0, 0))]
    for number in range(1, len(edges) - 1):
        first, last = _plausible_range(kept, scales, edges[number - 1 : number + 2], fit.variance)
        better = (
            earlier
            for earlier in numpy.argsort(fit.means[:number]).tolist()
            if fit.means[earlier] < fit.means[number] and fit.margin(earlier, number, min_step) > 1
        )
        # An outlier just before a level's first run may already be a part of the change.
        start_range = int(indices[first - 1]) + 1, int(indices[last])
        start, value = int(indices[edges[number]]), math.exp(fit.means[number])
        levels.append(Level(start, value, start_range, next(better, None)))
    noise = math.expm1(math.sqrt(fit.variance) * scales[-1]) if len(kept) > 1 else None
    outliers = numpy.flatnonzero(is_outlier).tolist()
    if ramp_start := _ramp_start(logs, levels[-1].start, min_step):
        before = kept[(indices >= levels[-1].start) & (indices < ramp_start)]
        levels[-1] = replace(levels[-1], value=math.exp(before.mean()))
        levels.append(_ramp_level(levels, logs[ramp_start:], ramp_start, min_step))
        outliers = [index for index in outliers if index < ramp_start]
    recent = logs[levels[-1].start :][-_RECENT_RUNS:]
    return Levels(levels, outliers, noise, _erratic_ratio(recent, min_step))


def _are_outliers(logs: _Values, scales: _Values, min_step: float) -> NDArray[numpy.bool_]:
    """A running median of this width follows every level, but no shorter excursion."""
    width = 2 * MIN_LEVEL_RUNS - 1
    if len(logs) < width:
        return numpy.zeros(len(logs), dtype=bool)
    medians = numpy.median(sliding_window_view(logs, width), axis=1)
    distances: _Values = numpy.abs(logs - numpy.pad(medians, width // 2, mode="edge"))
    return distances > numpy.maximum(_outlier_sigmas(len(logs)) * scales, min_step / 2)


def _ramp_start(logs: _Values, start: int, min_step: float) -> int | None:
    """The index from which all runs lie far to one side of the level that begins at `start`.

    The t-test misses runs that keep rising, since they differ too much from each other.
    """
    first = max(start + MIN_LEVEL_RUNS, len(logs) - _RECENT_RUNS)
    for index in range(first, len(logs) - MIN_LEVEL_RUNS + 1):
        before, since = logs[start:index][-2 * _RECENT_RUNS :], logs[index:]
        centre = float(numpy.median(before))
        distance = max(since.min() - centre, centre - since.max())
        if distance > min_step and distance > _outlier_sigmas(len(before)) * _rough_noise(before):
            return index
    return None


def _ramp_level(earlier: list[Level], since: _Values, start: int, min_step: float) -> Level:
    best = min(range(len(earlier)), key=lambda number: earlier[number].value)
    is_worse = since.min() > math.log(earlier[best].value) + min_step
    return Level(start, math.exp(since.mean()), (start, start), best if is_worse else None)


def _erratic_ratio(recent: _Values, min_step: float) -> float | None:
    """Slow runs are not outliers if there were several and they keep coming."""
    if len(recent) < MIN_RUNS:
        return None
    ordered = numpy.sort(recent)
    gaps = numpy.diff(ordered)[MIN_LEVEL_RUNS - 1 : 1 - MIN_LEVEL_RUNS]
    low, high = numpy.split(ordered, [MIN_LEVEL_RUNS + int(gaps.argmax())])
    spread = math.sqrt((len(low) * low.var() + len(high) * high.var()) / (len(recent) - 2))
    needed = max(min_step, _APART_SIGMAS * (1 + MIN_RUNS / len(recent)) * spread)
    still_comes = recent[-MIN_LEVEL_RUNS - 1 :].max() >= high[0]
    return math.exp(high.mean() - low.mean()) if gaps.max() > needed and still_comes else None


def _proposed_edges(logs: _Values, scales: _Values) -> list[int]:
    """The start of each level and the end of the last, by PELT with a deliberately low penalty."""
    edges = [0]
    for start, end in pairwise([0, *(numpy.flatnonzero(numpy.diff(scales)) + 1), len(logs)]):
        part, found = logs[start:end], [end - start]
        if len(part) >= MIN_RUNS:
            search = KernelCPD(kernel="linear", min_size=MIN_LEVEL_RUNS)
            search.fit((part - part.mean()) / _rough_noise(part))
            found = search.predict(pen=2 * math.log(len(logs)))
        edges += [int(start + edge) for edge in found]
    lasting = (b for a, b in pairwise(edges) if min(b - a, len(logs) - b) >= MIN_LEVEL_RUNS)
    return [0, *lasting, len(logs)]


def _gains(logs: _Values, scales: _Values, start: int, end: int) -> _Values:
    """For each possible split into two levels: how much it lowers the weighted squared error."""
    part, weights = logs[start:end], scales[start:end] ** -2
    indices = slice(MIN_LEVEL_RUNS - 1, end - start - MIN_LEVEL_RUNS)
    sums = numpy.cumsum(weights * (part - numpy.average(part, weights=weights)))[indices]
    before = numpy.cumsum(weights)[indices]
    gains: _Values = sums**2 * (1 / before + 1 / (weights.sum() - before))
    return gains


def _best_placed(logs: _Values, scales: _Values, edges: list[int]) -> list[int]:
    """Moves each edge to its best index, which can change when a neighbour is dropped."""
    placed = edges[:1]
    for end in edges[2:]:
        best = int(_gains(logs, scales, placed[-1], end).argmax())
        placed.append(placed[-1] + MIN_LEVEL_RUNS + best)
    return [*placed, edges[-1]]


def _plausible_range(
    logs: _Values, scales: _Values, edges: list[int], variance: float
) -> tuple[int, int]:
    """The first and last plausible index of the middle one of three edges."""
    start, edge, end = edges
    gains, first = _gains(logs, scales, start, end), start + MIN_LEVEL_RUNS
    plausible = numpy.flatnonzero(gains >= gains[edge - first] - _PLAUSIBLE_VARIANCES * variance)
    return first + int(plausible[0]), first + int(plausible[-1])


class _Fit:
    """The mean of each level and its uncertainty. Runs in noisy periods get less weight."""

    def __init__(self, logs: _Values, scales: _Values, edges: list[int]) -> None:
        weights, counts, starts = scales**-2, numpy.diff(edges), edges[:-1]
        totals = numpy.add.reduceat(weights, starts)
        self.means: list[float] = (numpy.add.reduceat(weights * logs, starts) / totals).tolist()
        # In units of each run's scale.
        residuals = (logs - numpy.repeat(self.means, counts)) / scales
        freedom = max(len(logs) - len(starts), 1)
        min_variance = (_MIN_NOISE / scales.max()) ** 2
        self.variance = max(float(residuals @ residuals) / freedom, min_variance)
        # A noisy level must not get the low variance of a quiet one.
        own_variances = numpy.add.reduceat(residuals**2, starts) / counts
        variances = numpy.maximum(own_variances, self.variance)
        # A mean varies more if each run correlates with the previous one.
        correlation = float(residuals[1:] @ residuals[:-1]) / len(residuals) / self.variance
        correlation = min(max(correlation, 0.0), _MAX_CORRELATION)
        self._variances_of_means = variances / totals * (1 + correlation) / (1 - correlation)
        chance = _FALSE_ALARM / 2 / max(len(logs) - MIN_RUNS, 1)
        # Times are skewed, and so is a mean of a few. This is the Cornish-Fisher correction.
        skew = abs(float(numpy.mean(residuals**3))) / self.variance**1.5
        allowances = (ndtri(chance) ** 2 - 1) / 6 * skew / numpy.sqrt(counts)
        self._sigmas = allowances - stdtrit(freedom, chance)

    def margin(self, a: int, b: int, min_step: float) -> float:
        """Above 1 if two levels differ by more than both `min_step` and the noise."""
        noise = self._sigmas[[a, b]].max() * math.sqrt(self._variances_of_means[[a, b]].sum())
        return abs(self.means[a] - self.means[b]) / max(min_step, float(noise))


def _rough_noise(logs: _Values) -> float:
    """Uses the gaps between neighbours, since a change or an outlier affects only a few."""
    gaps = numpy.abs(numpy.diff(logs))
    return max(float(numpy.median(gaps)) / _MEDIAN_GAP_SIGMAS if len(gaps) else 0, _MIN_NOISE)


def _outlier_sigmas(count: int) -> float:
    """The distance of an outlier. It is larger for few runs, which may understate the noise."""
    return _OUTLIER_SIGMAS * (1 + 6 / count)


def _noise_scales(logs: _Values, min_step: float) -> _Values:
    """For each run, the noise of its period of similar noise. Most series are one period."""
    edges = [0, len(logs)]
    if len(logs) > 2 * _MIN_PERIOD_RUNS:
        floor = max(_NEGLIGIBLE_GAP * min_step, _MIN_NOISE)
        sizes = numpy.log(numpy.maximum(numpy.abs(numpy.diff(logs)), floor))
        search = KernelCPD(kernel="linear", min_size=_MIN_PERIOD_RUNS).fit(sizes)
        ends = search.predict(pen=_PERIOD_PENALTY * math.log(len(logs)))
        edges = [0, *map(int, ends[:-1]), len(logs)]
    noises = [_rough_noise(logs[start:end]) for start, end in pairwise(edges)]
    return numpy.repeat(noises, numpy.diff(edges))
