"""Gives each operator call its time: that of its kernels, or on a CPU its own."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpuexp.traces import names
from gpuexp.traces.host import RUNTIME, Description
from gpuexp.traces.operators import kinds
from gpuexp.traces.operators.calls import COMPILED_CODE, Attribution, OperatorCall, Scope

_KINDS_OF_EVENTS = {
    **dict.fromkeys(names.COLLECTIVES, kinds.COMMUNICATION),
    **dict.fromkeys((names.COPY, names.MEMSET), kinds.COPY),
}
_ON_TENSOR_CORES = re.compile(r"tf32|tensorop|s1688", re.IGNORECASE)


def calls_on_gpu(attribution: Attribution, work: pd.DataFrame) -> list[OperatorCall]:
    """Returns the calls in the order of `work`. A kernel with no operator is its own call."""
    calls: dict[OperatorCall, tuple[bool, float]] = {}
    columns = (work[name].tolist() for name in ("kind", "name", "launch", "duration_ns"))
    for event_kind, name, launch, duration_ns in zip(*columns, strict=True):
        index = attribution.launches.get(launch)
        scope = Scope() if index is None else attribution.scopes[index]
        if (call := scope.call) is None:
            what = Description(RUNTIME, kinds.short_kernel_name(name))
            call = OperatorCall(what, scope.phase, scope.module)
        kind = _kind(call, _KINDS_OF_EVENTS.get(event_kind) or kinds.kind_of_kernel(name))
        # The longest kernel sets the kind, unless it is a copy that casts another's operand.
        weight = kind != kinds.COPY, duration_ns
        if call not in calls or weight >= calls[call]:
            call.kind, calls[call] = kind, weight
        call.time_ns += duration_ns
        call.kernels += ((name, duration_ns),)
        if call.work.dtype == "fp32" and _ON_TENSOR_CORES.search(name):
            call.work = replace(call.work, dtype="tf32")
    return list(calls)


def calls_on_cpu(attribution: Attribution, spans: Sequence[int]) -> list[OperatorCall]:
    """Returns the calls of these spans, in order. Time outside any operator is left out."""
    host = attribution.host
    own_ns = {index: host.ends_ns[index] - host.starts_ns[index] for index in spans}
    for index in spans:
        if (parent := attribution.parents[index]) in own_ns:
            own_ns[parent] -= host.ends_ns[index] - host.starts_ns[index]
    calls: dict[OperatorCall, None] = {}
    for index, time_ns in own_ns.items():
        scope = attribution.scopes[index]
        if call := scope.call:
            is_torchs = call.what.name.startswith("aten::")
            call.kind = _kind(call, kinds.ELEMENTWISE if is_torchs else kinds.OTHER)
        elif scope.is_compiled and not host.descriptions[index].name.startswith("aten::"):
            call = OperatorCall(COMPILED_CODE, scope.phase, scope.module, kind=kinds.COMPILED)
        else:
            continue
        call.time_ns += max(0, time_ns)
        calls[call] = None
    return list(calls)


def _kind(call: OperatorCall, otherwise: str) -> str:
    if call.is_in_attention:
        return kinds.ATTENTION
    return kinds.kind_of_operator(call.what.name) or otherwise


def with_overlaps_shared(work: pd.DataFrame) -> pd.DataFrame:
    """Splits overlapping time evenly among events, so that durations add up to the busy time."""
    starts_ns, ends_ns = work["start_ns"].to_numpy(), work["end_ns"].to_numpy()
    edges_ns, places = np.unique(np.r_[starts_ns, ends_ns], return_inverse=True)
    changes = np.bincount(places, np.repeat([1, -1], len(work)), len(edges_ns))
    running = np.maximum(np.cumsum(changes)[:-1], 1)
    earned_ns = np.r_[0, np.cumsum(np.diff(edges_ns) / running)][places]
    return work.assign(duration_ns=earned_ns[len(work) :] - earned_ns[: len(work)])


def with_eager_operators(
    replayed: Sequence[OperatorCall], eager: Sequence[OperatorCall]
) -> list[OperatorCall]:
    """Gives a CUDA graph's kernels, which have no operators, those of an eager call.

    The nth kernel of a name matches the nth of that name, if both calls have equally many.
    """
    owners, replays = defaultdict(list), defaultdict(list)
    for call in eager:
        for kernel, _ in call.kernels:
            owners[kernel].append(call)
    for call in replayed:
        if call.what.category == RUNTIME:
            replays[call.kernels[0][0]].append(call)
    owner_of = {
        call: owner
        for kernel, calls in replays.items()
        if len(calls) == len(owners[kernel])
        for call, owner in zip(calls, owners[kernel], strict=True)
    }
    named: dict[OperatorCall, OperatorCall] = {}
    for call in replayed:
        owner = owner_of.get(call, call)
        own = named.setdefault(owner, replace(owner, time_ns=0, kernels=()))
        own.time_ns += call.time_ns
        own.kernels += call.kernels
    return list(named.values())
