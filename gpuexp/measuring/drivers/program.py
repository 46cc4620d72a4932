"""The driver that measures another program: its steps if it has any, or else its whole runs."""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import describe_device
from gpuexp.hardware.cuda.global_state import read_flags
from gpuexp.measuring.drivers.base import Driver
from gpuexp.measuring.drivers.program_cards import CardMonitors
from gpuexp.measuring.drivers.program_runs import Runs
from gpuexp.measuring.drivers.program_steps import Schedule
from gpuexp.measuring.drivers.program_work import Work
from gpuexp.measuring.environment import relevant_variables
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.point import finish
from gpuexp.measuring.task import CheckedTask
from gpuexp.measuring.timing import TimerChoice, Timing
from gpuexp.planning.devices import ANY_GPU
from gpuexp.policies.fixed import Fixed
from gpuexp.policies.pace import Pace
from gpuexp.policies.sustained import Sustained
from gpuexp.referee.loading.source import Source
from gpuexp.results.folder.sweep import LOG_FILE
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.record import RawData, Record, flat_keys
from gpuexp.results.stored import Method, Settings
from gpuexp.support.credentials import redact
from gpuexp.support.processes import adopt_orphans, user_environment
from gpuexp.workloads.base import Step
from gpuexp.workloads.program import RUN, Program
from gpuexp.workloads.program.metrics import OF_PROGRAMS
from gpuexp.workloads.program.outputs import users_metrics
from gpuexp.workloads.program.running import ProgramError

if TYPE_CHECKING:
    from gpuexp.measuring.explaining.operator_pass import OperatorPass

_USUAL: Settings = {"dtype": "fp32", "timer": "auto", "placement.sms": None}
_USUAL |= {"policy.cache": "hot", "policy.duty_cycle": 1, "policy.pause_s": 0}
_COLUMNS = ("time_s", "time_ci", "tflops", "mfu", "power_w", "energy_j")
# The part of timeout_s that is kept for ending the program and saying what it printed.
_RESERVE_SHARE, _MAX_RESERVE_S = 0.15, 5.0


class ProgramDriver(Driver):
    @staticmethod
    def launch(record: Record, folder: Path, run_here: Callable[[], None]) -> None:
        adopt_orphans()  # so that a daemon of the program's is still found, and counted
        try:
            run_here()
        except ProgramError as error:
            record.status, record.error = error.status, redact(str(error))
            finish(record, folder)

    def choose_timers(self) -> TimerChoice:
        """Refuses the settings that could not reach into another program."""
        config = flat_keys(self.config)
        usual = {f"precision.{k}": v for k, v in read_flags().items() if "tf32" not in k} | _USUAL
        for key in (key for key in usual if config.get(key) not in (None, usual[key])):
            raise UnsupportedError(
                f"{key}={config[key]} cannot reach into a program. Drop it, or pass it to the "
                "program through workload.args."
            )
        if not isinstance(self.policy, Sustained | Fixed):
            raise UnsupportedError("A program sets its own pace. Use policy=sustained or fixed.")
        if config["disturbance"] == "busy_core" and config.get("placement.cpus") is None:
            raise UnsupportedError("For a program, disturbance=busy_core needs placement.cpus.")
        self.policy.style = "continuous"  # under exact counts too, so the monitors stay on
        self._scratch = tempfile.TemporaryDirectory(prefix="gpuexp-")
        return TimerChoice({}, "")

    def set_up(self, built: Program) -> Step:
        config, scratch, on_gpu = self.config, Path(self._scratch.name), self.device.type == "cuda"
        keys = built.in_scratch(scratch)
        placement, timeout_s = config["placement"], config["timeout_s"]
        is_free = placement["device"] in ANY_GPU and placement["devices"] is None
        indices = range(torch.cuda.device_count()) if is_free else [self.device.index]
        self._cards = [describe_device(torch.device("cuda", i)) for i in indices if on_gpu]
        uuids = ",".join(card["uuid"] for card in self._cards)
        visible = {} if is_free else {"CUDA_VISIBLE_DEVICES": uuids}
        variables = user_environment() | visible | keys.variables()
        self._runs = Runs(
            keys,
            Schedule(config["policy"], on_gpu),
            {name: value for name, value in variables.items() if value is not None},
            (self.folder or scratch) / LOG_FILE,
            scratch,
            time.monotonic() + timeout_s - min(_MAX_RESERVE_S, _RESERVE_SHARE * timeout_s),
            traces_steps=config["explain"] not in (None, "none"),
        )
        self._runs.set_up()
        scripts = [Path(word) for word in built.words("command") if word.endswith(".py")]
        if not built.setup:  # which may write them anew for each point
            files = filter(os.path.isfile, scripts)
            self.code = {str(path): Source.read(path.name, path).digest for path in files}
        return Step(lambda: None, observe=lambda: self._work.arithmetic())

    def sample(self, task: CheckedTask, monitors: Monitors) -> Timing:
        runs = self._runs
        self._monitors = CardMonitors(monitors, self._cards, bool(runs.keys.server))
        with self._monitors.polling():
            self._window = window = runs.measure()
        runs.inspect_if_missed(window)
        self._work, measurement = Work(runs, window), window.measurement()
        samples_s = [(step.start_s, step.end_s) for step in window.unbroken()]
        report, readings = self._monitors.report(measurement.phases, samples_s, window.kind == RUN)
        timer = "event" if runs.processes and self._most("peak_memory_bytes") else "wall"
        notes = Method(timer=timer, timer_reason="it times a program without making it wait")
        pace = Pace(window.time_s, window.time_s, window.time_s)
        return Timing(measurement, report, readings, notes, pace, "Use explain=operators.")

    def _most(self, fact: str) -> Any:
        values = (one.get(fact) for one in self._runs.reports.all_of("facts"))
        return max(filter(None, values), default=None)

    def explain(self, step: Step, task: CheckedTask, timing: Timing) -> "OperatorPass":
        from gpuexp.measuring.explaining import program_pass  # it imports pandas

        why_no_trace = self._work.why_no("trace")
        return program_pass.explain(self._runs, self._window, why_no_trace, self.folder)

    def gather(self, record: Record, step: Step, raw: RawData) -> tuple[Step, RawData]:
        runs, work, used, method = self._runs, self._work, self._monitors.used, record.method
        record.environment["device"] = used[0] if used else describe_device(torch.device("cpu"))
        record.environment["versions"] |= {name: self._most(name) for name in ("torch", "cuda")}
        record.environment["variables"] = relevant_variables(runs.variables)
        method["precision"] = next((one["precision"] for one in runs.reports.all_of("counted")), {})
        method["chooses_precision"], method["is_outside_torch"] = True, not method["dtype_ran"]
        if "flops" in work.given:
            method["flops_source"] = "declared"
        if peak_bytes := self._most("peak_memory_bytes"):
            record.metrics["peak_memory_bytes"] = peak_bytes
        description, uuids = " ".join(work.sentences()), [card["uuid"] for card in used]
        method["program"] = {"step": self._window.kind, "description": description, "gpus": uuids}
        waits_s = [one.data_wait_s for one in self._window.steps if one.data_wait_s is not None]
        own = {
            "run_time_s": runs.run_time_s or None,
            "startup_s": runs.startup_s or None,
            "compile_time_s": self._most("compile_time_s"),
            "data_wait_s": sum(waits_s) / len(self._window.steps) if waits_s else None,
            "gpu_memory_bytes": record.metrics.pop("gpu_memory_bytes", None),
            "host_memory_bytes": runs.host_memory_bytes or None,
        }
        if not runs.host_memory_bytes:
            record.unavailable["host_memory_bytes"] = "The program ended before it could be read."
        metrics = users_metrics(runs.numbers, record.metrics.get("power_w"))
        if runs.keys.server and (judged := [metric.name for metric in metrics if metric.better]):
            record.display["lead"] = judged[0]  # a client's run time says little of its server
        metrics |= {OF_PROGRAMS[name]: value for name, value in own.items() if value is not None}
        tokens, items = work.amount("tokens"), work.amount("items")
        return replace(step, tokens=tokens, items=items, metrics=metrics), raw

    def report(self, record: Record) -> None:
        has_tensors = "peak_memory_bytes" in record.metrics
        memory = ["peak_memory_bytes"] if has_tensors else ["gpu_memory_bytes", "host_memory_bytes"]
        columns = [*THROUGHPUTS, *_COLUMNS, *memory]
        omitted = ["mfu_at_clock"] if self._runs.processes else ["mfu_at_clock", "flops"]
        record.display.update({"columns": columns, "omitted": omitted})

    def tear_down(self) -> None:
        self._scratch.cleanup()
