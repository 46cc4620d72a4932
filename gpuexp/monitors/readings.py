"""The sensors' readings, with their times."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from gpuexp.errors import UnsupportedError

# A gap longer than this, and than several polling periods, means that readings were lost.
_MAX_GAP_S, _MAX_GAP_PERIODS = 0.5, 3


@dataclass
class Series:
    """Times are on the time.monotonic clock, taken as each read began."""

    times_s: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)

    def between(self, start_s: float, end_s: float) -> "Series":
        low, high = bisect_left(self.times_s, start_s), bisect_right(self.times_s, end_s)
        return Series(self.times_s[low:high], self.values[low:high])


@dataclass
class Readings:
    series: dict[str, Series] = field(default_factory=dict)
    # The first reason for which each channel gave no value.
    errors: dict[str, str] = field(default_factory=dict)

    def add(self, channel: str, time_s: float, value: float | str) -> None:
        if isinstance(value, str):
            self.errors.setdefault(channel, value)
        else:
            series = self.series.setdefault(channel, Series())
            series.times_s.append(time_s)
            series.values.append(value)

    def whole(self, channel: str) -> Series:
        """All readings of a channel. Raises UnsupportedError, with the reason, if it has none."""
        if channel not in self.series:
            raise UnsupportedError(self.errors.get(channel, f"{channel} was never read."))
        return self.series[channel]

    def covering(self, channel: str, start_s: float, end_s: float) -> list[float]:
        """The values in a time range. Raises UnsupportedError if a gap would bias their mean."""
        whole = self.whole(channel)
        part = whole.between(start_s, end_s)
        period_s = median([b - a for a, b in pairwise(whole.times_s)] or [0.0])
        gap_s = max(b - a for a, b in pairwise([start_s, *part.times_s, end_s]))
        allowed_s = max(_MAX_GAP_S, _MAX_GAP_PERIODS * period_s)
        if not part.values or gap_s > allowed_s:
            raise UnsupportedError(
                f"{channel} gave no reading for {gap_s:.2f} s of the window. "
                f"{self.errors.get(channel, '')}".strip()
            )
        return part.values
