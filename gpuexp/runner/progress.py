"""The events through which a running sweep reports its progress."""

import time
from dataclasses import dataclass, field

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.results.record import Record


class Listener:
    """Ignores every event. The command line overrides these to print them."""

    def on_start(self) -> None:
        pass

    def on_progress(self, progress: "Progress") -> None:
        pass

    def on_results(self, sweep: LoadedSweep) -> None:
        """Called straight after the last point, before the report is written."""


@dataclass
class Progress:
    total: int
    listener: Listener
    done: int = 0
    start_s: float = field(default_factory=time.monotonic)

    def count(self, record: Record) -> None:
        self.record, self.done = record, self.done + 1
        self.time_left_s = (time.monotonic() - self.start_s) / self.done * (self.total - self.done)
        self.listener.on_progress(self)
