"""The record of one point: its numbers, and how they were taken."""

import re
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from gpuexp.results import stored
from gpuexp.results.migrations import migrated_record
from gpuexp.support.components import RESERVED_KEYS

if TYPE_CHECKING:
    from gpuexp.results.step_log import StepLog

# The runner removes a record with this status, so that `resume` runs its point again.
DISK_FULL = "disk_full"
# "unsupported" is a valid result, so it is not among these.
FAILURE_STATUSES = ("failed", "oom", "timeout", DISK_FULL)
# The lists of a RawData. Each is written to NAME.csv.
RAW_TABLES = ("samples", "readings", "rank_samples", "reference_samples")
_RESERVED = re.compile(rf"\.({'|'.join(RESERVED_KEYS)})(\.|$)")


@dataclass
class Record:
    """Reads as attributes (`record.metrics`) or as result.json does (`record["metrics"]`)."""

    point: str
    config: stored.Config
    format: int = stored.FORMAT
    arm: str | None = None
    repeat: int = 0
    status: str = "ok"
    error: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    findings: list[stored.Finding] = field(default_factory=list)
    method: stored.Method = field(default_factory=stored.Method)
    environment: stored.Environment = field(default_factory=stored.Environment)
    display: stored.Display = field(default_factory=stored.Display)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def keys(self) -> list[str]:
        return list(vars(self))

    def __contains__(self, name: str) -> bool:
        return name in vars(self)

    @property
    def finding_codes(self) -> list[str]:
        return [finding["code"] for finding in self.findings]

    @property
    def tables(self) -> dict[str, stored.Rows]:
        """The tables that the step or a monitor added, by name."""
        return self.method.get("tables", {})

    def to_dict(self) -> dict[str, Any]:
        return {"format": self.format, **asdict(self)}

    def as_stored(self) -> dict[str, Any]:
        """Like to_dict, without the copies."""
        return {"format": self.format, **vars(self)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Record":
        data = migrated_record(data)
        known = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in data.items() if name in known})


@dataclass(frozen=True)
class Sample:
    block: int
    calls: int
    time_s: float


@dataclass(frozen=True)
class RankSample:
    rank: int
    sample: int
    time_s: float


@dataclass(frozen=True)
class Reading:
    """One value of a sensor, on the same clock as the phases in the record's `method`."""

    channel: str
    time_s: float
    value: float


@dataclass(frozen=True)
class RawData:
    samples: list[Sample]
    readings: list[Reading]
    # Under policy=paced, this replaces the samples.
    steps: "StepLog | None" = None
    rank_samples: list[RankSample] = field(default_factory=list)
    # For a kernel: the reference's sample beside each of the candidate's.
    reference_samples: list[Sample] = field(default_factory=list)

    @property
    def times_s(self) -> list[float]:
        if self.steps:
            return list(self.steps.time_s.tolist())
        return [sample.time_s for sample in self.samples]


def flatten(tree: Mapping[str, object], prefix: str = "") -> stored.Settings:
    flat: stored.Settings = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{name}."))
        else:
            flat[sys.intern(f"{prefix}{name}")] = value  # every point has the same keys
    return flat


def flat_keys(config: Mapping[str, object]) -> stored.Settings:
    """Flattens a config to dotted keys as in overrides, such as "dtype" and "shape.m"."""
    groups = {f"{group}.name": str(group) for group in config}
    flat = flatten(config).items()
    return {groups.get(k, k): v for k, v in flat if "._" not in k or not _RESERVED.search(k)}
