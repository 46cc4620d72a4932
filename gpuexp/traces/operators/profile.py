"""Adds up operator calls into rows: by operator, by shapes, and by kind, module and phase."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

from gpuexp.results.stored import Loss
from gpuexp.results.tables import IDLE_ROW
from gpuexp.traces.host import LABEL, Description
from gpuexp.traces.operators.calls import FORWARD, OperatorCall
from gpuexp.traces.operators.formulas import Work
from gpuexp.traces.operators.kinds import IDLE, is_product, short_kernel_name
from gpuexp.traces.operators.operands import shapes_text

NO_MODULE = "(no module)"
MAX_SHAPE_ROWS = 500
_MAX_NAMED = 3
_LAYER_NUMBER = re.compile(r"(?<=[._])\d+(?=\.|$)")


class _Totals(TypedDict):
    calls: float
    time_s: float
    share: float
    flops: float | None


class OperatorRow(_Totals):
    operator: str
    kind: str
    bytes: float | None
    tflops: float | None
    bandwidth_gb_s: float | None
    # The shortest time that the card's peaks allow, over the time taken, and the limiting peak.
    roofline_share: float | None
    bound: str | None
    # The few that took the most time, separated by semicolons.
    shapes: str
    kernels: str


class GroupRow(_Totals):
    # "kind", "module" or "phase".
    by: str
    group: str


@dataclass(frozen=True)
class Peaks:
    tflops: Mapping[str, float] = field(default_factory=dict)
    bandwidth_gb_s: float | None = None

    def least_times_s(self, work: Work) -> tuple[float | None, float | None]:
        """For its arithmetic, and for its bytes. Each is None if its amount or peak is unknown."""
        tflops, gb_s = self.tflops.get(work.dtype or ""), self.bandwidth_gb_s
        compute_s = work.flops / tflops / 1e12 if work.flops and tflops else None
        memory_s = work.bytes / gb_s / 1e9 if work.bytes is not None and gb_s else None
        return compute_s if work.flops else 0, memory_s


@dataclass(frozen=True)
class Profile:
    """The operator calls of some steps, in the order they ran. Amounts are per step."""

    calls: Sequence[OperatorCall]
    peaks: Peaks
    steps: int = 1
    # The time in which the GPU had no work, or a CPU was outside any operator.
    idle_s: float = 0
    # The part of idle_s between kernels that were already queued. The host does not cause it.
    queued_gaps_s: float = 0
    # The time that the work waited for the host's loader, logging and other code.
    host_losses: Sequence[Loss] = ()

    def time_s(self, calls: Iterable[OperatorCall]) -> float:
        return sum(call.time_ns for call in calls) / self.steps / 1e9

    @property
    def kernels(self) -> float:
        return sum(len(call.kernels) for call in self.calls) / self.steps

    @cached_property
    def total_s(self) -> float:
        return self.time_s(self.calls) + self.idle_s


def operator_rows(profile: Profile, by_shapes: bool = False) -> list[OperatorRow]:
    """Longest first."""
    groups = _grouped(profile, lambda call: (call.what.name, by_shapes and shapes_text(call.what)))
    return [_operator_row(profile, calls) for calls in groups.values()]


def _totals(profile: Profile, calls: Sequence[OperatorCall]) -> _Totals:
    time_s = profile.time_s(calls)
    # An empty product has a dtype and no FLOPs. One that could not be counted has neither.
    is_unknown = any(is_product(c.what.name) and not (c.work.flops or c.work.dtype) for c in calls)
    return {
        "calls": 0 if calls[0].kind == IDLE else _per_step(profile, [len(calls)]) or 0,
        "time_s": time_s,
        "share": time_s / profile.total_s if profile.total_s else 0,
        "flops": None if is_unknown else _per_step(profile, [c.work.flops or 0 for c in calls]),
    }


def _operator_row(profile: Profile, calls: Sequence[OperatorCall]) -> OperatorRow:
    totals = _totals(profile, calls)
    time_s, flops = totals["time_s"], totals["flops"]
    moved_bytes = _per_step(profile, [call.work.bytes for call in calls])
    roofline_s, bound = _roofline_s(profile, calls)
    kernels = ((short_kernel_name(name), ns) for call in calls for name, ns in call.kernels)
    return {
        "operator": calls[0].what.name,
        "kind": longest((call.kind, call.time_ns) for call in calls)[0],
        **totals,
        "bytes": moved_bytes,
        "tflops": flops / time_s / 1e12 if flops and time_s else None,
        "bandwidth_gb_s": moved_bytes / time_s / 1e9 if moved_bytes and time_s else None,
        "roofline_share": roofline_s / time_s if roofline_s and time_s else None,
        "bound": bound,
        "shapes": "; ".join(longest((shapes_text(call.what), call.time_ns) for call in calls)),
        "kernels": "; ".join(longest(kernels)),
    }


def group_rows(profile: Profile) -> list[GroupRow]:
    """Skips a grouping that has only its default group. Numbered layers share a group."""
    groupings: dict[str, tuple[Callable[[OperatorCall], str], str | None]] = {
        "kind": (lambda call: call.kind, None),
        "module": (lambda call: _LAYER_NUMBER.sub("*", call.module) or NO_MODULE, NO_MODULE),
        "phase": (lambda call: call.phase, FORWARD),
    }
    rows: list[GroupRow] = []
    for by, (group_of, default) in groupings.items():
        if not (groups := _grouped(profile, group_of)).keys() <= {default, IDLE_ROW}:
            rows += ({"by": by, "group": g, **_totals(profile, c)} for g, c in groups.items())
    return rows


def _grouped(profile: Profile, key: Callable[[OperatorCall], Any]) -> dict[Any, list[OperatorCall]]:
    """Longest first. The idle time is a group of its own."""
    groups = defaultdict(list)
    for call in profile.calls:
        groups[key(call)].append(call)
    if idle_ns := profile.idle_s * profile.steps * 1e9:
        groups[IDLE_ROW] = [OperatorCall(Description(LABEL, IDLE_ROW), kind=IDLE, time_ns=idle_ns)]
    return dict(sorted(groups.items(), key=lambda item: -profile.time_s(item[1])))


def _per_step(profile: Profile, amounts: Sequence[float | None]) -> float | None:
    """None if an amount is unknown, or if the total is 0."""
    if None in amounts or not (total := sum(filter(None, amounts)) / profile.steps):
        return None
    return round(total) if total >= 2**20 or total.is_integer() else total


def _roofline_s(profile: Profile, calls: Sequence[OperatorCall]) -> tuple[float | None, str | None]:
    by_bound: defaultdict[str, float] = defaultdict(float)
    for call in calls:
        compute_s, memory_s = profile.peaks.least_times_s(call.work)
        if compute_s is None or memory_s is None:
            return None, None
        by_bound["compute" if compute_s > memory_s else "memory"] += max(compute_s, memory_s)
    roofline_s = sum(by_bound.values()) / profile.steps
    return roofline_s, max(by_bound, key=by_bound.__getitem__) if roofline_s else None


def longest(parts: Iterable[tuple[str, float]]) -> list[str]:
    """Returns the few names with the largest total time."""
    times = defaultdict[str, float](float)
    for name, time in parts:
        times[name] += time
    return sorted(filter(None, times), key=lambda name: -times[name])[:_MAX_NAMED]
