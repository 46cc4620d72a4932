"""Estimates the time that common inefficiencies cost a step. See docs/guides/explain.md."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from gpuexp.hardware.architectures import ALIGNMENT_BYTES
from gpuexp.results.stored import Loss
from gpuexp.traces.operators import kinds
from gpuexp.traces.operators.calls import UPDATE, OperatorCall, Wait
from gpuexp.traces.operators.formulas import MATMULS
from gpuexp.traces.operators.loss_messages import MIN_SHARE
from gpuexp.traces.operators.operands import operands_of, tensors_of
from gpuexp.traces.operators.profile import Profile, longest

_ON_TENSOR_CORES = ("tf32", "fp16", "bf16", "fp8", "int8")
# The shares of the peak that an efficient matmul, copy and fused attention reach.
_MATMUL_SHARE, _BANDWIDTH_SHARE, _ATTENTION_SHARE = 0.6, 0.8, 0.3
_SHORTEST_KERNEL_S = 3e-6


def losses_of(profile: Profile, waits: Sequence[Wait] | None) -> list[Loss]:
    """Returns the largest loss first. `waits` is None on a CPU."""
    attention = list(_unfused_attention(profile.calls))
    found = [_slow_attention(profile, attention), _unfused_chains(profile, attention)]
    found += idle_losses_of(profile, waits)
    if waits is not None:
        found.append(_misaligned_size(profile))
    return _largest_first(found, profile)


def idle_losses_of(profile: Profile, waits: Sequence[Wait] | None) -> list[Loss]:
    """Those of the losses in which no operator runs."""
    of_gpu = () if waits is None else _idle(profile, waits)
    return _largest_first([*profile.host_losses, *of_gpu], profile)


def _largest_first(found: Sequence[Loss | None], profile: Profile) -> list[Loss]:
    least_s = MIN_SHARE * profile.total_s
    large = (loss for loss in found if loss and loss["time_s"] > least_s)
    return sorted(large, key=lambda loss: -loss["time_s"])


def _loss(code: str, time_s: float, spent_s: float, count: float, names: list[str]) -> Loss:
    return Loss(code=code, time_s=time_s, spent_s=spent_s, count=round(count), names=names)


def _idle(profile: Profile, waits: Sequence[Wait]) -> Iterator[Loss]:
    """A wait for the GPU can cause at most as much idle time as it lasted."""
    waited_s = sum(wait.duration_ns for wait in waits) / profile.steps / 1e9
    causes_s = {loss["code"]: loss["time_s"] for loss in profile.host_losses}
    in_code_s = causes_s.pop("slow_host_code", 0)  # it may be idle only because of a wait before it
    starved_s = max(0, profile.idle_s - profile.queued_gaps_s - sum(causes_s.values()))
    by_waits_s = min(waited_s, starved_s)
    names = longest((wait.where, wait.duration_ns) for wait in waits)
    yield _loss("sync_in_step", by_waits_s, waited_s, len(waits) / profile.steps, names)
    yield _loss(
        "launch_gaps", starved_s - max(by_waits_s, in_code_s), starved_s, profile.kernels, names
    )


def _misaligned_size(profile: Profile) -> Loss | None:
    """Reports only the size that costs the most."""
    by_size = defaultdict(list)
    for call in profile.calls:
        if call.work.dtype in _ON_TENSOR_CORES and (sizes := _misaligned_sizes(call)):
            by_size[max(sizes)].append(call)
    losses = []
    for size, calls in by_size.items():
        spent_s, count = profile.time_s(calls), len(calls) / profile.steps
        if (best_s := _aligned_time_s(profile, calls)) is not None:
            loss = _loss("misaligned_size", spent_s - best_s, spent_s, count, [])
            losses.append(loss | {"size": size})
    return max(losses, key=lambda loss: loss["time_s"], default=None)


def _misaligned_sizes(call: OperatorCall) -> set[int]:
    """Only row lengths must be aligned, so M matters only if the first factor is transposed."""
    first = MATMULS.get(call.what.name.removeprefix("aten::"))
    factors = [] if first is None else operands_of(call.what)[first : first + 2]
    if len(factors) < 2 or min(len(factor.shape) for factor in factors) < 2:
        return set()
    rows = {factors[1].shape[-1]}
    for factor in factors:
        is_transposed = factor.strides[-2:-1] == (1,)
        rows.add(factor.shape[-2 if is_transposed else -1])
    width = factors[0].element_bytes or ALIGNMENT_BYTES
    return {size for size in rows if size > 1 and size * width % ALIGNMENT_BYTES}


def _aligned_time_s(profile: Profile, calls: Sequence[OperatorCall]) -> float | None:
    total_s = 0.0
    for call in calls:
        compute_s, memory_s = profile.peaks.least_times_s(call.work)
        if compute_s is None:
            return None
        limit_s = max(compute_s / _MATMUL_SHARE, (memory_s or 0) / _BANDWIDTH_SHARE)
        total_s += max(limit_s, _SHORTEST_KERNEL_S)
    return total_s / profile.steps


def _is_batched_product(call: OperatorCall) -> bool:
    return call.what.name in ("aten::bmm", "aten::baddbmm")


def _unfused_attention(calls: Sequence[OperatorCall]) -> Iterator[list[OperatorCall]]:
    """Finds unfused attention: batched matmuls around a softmax, with no other product."""

    def may_belong(call: OperatorCall) -> bool:
        return _is_batched_product(call) or not kinds.is_product(call.what.name)

    for _, group in groupby(calls, may_belong):
        run = list(group)
        products = [index for index, call in enumerate(run) if _is_batched_product(call)]
        run = run[products[0] : products[-1] + 1] if products else []
        if any("softmax" in call.what.name for call in run):
            yield run


def _slow_attention(profile: Profile, runs: Sequence[Sequence[OperatorCall]]) -> Loss | None:
    """A fused kernel takes about as long as the matmuls alone, as it never writes the scores."""
    calls = [call for run in runs for call in run]
    if not (products := list(filter(_is_batched_product, calls))):
        return None
    spent_s, best_s = profile.time_s(calls), profile.time_s(products)
    peak_tflops = profile.peaks.tflops.get("fp16")
    if peak_tflops and all(call.is_in_attention and call.work.flops for call in products):
        # The math back end widens 16-bit operands, so its products are slow too.
        flops = sum(call.work.flops or 0 for call in products) / profile.steps
        best_s = min(best_s, max(best_s / 4, flops / peak_tflops / 1e12 / _ATTENTION_SHARE))
    names = ["math"] if any(call.is_in_attention for call in products) else []
    return _loss("slow_attention", spent_s - best_s, spent_s, len(calls) / profile.steps, names)


def _unfused_chains(profile: Profile, attention: Sequence[Sequence[OperatorCall]]) -> Loss | None:
    """Once fused, consecutive calls on tensors of one size take as long as the longest of them."""
    taken = {call for run in attention for call in run}

    def is_fusible(call: OperatorCall) -> bool:
        is_transfer = any("HtoD" in name or "DtoH" in name for name, _ in call.kernels)
        is_eager = call.what.name.startswith("aten::") and call.phase != UPDATE
        return call.kind in kinds.FUSIBLE and is_eager and not is_transfer and call not in taken

    saved: list[OperatorCall] = []
    chained: list[OperatorCall] = []
    for (fusible, *_), chain in groupby(profile.calls, lambda call: (is_fusible(call), call.step)):
        by_size = defaultdict(list)
        for call in chain if fusible else ():
            by_size[max((t.elements for t in tensors_of(call.what)), default=0)].append(call)
        for calls in (calls for calls in by_size.values() if len(calls) > 1):
            chained += calls
            saved += sorted(calls, key=lambda call: call.time_ns)[:-1]
    names = longest((call.what.name, call.time_ns) for call in chained)
    spent_s, count = profile.time_s(chained), len(chained) / profile.steps
    return _loss("unfused_chains", profile.time_s(saved), spent_s, count, names)
