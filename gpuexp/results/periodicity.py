"""Whether events recur at a fixed interval, despite missing ones and strays between them."""

import numpy

from gpuexp.results.statistics import is_beyond_chance
from gpuexp.results.step_log import Floats

_MIN_EVENTS = 5
_MAX_EVENTS = 5000
_CANDIDATES = 200
# Up to this many strays may lie between two events of the series.
_MAX_STRAYS = 7
_TOLERANCE = 0.05
# Events are seen only once a step, so a shorter period cannot be told from the steps' own.
_MIN_STEPS, _STEP_TOLERANCE = 4.5, 0.6
_MIN_SHARE = 0.3
# Far below the usual, since hundreds of candidates are tried.
_CHANCE_LIMIT = 1e-5


def find_period_s(times_s: Floats, step_s: float) -> float | None:
    """The shortest interval at which many events are followed by another."""
    times_s = times_s[:_MAX_EVENTS]
    if len(times_s) < _MIN_EVENTS:
        return None
    lags = range(1, min(_MAX_STRAYS + 2, len(times_s)))
    gaps_s = numpy.sort(numpy.concatenate([times_s[lag:] - times_s[:-lag] for lag in lags]))
    span_s = times_s[-1] - times_s[0]
    gaps_s = gaps_s[(gaps_s >= _MIN_STEPS * step_s) & (gaps_s <= 1.1 * span_s / (_MIN_EVENTS - 1))]
    shares = {}
    for period_s in gaps_s[:: len(gaps_s) // _CANDIDATES + 1]:
        tolerance_s = max(_TOLERANCE * period_s, _STEP_TOLERANCE * step_s)
        matched_s, tried = _successors(times_s, period_s, tolerance_s)
        # Events that come in clusters have successors at any distance.
        beside = (_successors(times_s, f * period_s, tolerance_s) for f in (0.7, 1.3))
        at_random = 1 - numpy.exp(-2 * tolerance_s * len(times_s) / span_s)
        chance = max(at_random, *(len(found) / max(count, 1) for found, count in beside))
        if len(matched_s) >= _MIN_SHARE * tried and is_beyond_chance(
            len(matched_s), tried, chance, _CHANCE_LIMIT
        ):
            # A longer period has a wider tolerance, and so catches more strays.
            beyond_chance = (len(matched_s) / tried - chance) / (1 - chance)
            shares[float(numpy.median(matched_s))] = beyond_chance
    # Multiples of the period fit as well as it does.
    return min((s for s in shares if shares[s] >= 0.6 * max(shares.values())), default=None)


def _successors(times_s: Floats, period_s: float, tolerance_s: float) -> tuple[Floats, int]:
    """The gaps that match the period, and how many events could have had such a successor."""
    early_s = times_s[times_s + period_s - tolerance_s <= times_s[-1]]
    gaps_s = times_s[numpy.searchsorted(times_s, early_s + period_s - tolerance_s)] - early_s
    return gaps_s[gaps_s <= period_s + tolerance_s], len(early_s)
