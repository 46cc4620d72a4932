"""The speed-up of a step over a rival that took turns with it, and its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from gpuexp.policies.median import median_of
from gpuexp.results.statistics import Interval, consecutive_blocks, interval_around

# Many rounds are gathered into blocks, so that the interval shows a drift of their ratio.
_MAX_BLOCKS = 20
# The chance on each side that the truth lies beyond a rank. It is under 2.5%, to allow for a run
# that stops once its interval is narrow.
_TAIL = 0.021
# Two copies of one kernel differ by up to this, through where their code and their data lie.
# More turns in one process do not average that out.
_PLACEMENT_SHARE = 0.001


@dataclass(frozen=True)
class PairedRatio:
    value: float
    interval: Interval | None


def paired_ratio(own_s: Sequence[float], rival_s: Sequence[float]) -> PairedRatio:
    """The rival's time over the step's, in the median round.

    A round is two turns, in which each goes first once. The interval is the sign test's, which
    assumes no distribution, and in which an outlier is one vote.
    """
    ratios = [rival / own for own, rival in zip(own_s, rival_s, strict=True)]
    rounds = [math.sqrt(a * b) for a, b in zip(ratios[::2], ratios[1::2], strict=False)] or ratios
    blocks = consecutive_blocks(rounds, _MAX_BLOCKS)
    ordered, value = sorted(map(median, blocks)), median(rounds)
    if (rank := _outermost_rank(len(ordered))) is not None:
        reach = max(math.log(value / ordered[rank]), math.log(ordered[-1 - rank] / value))
    elif of_few := median_of(blocks).interval:
        reach = math.log1p(of_few.relative_half_width)
    else:
        return PairedRatio(value, None)
    return PairedRatio(value, interval_around(value, math.hypot(reach, _PLACEMENT_SHARE)))


def _outermost_rank(count: int) -> int | None:
    """Counted from 0 at either end. None if even the extremes do not hold the median surely."""
    rank, below = None, 0.0
    for tried in range(count):
        below += math.comb(count, tried) / 2**count
        if below > _TAIL:
            break
        rank = tried
    return rank
