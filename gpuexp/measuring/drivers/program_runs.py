"""Runs a program until its steps or its runs fill a window, beside its server if it has one."""

import json
import math
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from gpuexp.errors import UserCodeError
from gpuexp.measuring.drivers.program_steps import (
    ProcessReports,
    Reports,
    Schedule,
    TimedStep,
    Window,
    usual_calls,
)
from gpuexp.support.files import write_atomically
from gpuexp.support.units import counted
from gpuexp.traces.capture import python_path_with_hooks
from gpuexp.traces.injected import gpuexp_capture as protocol
from gpuexp.workloads.program import RUN, Program
from gpuexp.workloads.program.outputs import Outputs, compiled
from gpuexp.workloads.program.running import ProgramError, Running

SERVER_LOG = "server.log"
_POLL_S, _FIRST_POLL_S = 0.2, 0.01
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
        self.reports = Reports(self.scratch, self.keys.step == protocol.FORWARD)
        # Of the program that has the steps or, with a server, of that.
        self.startup_s: float | None = None
        self.host_memory_bytes, self.was_ended = 0, False
        # The numbers of workload.metrics, for each run.
        self.numbers: list[dict[str, float]] = []
        # The processes of a second run, if the first ended before its steps were inspected.
        self.inspected: list[ProcessReports] = []
        self._server: Running | None = None
        self._linger_s = _FLUSH_S if protocol.INJECTION_VARIABLE in self.variables else 0

    def set_up(self) -> None:
        if self.keys.setup:
            with self._started("setup", self.variables) as setup:
                self._wait(setup, lambda: False, "workload.setup had not ended")
                if setup.exit_code == _SKIP_CODE:
                    raise setup.failure("workload.setup declined this machine.", "unsupported")
                setup.require_success()

    def measure(self) -> Window:
        with self._serving():
            looks_for_steps = self.keys.step not in (RUN, protocol.AUTO) or (
                self.keys.step == protocol.AUTO and not self._server
            )
            first = self._run(looks_for_steps, is_watched=True)
            return first if isinstance(first, Window) else self._repeat([first])

    def _repeat(self, runs: list[TimedStep]) -> Window:
        """A client is run once: it has a warm-up of its own, and a server caches its requests."""
        is_once = self._server is not None and "iterations" not in self.schedule.policy
        while True:
            is_last = is_once or time.monotonic() + 2 * runs[-1].time_s > self.deadline_s
            if window := self.schedule.window(runs, is_last):
                self.numbers = self.numbers[-len(window.steps) :]
                return window
            if isinstance(run := self._run(False, is_watched=False), TimedStep):
                runs.append(run)

    def _run(self, looks_for_steps: bool, is_watched: bool) -> Window | TimedStep:
        outputs, pattern = self.keys.outputs(), self.keys.step_pattern if looks_for_steps else None
        printed: list[TimedStep] = []
        window: Window | None = None

        def on_line(line: str) -> None:
            outputs.read_line(line)
            if pattern and pattern.search(line):
                start_s = printed[-1].end_s if printed else 0.0
                printed.append(TimedStep(start_s, time.monotonic(), "pattern"))

        def window_so_far(has_ended: bool = False) -> Window | None:
            self.reports.update()
            steps = list(printed) if pattern else self.reports.steps(has_ended)
            needed_s = _CLOSING_STEPS * steps[-1].time_s if steps else 0
            return self.schedule.window(
                steps, has_ended or time.monotonic() + needed_s > self.deadline_s
            )

        def is_measured() -> bool:
            nonlocal window
            return looks_for_steps and bool(window := window_so_far())

        variables = (
            self._hooked(self.keys.step) if looks_for_steps and not pattern else self.variables
        )
        reader = on_line if pattern or outputs.patterns else None
        with self._started("command", variables, reader, on_terminal=bool(pattern)) as run:
            hint = "" if pattern else " To time a part of it, let workload.step match a line."
            waiting = f"{run.name} had not ended{' or run enough steps' * looks_for_steps}"
            self._wait(run, is_measured, waiting, hint, is_watched)
            if window:
                self._end_between_steps(run, window, outputs)
            else:
                run.require_success()
            run.kill()
            window = window or (window_so_far(has_ended=True) if looks_for_steps else None)
            if looks_for_steps and not window:
                self._require_no_steps_wanted(run, len(printed or self.reports.steps(True)))
            self._read_numbers(run, outputs)
        if not self._server:
            self.host_memory_bytes = max(self.host_memory_bytes, run.host_memory_bytes)
            self.startup_s = window.steady_from_s - run.start_s if window else None
        self.run_time_s = run.end_s - run.start_s
        return window or TimedStep(run.start_s, run.end_s, RUN)

    def _hooked(self, kind: str) -> dict[str, str]:
        settings = {"folder": str(self.reports.folder), "kind": kind}
        return {
            **self.variables,
            protocol.STEPS_VARIABLE: json.dumps(settings),
            "PYTHONPATH": python_path_with_hooks(self.variables),
            "PYTHONUNBUFFERED": "1",
        }

    def _require_no_steps_wanted(self, run: Running, count: int) -> None:
        if self.keys.step == protocol.AUTO and not (
            count > 2 and "iterations" in self.schedule.policy
        ):
            return
        found = f"only {counted(count, 'step')}, too few to time" if count else "no steps"
        why = f" They cannot be followed: {error}." if (error := self.reports.error) else ""
        if not (count or why or self.keys.step_pattern):
            why = " It must be a PyTorch program, run without python's -E, -I or -S."
        raise run.failure(
            f"{run.name} ended with {found}, under workload.step={self.keys.step}.{why} To time "
            "the whole run, use workload.step=run."
        )

    def _read_numbers(self, run: Running, outputs: Outputs) -> None:
        try:
            self.numbers.append(outputs.values())
        except UserCodeError as error:
            early = " gpuexp ended the program early, unlike workload.step=run." * self.was_ended
            raise run.failure(f"{error}{early}") from error

    def _end_between_steps(self, run: Running, window: Window, outputs: Outputs) -> None:
        """The timing is complete, so an error in what follows only loses what that would add."""
        run.note_host_memory()

        def has_numbers() -> bool:
            with suppress(UserCodeError):
                return outputs.values() is not None
            return False

        self._wait_at_most(run, has_numbers, _METRICS_LIMIT_S)
        run.require_success()
        if window.steps[0].kind != "pattern" and not run.ended.is_set():
            self._inspect(run, window)
        run.ended.wait(self._linger_s)
        run.wait_until_saved()
        self.was_ended = run.exit_code != 0

    def inspect_again(self, window: Window) -> None:
        """For a program that ended by itself, before a step could be traced and counted."""
        earlier = self.reports
        self.reports = Reports(earlier.folder / "again", False)
        self.reports.folder.mkdir()
        self._ask_for_inspection(window, may_stop=False)
        log = self.scratch / self.log.name
        with self._started("command", self._hooked(window.steps[0].kind), log=log) as run:
            self._wait_at_most(run, lambda: False, math.inf)
        self.reports.update()
        self.inspected, self.reports = list(self.reports.processes.values()), earlier

    def _ask_for_inspection(self, window: Window, may_stop: bool) -> None:
        traced = min(
            _MAX_TRACED_STEPS, math.ceil(_TRACED_S / window.time_s), len(window.steps) // 2
        )
        request = {
            "kind": window.steps[0].kind,
            "calls": usual_calls(window.steps),
            "traced_steps": max(1, traced) if self.traces_steps else 0,
            "may_stop": may_stop,
        }
        write_atomically(self.reports.folder / protocol.INSPECT_FILE, json.dumps(request), False)

    def _inspect(self, run: Running, window: Window) -> None:
        self._ask_for_inspection(window, may_stop=True)
        ranks = self.reports.with_steps(window.steps[0].kind, window.steps[0].end_s)

        def have_said(name: str, how_many: Callable[[Iterator[bool]], bool]) -> bool:
            self.reports.update()
            return how_many(name in one.said or "error" in one.said for one in ranks)

        self._wait_at_most(run, lambda: have_said("is_inspected", all), math.inf)
        (self.reports.folder / protocol.STOP_FILE).touch()
        self._wait_at_most(run, lambda: have_said("has_stopped", any), math.inf)
        # A rank that has begun another step waits in it for those that have stopped.
        self._wait_at_most(run, lambda: have_said("has_stopped", all), 1 + 2 * window.time_s)

    def _wait_at_most(self, run: Running, condition: Callable[[], bool], limit_s: float) -> None:
        end_s = min(time.monotonic() + limit_s, self.deadline_s)
        while not (condition() or time.monotonic() > end_s or run.ended.wait(_POLL_S / 4)):
            pass

    def _wait(
        self,
        run: Running,
        condition: Callable[[], bool],
        unless: str,
        hint: str = "",
        is_watched: bool = False,
    ) -> None:
        """Returns when the condition holds or the program has ended, and raises at the deadline."""
        watch_at_s = 0.0 if is_watched else math.inf
        while not run.ended.wait(
            min(_POLL_S, _FIRST_POLL_S + (time.monotonic() - run.start_s) / 4)
        ):
            self._require_server_alive()
            if condition():
                return
            if (now_s := time.monotonic()) > self.deadline_s:
                cause = f"{unless} by the end of timeout_s. Raise that if it needs longer.{hint}"
                raise run.failure(cause, "timeout")
            if now_s >= watch_at_s:
                ratio = _MEMORY_POLL_RATIO if now_s - run.start_s > 1 else 2
                run.note_host_memory()
                watch_at_s = now_s + ratio * (time.monotonic() - now_s)
        self._require_server_alive()

    def _require_server_alive(self) -> None:
        if (server := self._server) and server.ended.is_set() and not server.tree.alive():
            raise server.failure(f"The server {server.how_it_ended} while its client ran.")

    @contextmanager
    def _started(
        self,
        name: str,
        variables: Mapping[str, str],
        on_line: Callable[[str], None] | None = None,
        on_terminal: bool = False,
        log: Path | None = None,
    ) -> Iterator[Running]:
        run = Running(self.keys.words(name), variables, log or self.log, on_line, on_terminal)
        try:
            yield run
        finally:
            run.kill()

    @contextmanager
    def _serving(self) -> Iterator[None]:
        if not self.keys.server:
            yield
            return
        ready, lines = self.keys.filled(self.keys.ready), list[object]()
        is_url, pattern = ready.startswith(("http://", "https://")), compiled("ready", ready)

        def is_ready() -> bool:
            return _answers(ready) if is_url else bool(lines)

        def on_line(line: str) -> None:
            lines.extend(pattern.findall(line) if not lines else ())

        if is_ready():
            raise ProgramError(
                f"{ready} answers before workload.server has started, so another server would be "
                "measured. Stop that one, or choose another port."
            )
        (log := self.log.with_name(SERVER_LOG)).unlink(missing_ok=True)
        reader = None if is_url else on_line
        with self._started("server", self.variables, reader, not is_url, log) as server:
            sign = f"{ready} did not answer" if is_url else f"no line matched '{ready}'"
            self._wait(server, is_ready, f"The server was not ready, since {sign},")
            if server.ended.is_set():
                raise server.failure(f"The server {server.how_it_ended} before its client ran.")
            self._server, self.startup_s = server, time.monotonic() - server.start_s
            yield
            server.note_host_memory()
            self.host_memory_bytes = server.host_memory_bytes
            time.sleep(self._linger_s)


def _answers(url: str) -> bool:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError, HTTPException), without_proxy.open(url, timeout=2):
        return True
    return False
