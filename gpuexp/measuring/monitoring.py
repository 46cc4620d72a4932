"""What runs beside the timed step: its monitors, and any disturbance."""

import math
import os
import tempfile
import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy

from gpuexp.disturbances.base import Victim
from gpuexp.disturbances.process import RHYTHM_KEYS
from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import why_no_gpu
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.host.helper_process import helper_process
from gpuexp.monitors.base import Monitor, Observation, Report
from gpuexp.monitors.polling import polling
from gpuexp.monitors.readings import Readings
from gpuexp.monitors.timeline import Timeline
from gpuexp.policies.base import Measurement
from gpuexp.results.latency import Bursts
from gpuexp.results.metrics.metric import Metric, name_of
from gpuexp.results.record import Record
from gpuexp.results.stored import Option
from gpuexp.support.components import build_component
from gpuexp.timers.base import Task


@dataclass
class Monitors:
    device: DeviceInfo
    active: dict[str, Monitor] = field(default_factory=dict)
    # For each metric of a monitor that stays off: the reason.
    left_off: dict[str, str] = field(default_factory=dict)
    # These read their sensors only before and after the policy. Polling would lengthen the tail
    # of a paced run, so there it happens only for a monitor that the user named.
    never_polling: set[str] = field(default_factory=set)
    # The metrics of all monitors, including those that stay off.
    declared: list[Metric | str] = field(default_factory=list)

    @classmethod
    def from_config(
        cls, option: Option, device: DeviceInfo, style: str, why_not_alone: str | None = None
    ) -> "Monitors":
        monitors = cls(device)
        follows_policy = option.get("follow_policy") and style != "continuous"
        named = option["name"].split("+")
        for name, settings in option.items():
            if not isinstance(settings, dict):
                continue
            monitor, reason = build_component(settings), None
            monitors.declared += monitor.metrics
            needs_window = getattr(monitor, "needs_window", True)
            if getattr(monitor, "needs_gpu", False) and device["type"] != "cuda":
                cause = why_no_gpu() or "placement.device=cpu"
                reason = f"This needs a GPU, and the point ran on a CPU: {cause}."
            elif why_not_alone and getattr(monitor, "needs_step_alone", needs_window):
                reason = why_not_alone
            elif follows_policy and name not in named and needs_window:
                reason = (
                    "The sensor needs a long window of continuous load. Use policy=sustained, "
                    f"or ask for monitor={name} if this policy's window is long enough."
                )
            if reason:
                monitors.left_off.update(dict.fromkeys(map(name_of, monitor.metrics), reason))
            else:
                monitors.active[name] = monitor
                if follows_policy and name not in named and style == "paced":
                    monitors.never_polling.add(name)
        return monitors

    @property
    def lead_in_s(self) -> float:
        return max(
            (getattr(monitor, "lead_in_s", 0) for monitor in self.active.values()), default=0
        )

    def polled(self) -> AbstractContextManager[Readings]:
        sensors = [
            replace(sensor, period_s=math.inf) if name in self.never_polling else sensor
            for name, monitor in self.active.items()
            for sensor in monitor.start(self.device)
        ]
        return polling(sensors, self.device)

    def watch(
        self, task: Task, measure: Callable[[], Measurement]
    ) -> tuple[Measurement, Report, Readings]:
        polled, lead_in_s = self.polled(), self.lead_in_s
        task.synchronize()
        with polled as readings:
            task.agree(0)  # no rank starts while another's sensors are still opening
            idle_start_s = time.monotonic()
            if lead_in_s:
                time.sleep(lead_in_s)
            idle_end_s = time.monotonic()
            measurement = measure()
        calls = measurement.calls_per_sample
        durations_s = array("d", (time_s * calls for time_s in chain(*measurement.blocks)))
        timeline = Timeline(idle_start_s, idle_end_s, measurement.phases, durations_s)
        return measurement, self.report(Observation(self.device, timeline, readings)), readings

    def report(self, observation: Observation) -> Report:
        report = Report(unavailable=dict(self.left_off), method={"monitors": list(self.active)})
        timeline = observation.timeline
        report.method["idle"] = {"start_s": timeline.idle_start_s, "end_s": timeline.idle_end_s}
        for name, monitor in self.active.items():
            with _reporting(name, monitor, report):
                monitor.report(observation, report)
        return report

    def run_passes(self, task: Task, folder: Path | None, report: Report) -> None:
        for name, monitor in self.active.items():
            if run_pass := getattr(monitor, "run_pass", None):
                place = nullcontext(str(folder)) if folder else tempfile.TemporaryDirectory()
                with place as path, _reporting(name, monitor, report):
                    run_pass(task, Path(path), report)


def pool_gpus(
    pooled: Record | Report, gpus: Sequence[Record | Report], metrics: Iterable[Metric]
) -> None:
    """Gives `pooled` the sum or the most over the GPUs, of each metric that asks for one."""
    for metric in (one for one in metrics if one.across_gpus != "first"):
        name = metric.name
        values = [gpu.metrics[name] for gpu in gpus if name in gpu.metrics]
        if values and len(values) == len(gpus):
            pooled.metrics[name] = sum(values) if metric.across_gpus == "sum" else max(values)
        elif values:  # a partial sum would be mistaken for the total
            reason = next(gpu for gpu in gpus if name not in gpu.metrics).unavailable.get(name, "")
            pooled.metrics.pop(name, None)
            pooled.unavailable[name] = f"One of the GPUs gave none. {reason}".strip()


@contextmanager
def _reporting(name: str, monitor: Monitor, report: Report) -> Iterator[None]:
    try:
        with report.trying(*monitor.metrics):
            yield
    except Exception as error:  # a bug in a plugin must not lose the timing
        reason = f"The monitor {name} failed ({type(error).__name__}: {error})."
        report.explain_missing(monitor.metrics, reason)
    report.metrics = {name_of(metric): float(value) for metric, value in report.metrics.items()}
    for metric, value in list(report.metrics.items()):
        if not math.isfinite(value):
            report.unavailable[metric] = f"It came out as {report.metrics.pop(metric)}."


@contextmanager
def disturbed(option: Option, device: DeviceInfo) -> Iterator[Bursts]:
    """Enters once the disturbance runs, and fills in its bursts when the block ends."""
    named = f"disturbance={option['name']}"
    needs_gpu = getattr(build_component(option, *RHYTHM_KEYS), "needs_gpu", False)
    if needs_gpu and device["type"] != "cuda":
        raise UnsupportedError(f"{named} needs a GPU, and this point runs on a CPU.")
    victim, bursts = Victim(os.getpid(), threading.get_native_id(), device), Bursts()
    with tempfile.TemporaryFile() as log:
        with helper_process("gpuexp.disturbances.process", log) as helper:
            if (answer := helper.ask((option, victim))) is None:
                raise RuntimeError(f"{named} hung or died as it started.")
            if isinstance(answer, Exception):
                raise type(answer)(f"{named}: {answer}")
            yield bursts
            if helper.process.poll() is not None:
                raise RuntimeError(f"{named} ended before the measurement did.")
        if helper.process.returncode != 0:
            raise RuntimeError(f"{named} hung or failed. Its work must return within a second.")
        log.seek(0)
        bursts.starts_s, bursts.ends_s = numpy.frombuffer(log.read()).reshape(-1, 2).T
