"""The monitor protocol."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.monitors.readings import Readings
from gpuexp.monitors.timeline import Timeline
from gpuexp.results.metrics.metric import Metric, name_of
from gpuexp.results.tables import Table


@dataclass(frozen=True)
class Sensor:
    """Something for the polling process to read.

    `target` names a function that takes the device's description and returns a function that
    reads a value for each channel. With an infinite period, it is read only before the policy
    and after it.
    """

    target: str
    channels: Sequence[str]
    period_s: float


def nvml_sensor(name: str, period_s: float, channels: Sequence[str] = ()) -> Sensor:
    return Sensor(f"gpuexp.hardware.sensors.{name}", list(channels) or [name], period_s)


@dataclass(frozen=True)
class Observation:
    device: DeviceInfo
    timeline: Timeline
    readings: Readings


@dataclass
class Report:
    metrics: dict[str, float] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    # How the figures were taken, for the record's `method`.
    method: dict[str, Any] = field(default_factory=dict)
    # Rows by a table's name. Each table goes into the record, and into NAME.csv beside it.
    tables: dict[str, Table] = field(default_factory=dict)

    @contextmanager
    def trying(self, *names: Metric | str) -> Iterator[None]:
        """If the block raises UnsupportedError, marks these metrics unavailable and carries on."""
        try:
            yield
        except UnsupportedError as error:
            self.explain_missing(names, str(error))

    def explain_missing(self, metrics: Iterable[Metric | str], reason: str) -> None:
        """Gives the reason for each of these metrics that has no value."""
        names = map(name_of, metrics)
        self.unavailable.update({name: reason for name in names if name not in self.metrics})


class Monitor(Protocol):
    """It may also have these attributes:

    needs_gpu (False): on a CPU, its metrics are unavailable.
    needs_window (True): `monitor=auto` leaves it off under a policy without continuous load.
    lead_in_s (0): how long the device must be idle, and polled, before the policy starts.
    run_pass(task, folder, report): called after the timing, to run the step further by itself.
    """

    @property
    def metrics(self) -> Sequence[Metric | str]:
        """The metrics that it reports, unavailable if it cannot run. A Metric adds a unit."""

    def start(self, device: DeviceInfo) -> Sequence[Sensor]:
        """Called before the policy starts. Returns what to poll."""
        return []

    def report(self, observation: Observation, report: Report) -> None:
        """Called when the policy has ended."""


class Gauges:
    """A monitor of a GPU that reports one figure for each channel: by default, the largest."""

    needs_gpu = True
    polled: Sequence[Sensor]

    @property
    def metrics(self) -> Sequence[str]:
        return [channel for sensor in self.polled for channel in sensor.channels]

    def start(self, device: DeviceInfo) -> Sequence[Sensor]:
        return self.polled

    def report(self, observation: Observation, report: Report) -> None:
        for name in self.metrics:
            with report.trying(name):
                report.metrics[name] = self._figure(observation, name)

    def _figure(self, observation: Observation, name: str) -> float:
        return max(observation.readings.whole(name).values)
