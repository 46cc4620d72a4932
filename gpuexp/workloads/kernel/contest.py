"""Lends a kernel's match to the measuring stages, and writes its outcome into the record."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median

from gpuexp.errors import UnsupportedError
from gpuexp.policies.paired import paired_ratio
from gpuexp.referee.judging.tolerance import precision_of
from gpuexp.referee.match import Match
from gpuexp.referee.profile import Profile, profile
from gpuexp.referee.turns import TurnTimer
from gpuexp.results.metrics.of_kernels import OF_KERNELS
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.record import Record
from gpuexp.results.stored import KernelInfo
from gpuexp.results.tables import add_table
from gpuexp.workloads.base import Arithmetic, Context, Step
from gpuexp.workloads.counting import observe_arithmetic


class KernelContest:
    def __init__(self, match: Match, context: Context) -> None:
        self._match, self._context = match, context
        self._timer = TurnTimer(match.trials, match.threads)
        self.rival_s: Sequence[float] = self._timer.rival_times_s
        self._profile, self._unfused_bytes = Profile([]), 0.0

    def timer(self, flush_cache: Callable[[], object] | None) -> TurnTimer:
        self._match.arena.flush_cache = flush_cache
        return self._timer

    def error(self) -> float:
        return max((score.error.norm for score in self._match.trials.given_scores), default=0.0)

    def observe(self) -> Arithmetic:
        """The work is the reference's, whatever the candidate does to get the same."""
        match = self._match
        if not self._timer.times_s:
            raise UnsupportedError(
                "This policy times the calls itself, so the reference gets no turn. "
                "Use policy=turns."
            )
        self._timer.require_fair()
        self._profile = profile(match, median(self._timer.rival_times_s))
        prepare, run = match.plain_calls(match.reference)
        seen = observe_arithmetic(
            Step(run, prepare=prepare), match.arena.device, self._dtype_name()
        )
        self._unfused_bytes = seen.unfused_bytes or 0.0
        # Each call has fresh inputs, so no state can have overflowed.
        return replace(seen, unfused_bytes=None, non_finite=None)

    def _dtype_name(self) -> str:
        """The point's, unless make_inputs pays no heed to it."""
        dtypes = self._match.input_dtypes
        if len(dtypes) != 1 or self._context.dtype in dtypes:
            return self._context.dtype_name
        return precision_of(*dtypes).name

    def report(self, record: Record) -> None:
        match, scores = self._match, self._match.trials.given_scores
        values = self._speedup(record) | {
            "reference_device_time_s": self._profile.reference_device_time_s,
            "reference_rel_error": max((s.reference_error.norm for s in scores), default=0.0),
            "roofline_share": _roofline_share(record),
            "compile_time_s": match.load_s
            + max(0.0, (match.trials.first_call_s or 0) - record.metrics["time_s"]),
            "extra_memory_bytes": self._profile.extra_memory_bytes,
        }
        add_own_metrics(record, {OF_KERNELS[k]: v for k, v in values.items() if v is not None})
        add_table(record, "trials", match.trials.rows)
        record.method["tolerance"] = max((s.limits.norm for s in scores), default=0.0)
        record.method["is_tolerance_default"] = match.rules.tolerance is None
        record.method["kernel"] = self._info()

    def _speedup(self, record: Record) -> dict[str, float | None]:
        """From the whole rounds that hold the policy's samples. Any before them were to settle."""
        first = (len(self._timer.times_s) - int(record.metrics["samples"])) // 2 * 2
        ratio = paired_ratio(self._timer.times_s[first:], self._timer.rival_times_s[first:])
        values: dict[str, float | None] = {"speedup": ratio.value}
        if interval := ratio.interval:
            values["speedup_low"], values["speedup_high"] = interval.low, interval.high
            values["speedup_ci"] = interval.relative_half_width
        else:
            why = "An interval needs at least four turns."
            record.unavailable.update(speedup_low=why, speedup_high=why)
        return values | {"reference_time_s": ratio.value * record.metrics["time_s"]}

    def _info(self) -> KernelInfo:
        match, oracle = self._match, self._match.oracle
        changed = match.arena.changed_settings.get(match.candidate.entrant.label, set())
        return {
            "judged_against": oracle.yardstick_name,
            "why_not_float64": oracle.why_not_float64,
            "is_in_eval_mode": match.is_in_eval_mode,
            "are_inputs_fixed": match.arena.inputs.are_fixed,
            "changed_settings": sorted(changed),
            "borrowed": self._profile.borrowed,
            "reference_kernels": self._profile.reference_kernels,
            "reference_unfused_bytes": self._unfused_bytes,
        }


def _roofline_share(record: Record) -> float | None:
    """The larger of the shares of the two peaks, since the roofline is the lower of the two."""
    metrics = record.metrics
    if "flops" in metrics and "mfu" not in metrics:
        return None
    return max((metrics[name] for name in ("mfu", "mbu") if name in metrics), default=None)
