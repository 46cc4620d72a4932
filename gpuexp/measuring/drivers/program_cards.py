"""Monitors every card that a program may use, and reports on those that it did use."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.measuring.monitoring import Monitors, pool_gpus
from gpuexp.monitors import program
from gpuexp.monitors.base import Observation, Report
from gpuexp.monitors.readings import Readings, Series
from gpuexp.monitors.timeline import USE_SUSTAINED, Timeline
from gpuexp.policies.base import Phase
from gpuexp.results.metrics.metric import name_of
from gpuexp.results.metrics.registry import describe
from gpuexp.workloads.program.metrics import OF_PROGRAMS

# These look into this process, where the program does not run.
_IN_PROCESS = ("memory", "neighbours", "trace")
# A sensor shows a change of load up to this much later.
_LAG_S = 0.25
_NO_CARD = "The program used no GPU."
_LONGER = "The program must run for longer without a pause. Time more of its steps."


class CardMonitors:
    def __init__(self, monitors: Monitors, cards: Sequence[DeviceInfo], has_server: bool) -> None:
        active = {name: one for name, one in monitors.active.items() if name not in _IN_PROCESS}
        if cards:  # under monitor=none too, since the record must name the right device
            active["program"] = program.ProgramMonitor(has_server and "utilization" not in active)
        left_off = dict(monitors.left_off)
        if trace := monitors.active.pop("trace", None):
            reason = "For a program's kernels and copies, use explain=operators."
            left_off |= dict.fromkeys(map(name_of, trace.metrics), reason)
        self._each = [
            replace(monitors, device=card, active=active, left_off=left_off)
            for card in cards or [monitors.device]
        ]
        self._has_cards, self._has_server = bool(cards), has_server
        self.used: list[DeviceInfo] = []

    @contextmanager
    def polling(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._readings = [stack.enter_context(one.polled()) for one in self._each]
            start_s = time.monotonic()
            time.sleep(self._each[0].lead_in_s)
            self._idle_s = start_s, time.monotonic()
            yield
            time.sleep(_LAG_S if self._has_cards else 0)

    def report(
        self, phases: list[Phase], samples_s: Sequence[tuple[float, float]], are_runs: bool
    ) -> tuple[Report, Readings]:
        """`samples_s` has the start and the end of each sample in the window."""
        watched = self._in_use()
        self.used = [monitors.device for monitors, _ in watched if self._has_cards]
        if not watched:
            names = [name_of(m) for m in (*self._each[0].declared, *program.ProgramMonitor.metrics)]
            return Report(unavailable=dict.fromkeys(names, _NO_CARD)), self._readings[0]
        if self._has_server and are_runs and self.used:
            busy = [readings.series.get(program.BUSY, Series()) for _, readings in watched]
            samples_s = [_under_load(*run_s, busy) for run_s in samples_s]
            phases[-1] = replace(phases[-1], start_s=samples_s[0][0], end_s=samples_s[-1][1])
        durations_s = [end_s - start_s for start_s, end_s in samples_s]
        timeline = Timeline(*self._idle_s, phases, durations_s, samples_s if are_runs else ())
        reports = [one.report(Observation(one.device, timeline, read)) for one, read in watched]
        return _pooled(reports), watched[0][1]

    def _in_use(self) -> list[tuple[Monitors, Readings]]:
        watched = list(zip(self._each, self._readings, strict=True))
        if not all(program.EVIDENCE in readings.series for _, readings in watched):
            return watched[:1]  # there is no GPU, or NVML cannot tell
        evidence = [max(readings.series[program.EVIDENCE].values) for _, readings in watched]
        if (best := max(evidence)) <= program.ON_SOME_CARD:
            return watched[:1] if best == program.ON_SOME_CARD else []
        return [pair for pair, own in zip(watched, evidence, strict=True) if own == best]


def _under_load(start_s: float, end_s: float, busy: Sequence[Series]) -> tuple[float, float]:
    """Leaves out the time in which a client starts and writes its report, with the GPUs idle."""
    parts = (series.between(start_s + _LAG_S, end_s + _LAG_S) for series in busy)
    times_s = [t for p in parts for t, value in zip(p.times_s, p.values, strict=True) if value]
    return (min(times_s) - _LAG_S, min(end_s, max(times_s))) if times_s else (start_s, end_s)


def _pooled(reports: Sequence[Report]) -> Report:
    """What is not summed over the cards, or the most of any, is that of the first."""
    pooled = reports[0]
    memory = replace(OF_PROGRAMS["gpu_memory_bytes"], across_gpus="sum")
    pool_gpus(pooled, reports, [*map(describe, pooled.metrics.keys() - {memory.name}), memory])
    for name, reason in pooled.unavailable.items():
        pooled.unavailable[name] = reason.replace(USE_SUSTAINED, _LONGER)
    return pooled
