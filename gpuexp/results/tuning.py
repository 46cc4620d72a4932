"""What a tuned sweep looks for, and which of its points has won."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.metrics.registry import describe
from gpuexp.results.record import Record
from gpuexp.results.repeats import needs_another, planned_repeats
from gpuexp.results.stored import Settings
from gpuexp.results.validity import flaw_of

# This many of the best trials are measured again, since the very best may have been lucky.
FINALISTS = 3


@dataclass(frozen=True)
class Tuning:
    metric: str
    maximizes: bool
    # For each size.
    trials: int
    at_most: dict[str, float]
    at_least: dict[str, float]
    # Fresh processes for each finalist.
    repeats: int | str
    seed: int
    # How many points there are to choose from.
    choices: int
    # The swept keys that say which problem a point solves. Each size has a search of its own.
    size_keys: list[str] = field(default_factory=list)
    # By `size_of`. It is empty if there are no such keys.
    choices_by_size: dict[str, int] = field(default_factory=dict)

    def size_of(self, swept: Settings) -> str:
        return " ".join(f"{key}={swept[key]}" for key in self.size_keys if key in swept)

    @property
    def trials_by_size(self) -> dict[str, int]:
        choices = self.choices_by_size or {"": self.choices}
        return {size: min(self.trials, count) for size, count in choices.items()}

    @property
    def planned_runs(self) -> int:
        """The number of processes, unless all finalists fail or repeats=auto adds more."""
        again = planned_repeats(self.repeats)
        return sum(n + min(FINALISTS, n) * again for n in self.trials_by_size.values())

    def loss(self, records: Sequence[Record]) -> float:
        """Lower is better. It is infinite for a point that failed, is invalid or broke a bound."""
        if any(record.status != "ok" for record in records) or flaw_of(records):
            return math.inf
        values = pooled_metrics(records, [self.metric, *self.at_most, *self.at_least])
        holds = all(values.get(name, math.inf) <= most for name, most in self.at_most.items())
        holds &= all(values.get(name, -math.inf) >= least for name, least in self.at_least.items())
        if not holds or self.metric not in values:
            return math.inf
        return -values[self.metric] if self.maximizes else values[self.metric]


def pooled_metrics(records: Sequence[Record], names: Iterable[str]) -> dict[str, float]:
    """The named metrics that every record has, each combined over the records into one value."""
    pooled = {}
    for name in names:
        values = [value for record in records if (value := metric_of(record, name)) is not None]
        if values and len(values) == len(records):
            metric = describe(name, records)
            pooled[name] = max(values) if metric.shows_worst else metric.pooled(values)
    return pooled


class Standings:
    """The state of one size's search, from its records by (index, repeat). Repeat 0 is a trial."""

    def __init__(
        self, tuning: Tuning, size: str, records: Mapping[tuple[int, int], Record]
    ) -> None:
        self._tuning = tuning
        self.trials = {index: record for (index, repeat), record in records.items() if not repeat}
        self.again = defaultdict[int, list[Record]](list)
        for (index, repeat), record in records.items():
            if repeat:
                self.again[index].append(record)
        self.needs_trials = len(self.trials) < tuning.trials_by_size[size]

    def finalists(self) -> list[int]:
        """The best few valid trials, or the next few if those all failed when repeated."""
        losses = {index: self._tuning.loss([record]) for index, record in self.trials.items()}
        ranked = sorted((i for i in losses if losses[i] < math.inf), key=lambda i: (losses[i], i))
        for start in range(0, len(ranked), FINALISTS):
            group = ranked[start : start + FINALISTS]
            if not all(map(self._is_done, group)) or min(map(self._loss, group)) < math.inf:
                return group
        return []

    def next_repeat(self) -> tuple[int, int] | None:
        """The next (index, repeat) to run. Finalists alternate, so drift affects them alike."""
        left = [index for index in self.finalists() if not self._is_done(index)]
        index = min(left, key=lambda index: len(self.again[index]), default=None)
        return None if index is None else (index, len(self.again[index]) + 1)

    @property
    def has_ended(self) -> bool:
        return not self.needs_trials and self.next_repeat() is None

    @property
    def winner(self) -> int | None:
        """Judged by the repeats alone, since a trial's own value is biased by its selection."""
        return min(self.finalists(), key=self._loss, default=None) if self.has_ended else None

    def _is_done(self, index: int) -> bool:
        return not needs_another(self.again[index], self._tuning.repeats)

    def _loss(self, index: int) -> float:
        return self._tuning.loss(self.again[index])
