"""The median of a step's samples, and its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy
from numpy.typing import NDArray

from gpuexp.results.statistics import Interval, interval_around, t_quantile

_Floats = NDArray[numpy.float64]
# On normal values, a median's standard error is this many times a mean's.
_MEDIAN_OVER_MEAN_ERROR = math.sqrt(math.pi / 2)
_NORMAL_QUANTILE = 1.96
# The allowances for stopping early, fitted to the worst case in benchmarks/intervals.py.
_FREEDOM_IF_STOPPING, _WIDENING_IF_STOPPING = 0.6, 1.1
# Samples that differ by less than this share differ only by rounding.
_SAME_READING = 1e-7
# A GPU's clock ticks every 32 to 1,024 ns. A wider gap between samples comes from the step.
_COARSEST_TICK_S = 2e-6


@dataclass(frozen=True)
class Median:
    time_s: float
    interval: Interval | None
    # The timer's resolution, or 0 if the samples do not reveal it.
    tick_s: float = 0.0


def median_of(blocks: Sequence[Sequence[float]], may_stop_early: bool = False) -> Median:
    """Samples within a block may be correlated, so the spread between blocks sets the interval.

    Set `may_stop_early` if sampling ends once the interval is narrow. That favours moments at which
    a few blocks agree by chance, so their spread gets fewer degrees of freedom.
    """
    arrays = [numpy.asarray(block, dtype=float) for block in blocks]
    ordered = numpy.sort(numpy.concatenate(arrays))
    time_s = _middle(ordered)
    if len(arrays) < 2 or time_s <= 0:
        return Median(time_s, None)
    quantile = t_quantile((len(arrays) - 1) * (_FREEDOM_IF_STOPPING if may_stop_early else 1))
    tick_s = _tick_s(ordered, time_s)
    # Woodruff's method: bound the share of samples below the median, and take the samples at those
    # ranks. It assumes no distribution, and is robust to outliers.
    if_independent = _NORMAL_QUANTILE * 0.5 / math.sqrt(len(ordered))
    margin = max(quantile * _share_error(arrays, time_s), if_independent)
    if margin <= 0.5 - 0.5 / len(ordered):
        widening = _WIDENING_IF_STOPPING if may_stop_early else 1
        log_half_width = widening * _log_half_width(ordered, margin, tick_s)
    else:  # with so few blocks, the true median may lie beyond every sample
        log_half_width = max(
            quantile * _log_error_if_normal(arrays),
            _log_half_width(ordered, if_independent, tick_s),
        )
    if not math.isfinite(log_half_width):
        return Median(time_s, None)
    # Even if all samples agree, the true value may be anywhere within their tick.
    log_half_width = max(log_half_width, -math.log1p(-tick_s / 2 / time_s))
    return Median(time_s, interval_around(time_s, log_half_width), tick_s)


def _middle(ordered: _Floats) -> float:
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _share_error(blocks: list[_Floats], time_s: float) -> float:
    """The standard error of the share of samples below `time_s`. An equal one counts as half."""
    shares = [numpy.sign(time_s - block).sum() / (2 * len(block)) for block in blocks]
    return float(numpy.std(shares, ddof=1)) / math.sqrt(len(blocks))


def _log_error_if_normal(blocks: list[_Floats]) -> float:
    medians_s = [_middle(numpy.sort(block)) for block in blocks]
    if min(medians_s) <= 0:
        return math.inf
    of_mean = float(numpy.log(medians_s).std(ddof=1)) / math.sqrt(len(blocks))
    return of_mean if len(blocks) == 2 else _MEDIAN_OVER_MEAN_ERROR * of_mean


def _log_half_width(ordered: _Floats, margin: float, tick_s: float) -> float:
    """Half the distance between the two quantiles that lie `margin` from the median."""
    low_s, high_s = (_quantile_s(ordered, 0.5 + side * margin, tick_s) for side in (-1, 1))
    return math.log(high_s / low_s) / 2 if low_s > 0 else math.inf


def _quantile_s(ordered: _Floats, share: float, tick_s: float) -> float:
    """Interpolates between samples. Equal ones are taken to lie evenly across their tick."""

    def sample_s(rank: int) -> float:
        # Where the samples with this reading start and end.
        first = int(ordered.searchsorted(ordered[rank] * (1 - _SAME_READING), "left"))
        end = int(ordered.searchsorted(ordered[rank] * (1 + _SAME_READING), "right"))
        return float(ordered[rank]) + tick_s * ((rank + 0.5 - first) / (end - first) - 0.5)

    place = min(max(share * len(ordered) - 0.5, 0), len(ordered) - 1)
    below_s, above_s = sample_s(math.floor(place)), sample_s(math.ceil(place))
    return below_s + (above_s - below_s) * (place % 1)


def _tick_s(ordered: _Floats, time_s: float) -> float:
    gaps_s = numpy.diff(ordered)
    steps_s = gaps_s[gaps_s > _SAME_READING * time_s]
    if len(steps_s) in (0, len(gaps_s)) or steps_s.min() > min(_COARSEST_TICK_S, time_s):
        return 0.0
    return float(steps_s.min())
