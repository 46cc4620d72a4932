"""When the device was under load, from the phases that a policy publishes."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from gpuexp.errors import UnsupportedError
from gpuexp.policies.base import TIMED_PHASES, Phase

# A longer gap between two phases lets the card recover, so settling starts again.
_LONGEST_GAP_S = 0.02
# With less of the window timed, too much of it is a flush, a prepare or the timer's own work.
_MIN_TIMED_SHARE = 0.97
_MIN_RUN_S = 1.0
USE_SUSTAINED = "Use policy=sustained with its default settle_s and window_s, or longer ones."


@dataclass(frozen=True)
class Timeline:
    # When the device was synchronized and left idle, and when the policy started.
    idle_start_s: float
    idle_end_s: float
    phases: Sequence[Phase]
    # The length of each sample, all of its calls together.
    sample_durations_s: Sequence[float]
    # If each sample is a whole run of a program, whose load never settles: its start and its end.
    runs_s: Sequence[tuple[float, float]] = ()

    @property
    def timed_phases(self) -> list[Phase]:
        return [phase for phase in self.phases if phase.name in TIMED_PHASES]

    @property
    def window(self) -> Phase:
        for phase in self.phases:
            if phase.name == "window":
                return phase
        raise UnsupportedError(f"This policy has no window of continuous load. {USE_SUSTAINED}")

    def loaded_since_s(self, phase: Phase) -> float:
        """The start of the continuous load that this phase belongs to."""
        start_s = phase.start_s
        for earlier in reversed(self.phases[: self.phases.index(phase)]):
            if earlier.steps and start_s - earlier.end_s <= _LONGEST_GAP_S:
                start_s = earlier.start_s
        return start_s

    def settled(
        self, settle_s: float, min_s: float, step_alone: bool = True
    ) -> tuple[float, float]:
        """The start and end of the part of the window that follows `settle_s` of load.

        Raises UnsupportedError if that is shorter than `min_s`, or, with `step_alone`, if the
        window holds untimed work that would falsify the figure.
        """
        window = self.window
        if self.runs_s:
            if (shortest_s := min(end - start for start, end in self.runs_s)) < _MIN_RUN_S:
                raise UnsupportedError(
                    f"A run of {shortest_s:.2g} s is too short for the sensor, which updates about "
                    f"ten times a second. It needs {_MIN_RUN_S:g} s."
                )
            return window.start_s, window.end_s
        start_s = max(window.start_s, self.loaded_since_s(window) + settle_s)
        if window.end_s - start_s < min_s:
            raise UnsupportedError(
                f"The sensor needs {settle_s:g} s of load and then a window of {min_s:g} s, and "
                f"got {max(0, window.end_s - start_s):.2f} s of window. {USE_SUSTAINED}"
            )
        timed_share = self._sample_edges_s[-1] / (window.end_s - window.start_s)
        if step_alone and timed_share < _MIN_TIMED_SHARE:
            raise UnsupportedError(
                f"Only {timed_share:.0%} of the window is the step; the rest is a cache flush, a "
                "prepare, a wait for the schedule or the timer's own work. "
                "Use policy=sustained policy.cache=hot timer=auto."
            )
        return start_s, window.end_s

    def steps_until(self, time_s: float) -> float:
        """How many of the window's steps had finished at this time."""
        window, edges_s = self.window, self._sample_edges_s
        elapsed_s = (time_s - window.start_s) / (window.end_s - window.start_s) * edges_s[-1]
        if elapsed_s >= edges_s[-1]:
            return window.steps
        index = bisect_right(edges_s, max(elapsed_s, 0.0)) - 1
        samples = index + max(elapsed_s - edges_s[index], 0) / self.sample_durations_s[index]
        return samples * window.steps / len(self.sample_durations_s)

    def loaded_share(self, start_s: float, end_s: float) -> float:
        """The share of a stretch of time that lies in phases with steps."""
        overlaps_s = (
            min(end_s, phase.end_s) - max(start_s, phase.start_s)
            for phase in self.phases
            if phase.steps
        )
        return sum(max(0.0, overlap_s) for overlap_s in overlaps_s) / (end_s - start_s)

    @cached_property
    def _sample_edges_s(self) -> list[float]:
        return list(accumulate(self.sample_durations_s, initial=0.0))
