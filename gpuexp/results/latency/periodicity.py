"""Finds whether events recur at a fixed period, even if some are missing or unrelated."""

import numpy

from gpuexp.results.statistics import is_beyond_chance
from gpuexp.results.step_log import Floats

# For the search for a period, in which some events may be missing or unrelated.
_MIN_EVENTS = 5
_MAX_EVENTS = 5000
_CANDIDATES = 200
# Up to this many unrelated events may come between two periodic ones.
_MAX_UNRELATED = 7
_TOLERANCE = 0.05
# Events are seen only once per step, so a shorter period cannot be told from the steps' own.
_MIN_STEPS, _STEP_TOLERANCE = 2.5, 0.6
# The share of events that must have a successor one period later.
_MIN_RECURRING = 0.3
# The p-value that a period must reach. It is this low because hundreds of candidates are tried.
_PERIOD_P_VALUE = 1e-5
# The same for a half, a third and a quarter of the period found, which are only three tries.
_PART_P_VALUE = 1e-3


def find_period_s(times_s: Floats, step_s: float) -> float | None:
    """The shortest interval at which many events are followed by another."""
    times_s = times_s[:_MAX_EVENTS]
    if len(times_s) < _MIN_EVENTS:
        return None
    lags = range(1, min(_MAX_UNRELATED + 2, len(times_s)))
    gaps_s = numpy.sort(numpy.concatenate([times_s[lag:] - times_s[:-lag] for lag in lags]))
    span_s = times_s[-1] - times_s[0]
    gaps_s = gaps_s[(gaps_s >= _MIN_STEPS * step_s) & (gaps_s <= 1.1 * span_s / (_MIN_EVENTS - 1))]
    candidates_s = gaps_s[:: len(gaps_s) // _CANDIDATES + 1]
    shares = dict(filter(None, (_fit(times_s, s, step_s, _PERIOD_P_VALUE) for s in candidates_s)))
    if not shares:
        return None
    # Multiples of the period fit as well as it does, so take the shortest good fit.
    period_s = min(s for s in shares if shares[s] >= 0.6 * max(shares.values()))
    parts_s = (period_s / parts for parts in (4, 3, 2) if period_s / parts >= _MIN_STEPS * step_s)
    fits = filter(None, (_fit(times_s, s, step_s, _PART_P_VALUE) for s in parts_s))
    return next((part_s for part_s, _ in fits), period_s)


def _fit(
    times_s: Floats, period_s: float, step_s: float, p_value: float
) -> tuple[float, float] | None:
    """Tests one candidate period. None if it does not fit.

    Otherwise it returns the period as measured, and the share of events that have a successor at
    that distance, beyond those that chance would give.
    """
    tolerance_s = max(_TOLERANCE * period_s, _STEP_TOLERANCE * step_s)
    matched_s, tried = _successors(times_s, period_s, tolerance_s)
    # Clustered events have successors at any distance, so the chance rate is also measured at a
    # shorter and a longer distance. Those differ by whole steps, so that the same tolerance covers
    # the same number of steps.
    apart_s = step_s * max(1, round(0.3 * period_s / step_s))
    beside = (_successors(times_s, period_s + way * apart_s, tolerance_s) for way in (-1, 1))
    at_random = 1 - numpy.exp(-2 * tolerance_s * len(times_s) / (times_s[-1] - times_s[0]))
    chance = max(at_random, *(len(found) / max(count, 1) for found, count in beside))
    hits = len(matched_s)
    if hits < _MIN_RECURRING * tried or not is_beyond_chance(hits, tried, chance, p_value):
        return None
    # Subtract the chance rate, since a longer period has a wider tolerance and matches more.
    return float(numpy.median(matched_s)), (hits / tried - chance) / (1 - chance)


def _successors(times_s: Floats, period_s: float, tolerance_s: float) -> tuple[Floats, int]:
    """The gaps that match the period, and how many events could have had such a successor."""
    early_s = times_s[times_s + period_s - tolerance_s <= times_s[-1]]
    gaps_s = times_s[numpy.searchsorted(times_s, early_s + period_s - tolerance_s)] - early_s
    return gaps_s[gaps_s <= period_s + tolerance_s], len(early_s)
