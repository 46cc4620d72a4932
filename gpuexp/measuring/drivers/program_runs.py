"""Runs a program until its steps or its runs fill a window, beside its server if it has one."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from gpuexp.errors import UserCodeError
from gpuexp.measuring.drivers.program_steps import Reports, Schedule, TimedStep, Window, usual_calls
from gpuexp.monitors.gauges import BUSY_LAG_S
from gpuexp.support.files import write_atomically
from gpuexp.support.processes import is_serving
from gpuexp.support.units import counted
from gpuexp.traces.capture import python_path_with_hooks
from gpuexp.traces.injected import gpuexp_capture as protocol
from gpuexp.traces.injected.gpuexp_capture import AUTO, FORWARD
from gpuexp.workloads.program import RUN, Program
from gpuexp.workloads.program.outputs import Outputs, compiled
from gpuexp.workloads.program.running import ProgramError, Running

SERVER_LOG = "server.log"
_POLL_S, _FIRST_POLL_S = 0.1, 0.01
# Reading the host's memory may take one part in this many of a run's time.
_MEMORY_POLL_RATIO = 200
# How long a measured program may go on, to print or write its metrics.
_METRICS_LIMIT_S = 30.0
# Counting a step and stopping take about this many.
_CLOSING_STEPS = 4
_TRACED_S, _MAX_TRACED_STEPS = 0.3, 10
# CUPTI's library writes its events this often.
_FLUSH_S = 0.6
# As in Automake's tests.
_SKIP_CODE = 77
_Found = TypeVar("_Found")


@dataclass
class Runs:
    keys: Program
    schedule: Schedule
    variables: Mapping[str, str]
    log: Path
    scratch: Path
    deadline_s: float
    traces_steps: bool = False

    def __post_init__(self) -> None:
        self.reports = Reports(self.scratch)
        # Of the program or, with a server, of that. Each is 0 where it does not apply.
        self.startup_s = self.run_time_s = self.host_memory_bytes = 0.0
        self.was_ended = False
        # The numbers of workload.metrics, for each run; and the steps of each process with any.
        self.numbers: list[dict[str, float]] = []
        self.processes: dict[int, list[TimedStep]] = {}
        self._server: Running | None = None
        self._linger_s = _FLUSH_S if protocol.INJECTION_VARIABLE in self.variables else 0

    def set_up(self) -> None:
        if self.keys.setup:
            with Running(self.keys.words("setup"), self.variables, self.log) as setup:
                self._wait(setup, lambda: False, "workload.setup had not ended")
                if setup.exit_code == _SKIP_CODE:
                    raise setup.failure("workload.setup declined this machine.", "unsupported")
                setup.require_success()

    def measure(self) -> Window:
        """A client is run once: it has a warm-up of its own, and a server caches its requests."""
        keys, runs = self.keys, list[TimedStep]()
        with self._serving() if keys.server else nullcontext():
            window = self._run(runs, RUN if keys.server and keys.step == AUTO else keys.step)
            while not window:
                is_last = keys.server or time.monotonic() + 2 * runs[-1].time_s > self.deadline_s
                if window := self.schedule.window(runs, bool(is_last)):
                    self.numbers = self.numbers[-len(window.steps) :]
                    self.run_time_s = window.time_s
                else:
                    self._run(runs, RUN)
        return window

    def _run(self, runs: list[TimedStep], kind: str) -> Window | None:
        """Returns the window of its steps, or else adds the whole run to `runs`."""
        outputs, pattern, printed = self.keys.outputs(), self.keys.step_pattern, list[TimedStep]()

        def on_line(line: str) -> None:
            outputs.read_line(line)
            if pattern and pattern.search(line):
                start_s = printed[-1].end_s if printed else 0.0
                printed.append(TimedStep(start_s, time.monotonic(), "pattern"))

        def steps(has_ended: bool) -> list[TimedStep]:
            self.reports.update()
            found = self.reports.steps_to_time(has_ended or kind == FORWARD)
            return [] if kind == RUN else list(printed or found)

        def window_so_far() -> Window | None:
            needed_s = _CLOSING_STEPS * found[-1].time_s if (found := steps(False)) else 0
            return self.schedule.window(found, time.monotonic() + needed_s > self.deadline_s)

        variables = self.variables if pattern or kind == RUN else self._hooked(kind)
        reader = on_line if pattern or outputs.patterns else None
        with Running(self.keys.words("command"), variables, self.log, reader, bool(pattern)) as run:
            cause = f"{run.name} had not ended{'' if kind == RUN else ' or run enough steps'}"
            if window := self._wait(run, window_so_far, cause, watches_memory=not runs):
                self._end_between_steps(run, window, outputs)
            else:
                run.require_success()
            run.kill()
            if not (window := window or self.schedule.window(steps(True), is_final=True)):
                self._require_no_steps_wanted(run, kind, len(steps(True)))
            try:
                self.numbers.append(outputs.values())
            except UserCodeError as error:
                early = " gpuexp ended it early, unlike workload.step=run." * self.was_ended
                raise run.failure(f"{error}{early}") from error
        self.host_memory_bytes = max(self.host_memory_bytes, run.host_memory_bytes)
        self.run_time_s = 0 if self.was_ended else run.end_s - run.start_s
        runs.append(TimedStep(run.start_s, run.end_s, RUN))
        if window:
            self.startup_s = self.startup_s or window.steady_from_s - run.start_s
            self._find_processes(window)
        return window

    def _find_processes(self, window: Window) -> None:
        each = self.reports.steps[window.kind].items()
        self.processes = {pid: s for pid, s in each if s[-1].end_s > window.steps[0].end_s}

    def _hooked(self, kind: str) -> dict[str, str]:
        settings = {"folder": str(self.scratch), "kind": kind}
        return {
            **self.variables,
            protocol.STEPS_VARIABLE: json.dumps(settings),
            "PYTHONPATH": python_path_with_hooks(self.variables),
            "PYTHONUNBUFFERED": "1",
        }

    def _require_no_steps_wanted(self, run: Running, kind: str, count: int) -> None:
        falls_short = count > 2 and "iterations" in self.schedule.policy
        if kind == RUN or (kind == AUTO and not falls_short):
            return
        found = f"only {counted(count, 'step')}, too few to time" if count else "no steps"
        why = "".join(f" They cannot be followed: {e}." for e in self.reports.all_of("error")[:1])
        if not (count or why or self.keys.step_pattern):
            why = " It must be a PyTorch program, run without python's -E, -I or -S."
        raise run.failure(
            f"{run.name} ended with {found}, under workload.step={kind}.{why} To time the whole "
            "run, use workload.step=run."
        )

    def _end_between_steps(self, run: Running, window: Window, outputs: Outputs) -> None:
        """The timing is complete, so an error in what follows only loses what that would add."""

        def have_said(name: str, how_many: Callable[[Iterator[bool]], bool]) -> bool:
            self.reports.update()
            pids = self.reports.said[name] | self.reports.said["error"]
            return how_many(pid in pids for pid in self.processes)

        run.note_host_memory()
        self._wait(run, outputs.are_complete, limit_s=_METRICS_LIMIT_S)
        run.require_success()
        self._find_processes(window)
        if self.processes:
            self._ask_for_inspection(window, may_stop=True)
            self._wait(run, lambda: have_said("is_inspected", all))
            (self.scratch / protocol.STOP_FILE).touch()
            self._wait(run, lambda: have_said("has_stopped", any))
            # A rank that has begun another step waits in it for those that have stopped.
            self._wait(run, lambda: have_said("has_stopped", all), limit_s=1 + 2 * window.time_s)
        run.ended.wait(self._linger_s)
        run.wait_until_saved()
        self.was_ended = run.exit_code != 0
        self.reports.update()

    def inspect_if_missed(self, window: Window) -> None:
        """Runs a program again if it ended by itself, before a step was traced and counted."""
        if self.processes and not (self.was_ended or self.reports.said["is_inspected"]):
            self._ask_for_inspection(window, may_stop=False)
            (self.scratch / protocol.STOP_FILE).unlink(missing_ok=True)
            words, log = self.keys.words("command"), self.scratch / self.log.name
            with Running(words, self._hooked(window.kind), log) as run:
                self._wait(run, lambda: False)
            self.reports.update()

    def _ask_for_inspection(self, window: Window, may_stop: bool) -> None:
        most = min(_MAX_TRACED_STEPS, math.ceil(len(window.steps) / 3))
        traced = min(most, math.ceil(_TRACED_S / window.time_s)) if self.traces_steps else 0
        request = {"calls": usual_calls(window.steps), "traced_steps": traced, "may_stop": may_stop}
        write_atomically(self.scratch / protocol.INSPECT_FILE, json.dumps(request), durable=False)

    def _wait(
        self,
        run: Running,
        find: Callable[[], _Found],
        failure: str | None = None,
        limit_s: float = math.inf,
        watches_memory: bool = False,
    ) -> _Found | None:
        """Returns what it finds, or None if the program ends first or the time is up.

        With `failure`, running out of time raises that.
        """
        end_s, watch_at_s = min(time.monotonic() + limit_s, self.deadline_s), 0.0
        while not (found := find()):
            age_s = (now_s := time.monotonic()) - run.start_s
            if now_s > end_s and failure:
                raise run.failure(f"{failure} within timeout_s. Raise that if need be.", "timeout")
            if now_s > end_s or run.ended.wait(min(_POLL_S, _FIRST_POLL_S + age_s / 4)):
                break
            if watches_memory and (now_s := time.monotonic()) >= watch_at_s:
                run.note_host_memory()
                watch_at_s = now_s + (age_s > 1) * _MEMORY_POLL_RATIO * (time.monotonic() - now_s)
            if self._server and self._server.ended.is_set():
                break
        if (server := self._server) and server.ended.is_set():
            raise server.failure(f"The server {server.how_it_ended} while its client ran.")
        return found or None

    @contextmanager
    def _serving(self) -> Iterator[None]:
        ready, matches = self.keys.filled(self.keys.ready), set[bool]()
        is_url, pattern = ready.startswith(("http://", "https://")), compiled("ready", ready)
        if is_url and is_serving(ready):
            raise ProgramError(
                f"{ready} answers before workload.server has started, so another server would be "
                "measured. Stop that one, or choose another port."
            )
        (log := self.log.with_name(SERVER_LOG)).unlink(missing_ok=True)
        reader = None if is_url else lambda line: matches.add(bool(pattern.search(line)))
        with Running(self.keys.words("server"), self.variables, log, reader, not is_url) as server:
            sign = f"{ready} did not answer" if is_url else f"no line matched '{ready}'"
            is_ready = partial(is_serving, ready) if is_url else lambda: True in matches
            if not self._wait(server, is_ready, f"The server never got ready: {sign}"):
                raise server.failure(f"The server {server.how_it_ended} before its client ran.")
            self._server, self.startup_s = server, time.monotonic() - server.start_s
            time.sleep(BUSY_LAG_S if self.schedule.on_gpu else 0)  # NVML still shows its warm-up
            yield
            server.note_host_memory()
            self.host_memory_bytes = server.host_memory_bytes
            time.sleep(self._linger_s)
