"""Counts a model's FLOPs and bytes, in one more call of its task."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy
import torch

from gpuexp.counting.needless_work import NeedlessWork
from gpuexp.counting.observer import StepCounts, observe
from gpuexp.workloads.base import Arithmetic
from gpuexp.workloads.counting import arithmetic_of
from gpuexp.workloads.model.tasks import Generation, Task

# Of generate's later tokens, this many are counted, and the others are interpolated.
_COUNTED_TOKENS = 4
# Below this share of the FLOPs, a dtype does not count towards the peak.
_MIN_SHARE = 0.01
_NO_BYTES = "Counting ran out of memory, so it took the FLOPs from one sequence."


def count_model(task: Task) -> Arithmetic:
    keys, context = task.keys, task.context
    with task.loaded.countable():
        if isinstance(task, Generation):
            seen = _count_tokens(task)
        else:
            seen = _count_call(task, task)
            if seen.is_out_of_memory and not (keys.task == "decode" or context.group):
                seen = _count_one_sequence(task)
    arithmetic = arithmetic_of(seen, context.device, context.dtype_name)
    flops = seen.operations.flops_by_given_dtype
    mixed: dict[str, float] = {k: n for k, n in flops.items() if n >= _MIN_SHARE * flops.total()}
    if arithmetic.flops is None or len(mixed) < 2:
        return arithmetic
    dtype = keys.quantize if keys.quantize in mixed else max(mixed, key=mixed.__getitem__)
    unavailable = {name: why for name, why in arithmetic.unavailable.items() if name != "mfu"}
    return replace(arithmetic, dtype=dtype, flops_by_dtype=mixed, unavailable=unavailable)


def _count_call(task: Task, run: Callable[[], object]) -> StepCounts:
    """`run` is the whole task, or a part of it."""
    with (needless := NeedlessWork()).watching(task.loaded.module):
        seen = observe(run, task.context.device, needless.add)
    seen.operations.flops_by_dtype -= needless.flops_by_dtype
    seen.operations.flops_by_given_dtype -= needless.flops_by_dtype
    seen.operations.masked_flops += needless.masked_flops
    return seen


def _count_one_sequence(task: Task) -> StepCounts:
    """A compiled step is counted eagerly, which takes more memory. Activations wait on the host."""
    whole, task.loaded = task.loaded, task.loaded.first_sequence()
    whole.module.zero_grad()
    try:
        with torch.autograd.graph.save_on_cpu():
            seen = _count_call(task, task)
    finally:
        task.loaded = whole
    if (whole.items or 1) > 1:
        seen.unknown.setdefault("bytes", _NO_BYTES)
    return _weighted_sum([seen], [whole.items or 1])


def _count_tokens(task: Generation) -> StepCounts:
    """Bytes are summed over the tokens, since each must read the weights again."""
    advance, tokens = task.start(), task.loaded.sizes["new_tokens"]
    later = numpy.linspace(1, tokens - 1, min(_COUNTED_TOKENS, tokens - 1)).round()
    counted, each = [0, *later], []
    for token in range(tokens):
        if token in counted:
            each.append(_count_call(task, advance))
        else:
            advance()
    weights = [numpy.interp(range(tokens), counted, row).sum() for row in numpy.eye(len(counted))]
    return _weighted_sum(each, weights)


def _weighted_sum(each: list[StepCounts], weights: list[float]) -> StepCounts:
    def total(values: list[int]) -> int:
        return round(float(numpy.dot(values, weights)))

    def totals(counters: list[Counter[str]]) -> Counter[str]:
        return Counter(
            {k: total([one[k] for one in counters]) for k in set[str]().union(*counters)}
        )

    first, operations = each[0], [seen.operations for seen in each]
    first.operations.flops_by_dtype = totals([one.flops_by_dtype for one in operations])
    first.operations.flops_by_given_dtype = totals([one.flops_by_given_dtype for one in operations])
    first.operations.masked_flops = total([one.masked_flops for one in operations])
    first.least_bytes = total([seen.least_bytes for seen in each])
    first.unfused_bytes = total([seen.unfused_bytes for seen in each])
    first.unknown = {name: why for seen in each for name, why in seen.unknown.items()}
    return first
