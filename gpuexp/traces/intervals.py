"""Unions of time intervals, in which overlapping time counts once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Times = NDArray[np.int64]


@dataclass(frozen=True)
class Intervals:
    """Sorted intervals that do not overlap."""

    starts_ns: Times
    ends_ns: Times

    @classmethod
    def of(cls, events: pd.DataFrame) -> "Intervals":
        """The time during which at least one of the events ran."""
        order = np.argsort(events["start_ns"].to_numpy(), kind="stable")
        starts = events["start_ns"].to_numpy(np.int64)[order]
        latest_ends = np.maximum.accumulate(events["end_ns"].to_numpy(np.int64)[order])
        if not starts.size:
            return cls(starts, latest_ends)
        gaps = starts[1:] > latest_ends[:-1]
        return cls(starts[np.r_[True, gaps]], latest_ends[np.r_[gaps, True]])

    @property
    def total_ns(self) -> int:
        return int((self.ends_ns - self.starts_ns).sum())

    def covered_before(self, times_ns: Times) -> Times:
        """For each time, the total length of the intervals up to it."""
        if not self.starts_ns.size:
            return np.zeros_like(times_ns)
        totals = np.r_[0, np.cumsum(self.ends_ns - self.starts_ns)]
        begun = np.searchsorted(self.starts_ns, times_ns, side="right")
        to_come = np.where(begun > 0, np.maximum(self.ends_ns[begun - 1] - times_ns, 0), 0)
        return np.asarray(totals[begun] - to_come, np.int64)

    def overlap_ns(self, other: "Intervals") -> int:
        covered = other.covered_before(self.ends_ns) - other.covered_before(self.starts_ns)
        return int(covered.sum())
