"""The speed-up of a step over a rival that took turns with it, and its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpuexp.policies.median import median_of
from gpuexp.results.statistics import Interval, consecutive_blocks, interval_around

_BLOCKS = 10
# Two copies of one kernel differ by up to this, through where their code and their data lie.
# More turns in one process do not average that out.
_PLACEMENT_SHARE = 0.001


@dataclass(frozen=True)
class PairedRatio:
    value: float
    interval: Interval | None


def paired_ratio(own_s: Sequence[float], rival_s: Sequence[float]) -> PairedRatio:
    """The rival's time over the step's, in the median round.

    The two swap places in each turn, so a round of two turns has each first once.
    """
    ratios = [rival / own for own, rival in zip(own_s, rival_s, strict=True)]
    rounds = [math.sqrt(a * b) for a, b in zip(ratios[::2], ratios[1::2], strict=False)]
    median = median_of(consecutive_blocks(rounds or ratios, _BLOCKS), may_stop_early=True)
    if median.interval is None:
        return PairedRatio(median.time_s, None)
    reach = math.hypot(math.log1p(median.interval.relative_half_width), _PLACEMENT_SHARE)
    return PairedRatio(median.time_s, interval_around(median.time_s, reach))
