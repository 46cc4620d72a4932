"""The driver that measures another program: its steps if it has any, or else its whole runs."""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, cast

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import describe_device
from gpuexp.hardware.cuda.global_state import read_flags
from gpuexp.measuring.drivers.base import Driver
from gpuexp.measuring.drivers.program_cards import CardMonitors
from gpuexp.measuring.drivers.program_runs import Runs
from gpuexp.measuring.drivers.program_steps import Schedule, usual_calls
from gpuexp.measuring.environment import relevant_variables
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.point import finish
from gpuexp.measuring.task import CheckedTask
from gpuexp.measuring.timing import TimerChoice, Timing
from gpuexp.planning.devices import ANY_GPU
from gpuexp.policies.fixed import Fixed
from gpuexp.policies.pace import Pace
from gpuexp.policies.sustained import Sustained
from gpuexp.results.folder.sweep import LOG_FILE
from gpuexp.results.metrics.metric import Metric, half_width
from gpuexp.results.metrics.own import PER_UNIT, THROUGHPUTS, Value, declare
from gpuexp.results.record import RawData, Record
from gpuexp.results.statistics import confidence_interval
from gpuexp.results.stored import Method, ProgramInfo
from gpuexp.support.credentials import redact
from gpuexp.support.processes import adopt_orphans, user_environment
from gpuexp.support.words import gist
from gpuexp.traces.injected.gpuexp_capture import FORWARD, OPTIMIZER
from gpuexp.workloads.base import Arithmetic, Step
from gpuexp.workloads.program import RUN, Program
from gpuexp.workloads.program.metrics import OF_PROGRAMS
from gpuexp.workloads.program.outputs import WORK, metric_named
from gpuexp.workloads.program.running import ProgramError

if TYPE_CHECKING:
    from gpuexp.measuring.explaining.operator_pass import OperatorPass

_DOMINANT_SHARE = 0.99
# The part of timeout_s that is kept for ending the program and saying what it printed.
_RESERVE_SHARE, _MAX_RESERVE_S = 0.15, 5.0
_DECLARE_IT = "If it prints them, name the line with workload.metrics.flops."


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
        config, policy = self.config, self.config["policy"]
        changed = [
            k for k, v in read_flags().items() if v != config["precision"][k] and "tf" not in k
        ]
        is_unbound = config["placement"].get("cpus") is None
        own = "A program chooses that itself. Pass it through workload.args."
        refusals = {
            f"policy={policy['name']}": not isinstance(self.policy, Sustained | Fixed)
            and "A program sets its own pace. Use policy=sustained, or fixed for exact counts.",
            "policy.cache=cold": policy["cache"] == "cold" and own,
            "policy.duty_cycle": policy.get("duty_cycle", 1) < 1 and own,
            "policy.pause_s": policy.get("pause_s") and own,
            f"timer={config['timer']['name']}": config["timer"]["name"] != "auto"
            and "Its steps are timed by CUDA events, and its runs by the clock. Use timer=auto.",
            f"dtype={config['dtype']['name']}": config["dtype"]["name"] != "fp32" and own,
            "precision": changed and own,
            "placement.sms": config["placement"].get("sms") and "It holds only for one process.",
            "disturbance=busy_core": config["disturbance"]["name"] == "busy_core"
            and is_unbound
            and "Add placement.cpus, so that the two meet.",
        }
        for setting, why in refusals.items():
            if why:
                raise UnsupportedError(f"{setting} does not apply to workload=program. {why}")
        self._scratch = tempfile.TemporaryDirectory(prefix="gpuexp-")
        self._started_s = time.monotonic()
        return TimerChoice({}, "")

    def set_up(self, built: Program) -> Step:
        config, scratch, on_gpu = self.config, Path(self._scratch.name), self.device.type == "cuda"
        (scratch / "own").mkdir()
        self._keys, timeout_s = built.in_scratch(scratch / "own"), config["timeout_s"]
        is_free = (
            config["placement"]["device"] in ANY_GPU and config["placement"]["devices"] is None
        )
        indices = range(torch.cuda.device_count()) if is_free else [self.device.index]
        self._cards = [describe_device(torch.device("cuda", i)) for i in indices if on_gpu]
        variables: dict[str, str | None] = {**user_environment()}
        if not is_free:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(card["uuid"] for card in self._cards)
        self._runs = Runs(
            self._keys,
            Schedule(config["policy"], on_gpu),
            {k: v for k, v in (variables | self._keys.variables()).items() if v is not None},
            (self.folder or scratch) / LOG_FILE,
            scratch,
            self._started_s + timeout_s - min(_MAX_RESERVE_S, _RESERVE_SHARE * timeout_s),
            traces_steps=config["explain"] not in (None, "none"),
        )
        self._runs.set_up()
        scripts = [] if built.setup else [w for w in built.words("command") if w.endswith(".py")]
        self.code = {path: _hash(path) for path in scripts if os.path.isfile(path)}
        # The program sets these itself, whatever gpuexp's defaults are.
        unset = ["dtype.name", *(f"precision.{flag}" for flag in read_flags())]
        return Step(lambda: None, observe=self._arithmetic, resolved=dict.fromkeys(unset))

    def sample(self, task: CheckedTask, monitors: Monitors) -> Timing:
        self._monitors = CardMonitors(monitors, self._cards, bool(self._keys.server))
        with self._monitors.polling():
            self._window = window = self._runs.measure()
        kind, measurement = window.steps[0].kind, window.measurement()
        self._processes = self._inspected = []
        if kind in (OPTIMIZER, FORWARD):
            self._processes = self._runs.reports.with_steps(kind, window.steps[0].end_s)
            self._inspected = self._processes
            if not (self._runs.was_ended or self._said("counted")):
                self._runs.inspect_again(window)
                self._inspected = [one for one in self._runs.inspected if one.steps[kind]]
        samples_s = [(step.start_s, step.end_s) for step in window.unbroken()]
        report, readings = self._monitors.report(measurement.phases, samples_s, kind == RUN)
        has_events = any("peak_memory_bytes" in facts for facts in self._facts())
        notes: Method = {"timer": "event" if has_events else "wall"}
        notes["timer_reason"] = "it times a program without making it wait"
        pace = Pace(window.time_s, window.time_s, window.time_s)
        return Timing(measurement, report, readings, notes, pace, "Use explain=operators.")

    def explain(self, step: Step, task: CheckedTask, timing: Timing) -> "OperatorPass":
        from gpuexp.measuring.explaining import program_pass  # it imports pandas

        if not self._processes:
            return program_pass.trace_kernels(self._runs, self._window, self.folder)
        why_not = self._why_no("trace")
        return program_pass.read_steps(self._said("trace"), why_not, self.folder)

    def _said(self, name: str) -> list[Any]:
        return [one.said[name] for one in self._inspected if name in one.said]

    def _facts(self) -> list[dict[str, Any]]:
        return [one.said["facts"] for one in self._processes if "facts" in one.said]

    def _why_no(self, name: str) -> str:
        errors = self._said(f"why_no_{name}") or self._said("error")
        return gist(errors[0]) if errors else "the program ended or failed in the steps for that"

    def _number(self, name: str) -> float | None:
        values = [numbers[name] for numbers in self._runs.numbers if name in numbers]
        return fmean(values) if values else None

    def _per_step(self, noun: str) -> float:
        """The tokens or items of all processes. Each is averaged over its own timed steps."""
        first, last = self._window.steps[0], self._window.steps[-1]
        if len(self._processes) < 2:
            return fmean(getattr(step, noun) for step in self._window.steps)
        calls, total = usual_calls(self._window.steps), 0.0
        for steps in (process.steps[first.kind] for process in self._processes):
            timed = [s for s in steps if first.start_s < s.end_s <= last.end_s and s.calls == calls]
            total += fmean(getattr(step, noun) for step in timed or steps[-1:])
        return total

    def _flops_scale(self) -> float:
        """The size of a mean step, over that of the one which was counted."""
        noun = "tokens" if self._per_step("tokens") else "items"
        timed, counted = self._per_step(noun), sum(one[noun] for one in self._said("counted"))
        return timed / counted if timed and counted else 1.0

    def _arithmetic(self) -> Arithmetic:
        counts, by_dtype = self._said("counted"), Counter[str]()
        for count in counts:
            by_dtype.update(count["flops_by_dtype"])
        why = next((count["unknown"] for count in counts if count["unknown"]), None)
        if not self._processes:
            why = "FLOPs are counted only in the steps of a PyTorch program."
        elif len(counts) < len(self._processes):
            why = f"Counting a step failed: {self._why_no('counted').rstrip('.')}."
        elif not by_dtype:
            why = why or "The step has no matrix product, convolution or attention."
        total = by_dtype.total()
        dtype = next((name for name, n in by_dtype.items() if n >= _DOMINANT_SHARE * total), None)
        unavailable = {"flops": f"{why} {_DECLARE_IT}"} if why else {}
        if dtype is None:
            mix = f"mixes {' and '.join(sorted(by_dtype))}" if by_dtype else "has no known dtype"
            unavailable["mfu"] = f"The step {mix}, so no single peak applies."
        flops = self._number("flops") or (None if why else round(total * self._flops_scale()))
        return Arithmetic(dtype, flops, unavailable, bool(flops), self._number("bytes"))

    def gather(self, record: Record, step: Step, raw: RawData) -> tuple[Step, RawData]:
        used, facts, counts = self._monitors.used, self._facts(), self._said("counted")
        record.environment["device"] = used[0] if used else describe_device(torch.device("cpu"))
        versions = facts[0] if facts else {}  # the program's torch, and not gpuexp's
        record.environment["versions"] |= {k: versions.get(k) for k in ("torch", "cuda")}
        record.environment["variables"] = relevant_variables(self._runs.variables)
        record.method["precision"] = counts[0]["precision"] if counts else {}
        if self._number("flops"):
            record.method["flops_source"] = "declared"
        if peaks := [one["peak_memory_bytes"] for one in facts if "peak_memory_bytes" in one]:
            record.metrics["peak_memory_bytes"] = max(peaks)
        record.method["program"] = info = self._info()
        if "gpu_memory_bytes" in record.metrics:
            declare(record, [OF_PROGRAMS["gpu_memory_bytes"]])
        metrics = self._users_metrics(record) | self._own_metrics(record)
        tokens = self._number("tokens") or info.get("tokens")
        items = self._number("items") or info.get("items")
        step = replace(step, tokens=tokens, items=items, metrics=metrics)
        return step, raw

    def _info(self) -> ProgramInfo:
        window, runs = self._window, self._runs
        info = ProgramInfo(step=window.steps[0].kind, gpus=[c["uuid"] for c in self._monitors.used])
        if info["step"] == RUN:
            if error := runs.reports.error:
                info["why_no_steps"] = (
                    f"A step is a whole run, since its own cannot be followed: {error}."
                )
            elif count := len(runs.reports.steps(has_ended=True)):
                info["why_no_steps"] = (
                    f"A step is a whole run, since that has only {count} of its own."
                )
            return info
        info |= {"timed_steps": len(window.steps), "left_out": window.left_out}
        info |= {"was_ended": runs.was_ended, "processes": len(self._processes)}
        info["model_calls"] = usual_calls(window.steps)[0]
        if (scale := self._flops_scale()) != 1 and not self._number("flops"):
            info["flops_scale"] = scale
        counts = self._said("counted")
        # Inside a compiled function, the model's inputs show only in the step that is counted.
        if tokens := self._per_step("tokens") or sum(count["tokens"] for count in counts):
            info |= {"tokens": tokens, "counted_from": "tokens"}
        elif items := self._per_step("items") or sum(count["items"] for count in counts):
            has_loader = any(step.has_loader for step in window.steps)
            info |= {"items": items, "counted_from": "loader" if has_loader else "input"}
        if self._number("tokens") or self._number("items"):
            info.pop("counted_from", None)
        return info

    def _own_metrics(self, record: Record) -> dict[Metric, Value]:
        window, runs = self._window, self._runs
        values = {
            "startup_s": runs.startup_s,
            "compile_time_s": max((f.get("compile_time_s") or 0 for f in self._facts()), default=0),
            "host_memory_bytes": runs.host_memory_bytes,
        }
        if not runs.was_ended:
            values["run_time_s"] = window.time_s if window.steps[0].kind == RUN else runs.run_time_s
        values = {name: value for name, value in values.items() if value}
        if "host_memory_bytes" not in values:
            record.unavailable["host_memory_bytes"] = "The program ended before it could be read."
        if any(step.has_loader for step in window.steps):
            values["data_wait_s"] = fmean(step.data_wait_s for step in window.steps)
        return {OF_PROGRAMS[name]: cast(float, value) for name, value in values.items()}

    def _users_metrics(self, record: Record) -> dict[Metric, Value]:
        """Each is the mean over the timed runs."""
        values: dict[Metric, Value] = {}
        for name in (name for name in self._keys.metrics if name not in WORK):
            each, metric = [numbers[name] for numbers in self._runs.numbers], metric_named(name)
            interval = confidence_interval(fmean(each), each)
            if interval and f"{name}_ci" not in self._keys.metrics:
                metric = replace(metric, interval_from=f"{name}_ci")
                values[half_width(f"{name}_ci", name)] = interval.relative_half_width
            values[metric] = fmean(each)
        judged = [metric.name for metric in values if metric.better]
        if self._keys.server and judged:  # a client's own run time says little of its server
            record.display["lead"] = judged[0]
        rate = self._number("tokens_per_s")
        if rate and "power_w" in record.metrics and not self._number("tokens"):
            values[PER_UNIT["energy_per_token_j"]] = record.metrics["power_w"] / rate
        return values

    def report(self, record: Record) -> None:
        if self._keys.server and "energy_per_token_j" in record.metrics:
            shown = replace(PER_UNIT["energy_per_token_j"], shown="always", heading="a token")
            declare(record, [shown])
        has_tensors = "peak_memory_bytes" in record.metrics
        columns = ["tflops", "mfu", "power_w", "energy_j", "peak_memory_bytes"]
        columns += [] if has_tensors else ["gpu_memory_bytes", "host_memory_bytes"]
        record.display["columns"] = [*THROUGHPUTS, "time_s", "time_ci", *columns]
        has_flops = self._processes or "flops" in record.metrics
        record.display["omitted"] = ["mfu_at_clock", *([] if has_flops else ["flops"])]

    def tear_down(self) -> None:
        self._scratch.cleanup()


def _hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
