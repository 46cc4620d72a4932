"""How noisy a series of logarithms is, which may differ from one period to another."""

import math
from itertools import pairwise

import numpy
from numpy.typing import NDArray
from ruptures import KernelCPD

Values = NDArray[numpy.float64]
# Times that repeat exactly would make any difference infinitely sure.
LEAST_NOISE = 1e-4
# For normal noise, the median distance between two runs, in standard deviations.
_MEDIAN_GAP_SIGMAS = 0.954
# A run is odd if it lies this many standard deviations from the median of its neighbours.
_ODD_SIGMAS = 4
# Fewer runs say too little about their noise.
_MIN_PERIOD_RUNS = 8
# On the logarithms of the gaps between runs, whose variance is about 1.
_PERIOD_PENALTY = 3
# A gap under this share of the threshold is as good as none.
_NEGLIGIBLE_GAP = 0.2


def rough_noise(logs: Values) -> float:
    """From the gaps between neighbours, of which a change or an odd run spoils only a few."""
    gaps = numpy.abs(numpy.diff(logs))
    return max(float(numpy.median(gaps)) / _MEDIAN_GAP_SIGMAS if len(gaps) else 0, LEAST_NOISE)


def odd_sigmas(count: int) -> float:
    """How far off an odd run is. Few runs may understate the noise."""
    return _ODD_SIGMAS * (1 + 6 / count)


def noise_scales(logs: Values, least_step: float) -> Values:
    """For each run, the rough noise of its period. Most series are one period."""
    edges = [0, len(logs)]
    if len(logs) > 2 * _MIN_PERIOD_RUNS:
        floor = max(_NEGLIGIBLE_GAP * least_step, LEAST_NOISE)
        sizes = numpy.log(numpy.maximum(numpy.abs(numpy.diff(logs)), floor))
        search = KernelCPD(kernel="linear", min_size=_MIN_PERIOD_RUNS).fit(sizes)
        ends = search.predict(pen=_PERIOD_PENALTY * math.log(len(logs)))
        edges = [0, *map(int, ends[:-1]), len(logs)]
    noises = [rough_noise(logs[start:end]) for start, end in pairwise(edges)]
    return numpy.repeat(noises, numpy.diff(edges))
