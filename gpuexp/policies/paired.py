"""A candidate's speed-up over a reference from interleaved calls, and its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import median

from gpuexp.policies.median import median_of
from gpuexp.results.statistics import Interval, consecutive_blocks, interval_around

# Many rounds are gathered into blocks, so that the interval shows a drift of their ratio.
_MAX_BLOCKS = 20
# The probability in each tail of the interval. It is under 2.5%, to allow for a run that stops once
# its interval is narrow.
_TAIL = 0.021
# Two copies of one kernel differ by up to this share, through the addresses of their code and data.
# More calls in one process do not average that out.
_PLACEMENT_SHARE = 0.001


@dataclass(frozen=True)
class PairedRatio:
    value: float
    interval: Interval | None


def paired_ratio(pairs_s: Sequence[tuple[float, float]], resolution_s: float = 0) -> PairedRatio:
    """The median over rounds of the reference's time divided by the candidate's.

    A round is two pairs of calls, in which each goes first once. The interval comes from the sign
    test, which assumes no distribution and is robust to outliers. It is widened by the clock's
    resolution, which more calls do not average out.
    """
    ratios = [reference_s / candidate_s for candidate_s, reference_s in pairs_s]
    rounds = [math.sqrt(a * b) for a, b in zip(ratios[::2], ratios[1::2], strict=False)] or ratios
    blocks = consecutive_blocks(rounds, _MAX_BLOCKS)
    ordered, value = sorted(map(median, blocks)), median(rounds)
    if (rank := _outermost_rank(len(ordered))) is not None:
        log_half_width = max(math.log(value / ordered[rank]), math.log(ordered[-1 - rank] / value))
    elif from_few_blocks := median_of(blocks).interval:
        log_half_width = math.log1p(from_few_blocks.relative_half_width)
    else:
        return PairedRatio(value, None)
    steps = (resolution_s / median(times_s) for times_s in zip(*pairs_s, strict=True))
    log_half_width = math.hypot(log_half_width, _PLACEMENT_SHARE, *steps)
    return PairedRatio(value, interval_around(value, log_half_width))


def _outermost_rank(count: int) -> int | None:
    """The rank of the interval's ends among sorted values. None if there are too few values."""
    tails = accumulate(math.comb(count, below) / 2**count for below in range(count))
    return max((rank for rank, tail in enumerate(tails) if tail <= _TAIL), default=None)
