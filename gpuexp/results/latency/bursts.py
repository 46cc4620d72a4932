"""The stretches of time in which a disturbance worked."""

from dataclasses import dataclass, field

import numpy

from gpuexp.results.step_log import Floats


@dataclass
class Bursts:
    """The periods in which a disturbance worked, sorted and on the time.monotonic clock."""

    starts_s: Floats = field(default_factory=lambda: numpy.empty(0))
    ends_s: Floats = field(default_factory=lambda: numpy.empty(0))

    def overlap_s(self, starts_s: Floats, ends_s: Floats) -> Floats:
        """How much of each of these time ranges falls within bursts."""
        if not len(self.starts_s):
            return numpy.zeros(len(starts_s))
        edges_s = numpy.column_stack([self.starts_s, self.ends_s]).ravel()
        totals_s = numpy.concatenate([[0], numpy.cumsum(self.ends_s - self.starts_s)])
        so_far_s = numpy.repeat(totals_s, 2)[1:-1]
        by_start_s, by_end_s = (numpy.interp(at, edges_s, so_far_s) for at in (starts_s, ends_s))
        return numpy.asarray(by_end_s - by_start_s)

    def chance_of_overlap(self, lengths_s: Floats) -> Floats:
        """For each length, the chance that a range with a random start overlaps a burst."""
        if len(self.starts_s) < 2:
            return numpy.ones(len(lengths_s))
        gaps_s = numpy.sort(self.starts_s[1:] - self.ends_s[:-1])
        # A range misses every burst only if it fits into a gap.
        first_fit = numpy.searchsorted(gaps_s, lengths_s)
        longer_s = numpy.concatenate([numpy.cumsum(gaps_s[::-1])[::-1], [0]])[first_fit]
        room_s = longer_s - lengths_s * (len(gaps_s) - first_fit)
        chances: Floats = 1 - room_s / (self.starts_s[-1] - self.starts_s[0])
        return chances
