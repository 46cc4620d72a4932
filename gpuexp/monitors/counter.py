"""Finds the moments at which an energy counter updates.

The counter updates at evenly spaced ticks, but polling observes each update up to a third of a
period late. That delay would become an error in watts, so each observation is moved to its tick.
"""

import math
from itertools import pairwise
from statistics import fmean, linear_regression, median

from gpuexp.errors import UnsupportedError
from gpuexp.monitors.readings import Series

_MIN_OBSERVED = 4
# If more of the reads show a new value, polling cannot resolve the ticks, and its own times do.
_CONTINUOUS_SHARE = 0.4
# An observation up to this share of a period before a tick is assigned to that tick.
_EARLY_SHARE = 0.4
# One observation can move the estimated ticks by at most this share of a period.
_FOLLOW_SHARE = 0.1


def find_updates(counter: Series) -> tuple[Series, float | None]:
    """The counter's joules at the moments when it updated, and its period if polling shows that."""
    reads = list(zip(counter.times_s, counter.values, strict=True))
    if any(after < before for before, after in pairwise(counter.values)):
        raise UnsupportedError("The energy counter went backwards.")
    # Each change happened between two reads.
    changes = [(t0, t1, e1) for (t0, e0), (t1, e1) in pairwise(reads) if e1 != e0]
    if len(changes) < _MIN_OBSERVED:
        raise UnsupportedError(f"The energy counter moved only {len(changes)} times.")
    if len(changes) > _CONTINUOUS_SHARE * len(reads):
        return Series([t for _, t, _ in changes], [e for _, _, e in changes]), None

    gaps_s = [b[1] - a[1] for a, b in pairwise(changes)]
    typical_s = median(gaps_s)
    rough_period_s = fmean([g for g in gaps_s if 0.5 < g / typical_s < 1.5] or gaps_s)
    # After a stall of the poller, the moment of a change is unknown, so it is left out.
    observed = [((t0 + t1) / 2, e) for t0, t1, e in changes if t1 - t0 < 0.7 * rough_period_s]
    if len(observed) < _MIN_OBSERVED:
        raise UnsupportedError("The energy counter could not be polled often enough.")
    seen_s = [time_s for time_s, _ in observed]
    ticks = _count_ticks(seen_s, rough_period_s)

    period_s, origin_s = _fit_grid(ticks, seen_s, median(t1 - t0 for t0, t1, _ in changes))
    times_s = [origin_s + tick * period_s for tick in ticks]
    return Series(times_s, [energy_j for _, energy_j in observed]), period_s


def _fit_grid(ticks: list[int], seen_s: list[float], poll_period_s: float) -> tuple[float, float]:
    """The period of the ticks, and the time of the first."""
    # Start with medians, which a few very late observations do not move.
    half = len(ticks) // 2
    period_s = median(
        (seen_s[i + half] - seen_s[i]) / (ticks[i + half] - ticks[i])
        for i in range(len(ticks) - half)
    )
    observed = list(zip(ticks, seen_s, strict=True))
    origin_s = median(time_s - tick * period_s for tick, time_s in observed)
    # A median is only as fine as the polling. A line through the timely observations is finer.
    on_time = [(i, t) for i, t in observed if abs(t - origin_s - i * period_s) < poll_period_s]
    if len(on_time) <= max(half, _MIN_OBSERVED):
        return period_s, origin_s
    return linear_regression([i for i, _ in on_time], [t for _, t in on_time])


def _count_ticks(seen_s: list[float], period_s: float) -> list[int]:
    """The index of each observation's tick, allowing for ticks that polling missed."""
    ticks, grid_s = [0], seen_s[0]
    for time_s in seen_s[1:]:
        periods = math.floor((time_s - grid_s) / period_s + _EARLY_SHARE)
        if periods < 1 and len(ticks) > 1 and ticks[-1] - ticks[-2] > 1:
            ticks[-1] -= 1  # the previous observation was very late, and skipped no tick
            grid_s -= period_s
        periods = max(1, periods)
        ticks.append(ticks[-1] + periods)
        grid_s += periods * period_s
        # Follow any drift, but do not let one outlier move the grid far.
        grid_s += max(-_FOLLOW_SHARE * period_s, min(time_s - grid_s, _FOLLOW_SHARE * period_s))
    return ticks
