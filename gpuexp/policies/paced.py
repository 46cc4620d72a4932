"""Runs one step at a time on a schedule, as a service would, to measure the latency of each."""

import ctypes
import gc
import math
import os
import time
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from resource import RUSAGE_THREAD, getrusage

from gpuexp.policies.base import Measurement, Phase
from gpuexp.policies.median import median_of
from gpuexp.policies.specs import PacedSpec
from gpuexp.results.statistics import consecutive_blocks
from gpuexp.results.step_log import StepLog
from gpuexp.timers.base import Sampling, Task, Timer, traits_of

# A gap this long between two reads of the clock may have been a context switch.
_SWITCH_GAP_S = 5e-6
# Reading the thread's counters takes less than this. It is skipped if the step is due sooner.
_RESTART_S = 1.5e-5
# Runs one step. Returns its start_s, time_s, wall_s and host_s, as StepLog has them.
_TimeOne = Callable[[], tuple[float, float, float, float]]


class ThreadEvents:
    """Counts the thread's context switches, page faults and garbage collections, for every step.

    It does not read the thread's CPU clock, because the scheduler may preempt on that call, which
    would move preemptions out of the step.
    """

    def __init__(self, resources: ExitStack) -> None:
        self._current_cpu = ctypes.PyDLL(None).sched_getcpu
        self._schedstat: int | None = None
        with suppress(OSError):
            self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
            resources.callback(os.close, self._schedstat)
        self._gc_start_s = 0.0
        gc.callbacks.append(self._time_collection)
        resources.callback(gc.callbacks.remove, self._time_collection)
        self.restart()

    def restart(self) -> None:
        """Forgets what has happened so far."""
        self._usage, self._queued_s = getrusage(RUSAGE_THREAD), self._total_queued_s()
        self._gc_s, self._own_blocks = 0.0, 0

    def ignore_next_block(self) -> None:
        """Leaves out the next voluntary switch, which is the caller's own sleep."""
        self._own_blocks = 1

    def move_into(self, log: StepLog, index: int) -> None:
        """Writes what has happened since the last call into a row of the log."""
        before, usage = self._usage, getrusage(RUSAGE_THREAD)
        log.preemptions[index] = preemptions = usage.ru_nivcsw - before.ru_nivcsw
        blocks = usage.ru_nvcsw - before.ru_nvcsw
        log.blocks[index], self._own_blocks = max(0, blocks - self._own_blocks), 0
        faults = usage.ru_minflt + usage.ru_majflt
        log.page_faults[index] = faults - before.ru_minflt - before.ru_majflt
        log.cpu[index] = self._current_cpu()
        log.gc_s[index], self._gc_s = self._gc_s, 0.0
        # The queued time changes only with a switch, and takes longer to read than all the rest.
        queued_s = self._total_queued_s() if preemptions or blocks else self._queued_s
        log.queued_s[index] = queued_s - self._queued_s
        self._usage, self._queued_s = usage, queued_s

    def _total_queued_s(self) -> float:
        """How long the thread has waited for a CPU so far. NaN if the kernel does not say."""
        fields = b"" if self._schedstat is None else os.pread(self._schedstat, 128, 0)
        _, queued_ns, slices = map(int, fields.split()[:3] or (0, 0, 0))
        return queued_ns / 1e9 if slices else math.nan  # all are 0 where it is switched off

    def _time_collection(self, phase: str, _: dict[str, int]) -> None:
        if phase == "start":
            self._gc_start_s = time.monotonic()
        else:
            self._gc_s += time.monotonic() - self._gc_start_s


class Paced(PacedSpec):
    style = "paced"

    def measure(self, task: Task, timer: Timer) -> Measurement:
        is_host_clock = traits_of(timer).is_host_clock
        time_one = _by_host_clock(task) if is_host_clock else _by_timer(timer, task)
        log, first_calls = StepLog.allocate(self.iterations), min(1, self.warmup)
        with ExitStack() as stack:
            if self.disable_gc and gc.isenabled():
                gc.disable()
                stack.callback(gc.enable)
            events = ThreadEvents(stack)
            start_s = time.monotonic()
            # The first call loads kernels, which not every timer can wait for. The others warm
            # the loop itself up too.
            task.run_untimed(first_calls)
            self._run(task, time_one, events, StepLog.allocate(self.warmup - first_calls), 0)
            phases = [Phase.since(start_s, "warmup", self.warmup)]
            start_s = time.monotonic()
            self._run(task, time_one, events, log, self.period_s)
            phases.append(Phase.since(start_s, "window", self.iterations))
        # A list of a million floats would take four times the memory.
        samples = array("d", log.time_s.tobytes())
        median = median_of(consecutive_blocks(samples))
        return Measurement(
            median.time_s, [samples], median.interval, "iterations_complete", phases, steps=log
        )

    def _run(
        self, task: Task, time_one: _TimeOne, events: ThreadEvents, log: StepLog, period_s: float
    ) -> None:
        """Runs a step for each row of the log, one every `period_s`, or back to back if that is 0.

        A late step does not move the schedule, so the steps behind it start late too.
        """
        now_s, prepare = time.monotonic, task.prepare
        wait_until = _sleep_until if self.wait == "sleep" else _spin_until
        events.restart()
        first_due_s, fastest_prepare_s = now_s() + period_s, math.inf
        for index in range(len(log)):
            ready_s, due_s = now_s(), first_due_s + index * period_s
            if prepare:
                prepare()
                task.synchronize()
                fastest_prepare_s = min(fastest_prepare_s, now_s() - ready_s)
                ready_s += fastest_prepare_s
            if period_s:
                wait_until(due_s, events)
            elif prepare:
                events.restart()
            start_s, time_s, wall_s, host_s = time_one()
            events.move_into(log, index)
            log.start_s[index], log.time_s[index] = start_s, time_s
            log.wall_s[index], log.host_s[index] = wall_s, host_s
            if period_s:
                log.late_s[index] = start_s - due_s
                log.stall_s[index] = start_s - max(due_s, ready_s)


def _spin_until(due_s: float, events: ThreadEvents) -> None:
    """Spins until the step is due. Events that end before then cannot delay it, and are dropped."""
    before_s = -math.inf
    while (now_s := time.monotonic()) < due_s:
        if now_s - before_s > _SWITCH_GAP_S and due_s - now_s > _RESTART_S:
            events.restart()
            now_s = time.monotonic()
        before_s = now_s


def _sleep_until(due_s: float, events: ThreadEvents) -> None:
    if due_s - time.monotonic() > _RESTART_S:
        events.restart()
    if (left_s := due_s - time.monotonic()) > 0:
        events.ignore_next_block()
        time.sleep(left_s)


def _by_host_clock(task: Task) -> _TimeOne:
    """Times one step as timer=wall does, without the cost of calling that timer each time."""
    run, synchronize, now_s = task.run, task.synchronize, time.monotonic

    def time_one() -> tuple[float, float, float, float]:
        start_s = now_s()
        run()
        returned_s = now_s()
        synchronize()
        wall_s = now_s() - start_s
        return start_s, wall_s, wall_s, returned_s - start_s

    return time_one


def _by_timer(timer: Timer, task: Task) -> _TimeOne:
    host_s = 0.0

    def run() -> None:
        nonlocal host_s
        start_s = time.monotonic()
        task.run()
        host_s = time.monotonic() - start_s

    watched, sampling = replace(task, run=run, prepare=None), Sampling(1)

    def time_one() -> tuple[float, float, float, float]:
        nonlocal host_s
        start_s, host_s = time.monotonic(), 0.0  # a graph's replay does not call the step
        [time_s] = timer.time(watched, sampling)
        return start_s, time_s, time.monotonic() - start_s, host_s

    return time_one
