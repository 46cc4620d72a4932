"""Spans of time on the host's threads: operators, labels and calls into the CUDA runtime."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

import numpy as np

OPERATOR, LABEL, RUNTIME = "operator", "label", "runtime"
NO_NUMBER = -1
_T = TypeVar("_T")


class Description(NamedTuple):
    """Equal calls share one instance. The last four fields are JSON lists, by argument."""

    category: str
    name: str
    dims: bytes = b""
    types: bytes = b""
    strides: bytes = b""
    values: bytes = b""


class HostSpans:
    """The spans of a PyTorch trace, in arrays, since there may be millions."""

    def __init__(self) -> None:
        self._known: dict[Description, Description] = {}
        self._thread_numbers: dict[Hashable, int] = {}
        self.threads = array("q")
        self.descriptions: list[Description] = []
        self.starts_ns, self.ends_ns = array("q"), array("q")
        # A launch's correlation id, or the sequence number that ties an operator to its backward.
        self.numbers = array("q")
        # From each time on: what the main thread's Python did, and at which line.
        self.samples: list[tuple[int, str, str]] = []

    def __len__(self) -> int:
        return len(self.descriptions)

    def add(
        self, what: Description, thread: Hashable, start_ns: int, end_ns: int, number: int | None
    ) -> None:
        self.descriptions.append(self._known.setdefault(what, what))
        self.threads.append(self._thread_numbers.setdefault(thread, len(self._thread_numbers)))
        self.starts_ns.append(start_ns)
        self.ends_ns.append(end_ns)
        self.numbers.append(NO_NUMBER if number is None else number)

    def place_at(self, time_ns: int) -> str:
        index = bisect_right(self.samples, time_ns, key=lambda sample: sample[0])
        return self.samples[index - 1][2] if index else ""

    def nesting(self) -> tuple[Sequence[int], Sequence[int]]:
        """Returns the spans' indices sorted by thread and time, and each span's enclosing span."""
        starts_ns, ends_ns, threads = self.starts_ns, self.ends_ns, self.threads
        # With times in whole microseconds, an operator and its launch can have the same span.
        is_runtime = [what.category == RUNTIME for what in self.descriptions]
        order = np.lexsort(np.array([is_runtime, -np.array(ends_ns), starts_ns, threads], np.int64))
        around: list[int] = []
        parents = array("q", [NO_NUMBER]) * len(self)
        for index in map(int, order):
            while around and (
                threads[around[-1]] != threads[index]
                or (ends_ns[around[-1]] <= starts_ns[index] < ends_ns[index])
                or ends_ns[around[-1]] < starts_ns[index]
            ):
                around.pop()
            if around:
                parents[index] = around[-1]
            if not is_runtime[index]:
                around.append(index)
        return array("q", order.astype(np.int64).tobytes()), parents


@dataclass(frozen=True, slots=True)
class Span(Generic[_T]):
    thread: Hashable
    start_ns: int
    end_ns: int
    value: _T


class SpanIndex(Generic[_T]):
    """Finds the span in which a kernel was launched."""

    def __init__(self, spans: Iterable[Span[_T]]) -> None:
        self._spans: dict[Hashable, list[Span[_T]]] = defaultdict(list)
        for span in sorted(spans, key=lambda span: (span.start_ns, -span.end_ns)):
            self._spans[span.thread].append(span)
        self._latest_ends_ns = {
            thread: list(accumulate((span.end_ns for span in spans), max))
            for thread, spans in self._spans.items()
        }

    def innermost(self, thread: Hashable, time_ns: int) -> Span[_T] | None:
        spans = self._spans.get(thread, [])
        index = bisect_right(spans, time_ns, key=lambda span: span.start_ns) - 1
        while index >= 0 and self._latest_ends_ns[thread][index] >= time_ns:
            if spans[index].end_ns >= time_ns:
                return spans[index]
            index -= 1
        return None
