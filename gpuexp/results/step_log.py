"""What policy=paced records about each of its steps."""

from dataclasses import dataclass, fields

import numpy
from numpy.typing import NDArray

Floats = NDArray[numpy.float64]
Counts = NDArray[numpy.int32]
Flags = NDArray[numpy.bool_]


@dataclass(frozen=True)
class StepLog:
    """Arrays with an entry for each step. A step's events include those of a stall before it."""

    # From the step's actual start to its end.
    time_s: Floats
    # On the time.monotonic clock.
    start_s: Floats
    # From its scheduled start to its actual one.
    late_s: Floats
    # The part of late_s that neither an earlier step nor the fastest prepare explains.
    stall_s: Floats
    # From start to end on the host's clock, which under timer=wall is time_s.
    wall_s: Floats
    # Inside the step's call. The rest of wall_s is the wait for the device.
    host_s: Floats
    # The thread was ready to run, and had no CPU. NaN if the kernel does not say.
    queued_s: Floats
    gc_s: Floats
    # Involuntary context switches, and voluntary ones.
    preemptions: Counts
    blocks: Counts
    page_faults: Counts
    # The CPU on which the step ended.
    cpu: Counts

    @classmethod
    def allocate(cls, steps: int) -> "StepLog":
        """A log of zeros. Its pages are written here, so that filling it causes no page fault."""
        kinds = (numpy.float64 if field.type is Floats else numpy.int32 for field in fields(cls))
        return cls(*(numpy.full(steps, 0, kind) for kind in kinds))  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.time_s)
