"""The driver that checks a candidate against its reference, and times the two alternately."""

import math
from dataclasses import replace
from statistics import median

from gpuexp.errors import UnsupportedError
from gpuexp.measuring.drivers.base import Driver
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.task import CheckedTask
from gpuexp.measuring.timing import TimerChoice, Timing
from gpuexp.policies.paired import PairedRatio, paired_ratio
from gpuexp.referee.interleaved import Interleaver
from gpuexp.referee.judging.tolerance import precision_of
from gpuexp.referee.judging.verdict import TRUE_ZERO
from gpuexp.referee.profiling import profile_kernels
from gpuexp.referee.timers import CallTimer, DeviceTimer
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.record import RawData, Record
from gpuexp.results.stored import KernelInfo
from gpuexp.results.tables import add_table
from gpuexp.support.components import WALL_TIMER, build_component
from gpuexp.timers.auto import AutoTimer
from gpuexp.timers.base import Timer
from gpuexp.timers.cupti import CuptiTimer
from gpuexp.timers.wall import WallTimer
from gpuexp.workloads.base import Arithmetic, Step
from gpuexp.workloads.counting import observe_arithmetic
from gpuexp.workloads.kernel.metrics import OF_KERNELS
from gpuexp.workloads.kernel.step import Pair

_COLUMNS = ["speedup", "speedup_low", "speedup_high", "time_s", "reference_time_s"]
_OMITTED = ["time_ci", "mfu", "mbu", "call_time_s", "flops", "power_w"]
_OF_DEVICE, _OF_CALLS = ["device_time_s", "reference_device_time_s"], ["call_speedup"]


class PairedDriver(Driver):
    why_not_alone = (
        "The reference and the checks run between the kernel's calls. To monitor it alone, call it "
        "from workload=custom."
    )

    def choose_timers(self) -> TimerChoice:
        """`set_up` replaces each by a timer that calls both sides."""
        option = self.config["timer"]
        timer, is_gpu = build_component(option), self.device.type == "cuda"
        if not isinstance(timer, AutoTimer | WallTimer | CuptiTimer):
            raise UnsupportedError(
                f"timer={option['name']} could miss a candidate's work on the host or on another "
                "stream. Use timer=auto for the GPU's time, or timer=wall for a whole call's."
            )
        if self.policy.style == "paced":
            raise UnsupportedError(
                "A paced run leaves no time to call the reference. Use policy=turns, or for the "
                "latency of your kernel alone, workload=custom."
            )
        if not isinstance(timer, AutoTimer):
            return super().choose_timers()
        if not is_gpu:
            return TimerChoice({"wall": WallTimer()}, "there is no GPU")
        both: dict[str, Timer] = {"cupti": CuptiTimer(), "wall": WallTimer()}
        return TimerChoice(both, "it gives the GPU's time over all streams")

    def set_up(self, built: Pair) -> Step:
        """Raises WrongResultError if the candidate fails a trial."""
        self._context, self.code = built.context, built.code
        self._referee = built.judged()
        self._interleaver = Interleaver(self._referee.trials, self._referee.threads)
        self._paired = {
            name: (DeviceTimer if isinstance(timer, CuptiTimer) else CallTimer)(self._interleaver)
            for name, timer in self.timers.candidates.items()
        }
        self.timers.candidates.update(self._paired)
        task, keys = self._referee.untimed_calls(self._referee.candidate), built.keys
        step = Step(task.run, keys.flops, keys.bytes, task.prepare, self._error, self._observe)
        step = replace(step, resolved=built.resolved, report=built.report)
        return replace(step, tolerance=math.inf)  # already checked

    def set_up_unchecked(self, built: Pair) -> Step:
        return Step(built.call_unjudged)

    @property
    def _timer(self) -> CallTimer:
        """The one that gave the samples. The second runs only if the first refused."""
        *earlier, last = self._paired.values()
        return last if last.times_s or not earlier else earlier[-1]

    def sample(self, task: CheckedTask, monitors: Monitors) -> Timing:
        self._referee.caller.flush_cache = task.flush_cache
        for timer in self._paired.values():
            if isinstance(timer, DeviceTimer):
                timer.time_unprofiled_calls(task, self._referee.trials.reference_call_s)
        paired = replace(task, interval_of=lambda n: self._ratio(n).interval, is_warm=True)
        return super().sample(paired, monitors)

    def _ratio(self, samples: int, resolution_s: float = 0) -> PairedRatio:
        """Uses the whole rounds that hold the last samples. Earlier ones were the warm-up."""
        times_s = self._timer.times_s
        return paired_ratio(times_s[(len(times_s) - samples) // 2 * 2 :], resolution_s)

    def gather(self, record: Record, step: Step, raw: RawData) -> tuple[Step, RawData]:
        pairs = zip(raw.samples, self._timer.times_s[-len(raw.samples) :], strict=False)
        of_reference = [replace(sample, time_s=time_s) for sample, (_, time_s) in pairs]
        return step, replace(raw, reference_samples=of_reference)

    def _error(self) -> float:
        return max((score.error.norm for score in self._referee.trials.given_scores), default=0.0)

    def _observe(self) -> Arithmetic:
        """Counts the reference's work, however the candidate computes the result."""
        referee = self._referee
        if not self._timer.times_s:
            raise UnsupportedError(
                "This policy times the calls itself, so the reference gets no turn. "
                "Use policy=turns."
            )
        self._interleaver.require_no_tampering()
        self._profile = profile_kernels(referee, median(s for _, s in self._timer.calls_s))
        task = referee.untimed_calls(referee.reference)
        dtypes, dtype_name = referee.input_dtypes, self._context.dtype_name
        if len(dtypes) == 1 and self._context.dtype not in dtypes:  # make_inputs ignores dtype=
            dtype_name = precision_of(*dtypes).name
        seen = observe_arithmetic(Step(task.run, prepare=task.prepare), task.device, dtype_name)
        self._unfused_bytes = seen.unfused_bytes or 0.0
        # Each call has fresh inputs, so no state can have overflowed.
        return replace(seen, unfused_bytes=None, non_finite=None)

    def report(self, record: Record) -> None:
        referee, scores = self._referee, self._referee.trials.given_scores
        call_s = median(candidate_s for candidate_s, _ in self._timer.calls_s)
        values = self._speedup(record) | {
            "reference_device_time_s": self._profile.reference_device_time_s,
            "reference_rel_error": max((s.reference_error.norm for s in scores), default=0.0),
            "roofline_share": _roofline_share(record),
            "compile_time_s": referee.load_s
            + max(0.0, (referee.trials.first_call_s or 0) - call_s),
            "extra_memory_bytes": self._profile.extra_memory_bytes,
        }
        add_own_metrics(record, {OF_KERNELS[k]: v for k, v in values.items() if v is not None})
        add_table(record, "trials", referee.trials.rows)
        record.method["tolerance"] = max((s.limits.norm for s in scores), default=0.0)
        record.method["is_tolerance_default"] = referee.trials.judge.tolerance is None
        record.method["kernel"] = self._info()
        is_on_device = isinstance(self._timer, DeviceTimer)
        if not is_on_device and record.config["timer"]["name"] == "auto":
            record.config["timer"] = WALL_TIMER.copy()  # so that it is compared only with its like
        # The table also shows the view that the timer does not give.
        shown, same = (_OF_CALLS, _OF_DEVICE) if is_on_device else (_OF_DEVICE, _OF_CALLS)
        record.display = {
            "lead": "speedup",
            "columns": _COLUMNS + shown,
            "omitted": _OMITTED + same,
        }

    def _speedup(self, record: Record) -> dict[str, float | None]:
        ratio = self._ratio(int(record.metrics["samples"]), self._timer.resolution_s)
        values: dict[str, float | None] = {"speedup": ratio.value}
        if interval := ratio.interval:
            values["speedup_low"], values["speedup_high"] = interval.low, interval.high
            values["speedup_ci"] = interval.relative_half_width
        else:
            why = "An interval needs at least four turns."
            record.unavailable.update(speedup_low=why, speedup_high=why)
        values["call_speedup"] = ratio.value
        if isinstance(self._timer, DeviceTimer):
            values["call_speedup"] = paired_ratio(self._timer.calls_s).value
        return values | {"reference_time_s": ratio.value * record.metrics["time_s"]}

    def _info(self) -> KernelInfo:
        referee, oracle = self._referee, self._referee.oracle
        host_work, scores = self._timer.host_work, referee.trials.given_scores
        is_charged = 2 * host_work.total() >= len(self._timer.times_s)
        changed = referee.caller.changed_settings.get(referee.candidate.label, set())
        return {
            "judged_against": oracle.judged_against,
            "why_not_float64": oracle.why_not_float64,
            "is_in_eval_mode": referee.is_in_eval_mode,
            "are_inputs_fixed": referee.caller.inputs.are_fixed,
            "changed_settings": sorted(changed),
            "borrowed": self._profile.borrowed,
            "reference_kernels": self._profile.reference_kernels,
            "reference_unfused_bytes": self._unfused_bytes,
            "host_work": host_work.most_common(1)[0][0] if is_charged else None,
            "is_constant": referee.trials.is_constant,
            "true_zeros": sorted({one.name for one in scores if one.allowance == TRUE_ZERO}),
        }


def _roofline_share(record: Record) -> float | None:
    """The larger of MFU and MBU, since the roofline is the lower of the two limits."""
    metrics = record.metrics
    if "flops" in metrics and "mfu" not in metrics:
        return None
    return max((metrics[name] for name in ("mfu", "mbu") if name in metrics), default=None)
