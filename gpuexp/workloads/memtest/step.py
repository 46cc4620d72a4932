"""Builds the step of workload=memtest."""

import torch

from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.hardware.cuda.device import describe_device, require_memory
from gpuexp.hardware.nvml.inventory import has_other_processes
from gpuexp.support.units import counted, format_bytes
from gpuexp.workloads.base import Arithmetic, Context, Step
from gpuexp.workloads.memtest import Memtest

_WORD_BYTES, _BLOCK_WORDS = 8, 2**25
_CPU_BYTES = 2**26
# The numbering of a block's words, what it should hold, and the comparison's mask with its sum.
_SCRATCH_BLOCKS = 4
_ALTERNATING = 0x5555_5555_5555_5555
# Each pattern is a constant, plus a word's own number times a sign. Alternating bits find a cell
# that is stuck or follows its neighbour. Numbers find two addresses that reach one cell.
PATTERNS = {
    "alternating bits": (_ALTERNATING, 0),
    "alternating bits, inverted": (~_ALTERNATING, 0),
    "addresses": (0, 1),
    "addresses, inverted": (~0, -1),
}


def build(keys: Memtest, context: Context) -> Step:
    device, words = context.device, _size_bytes(keys, context) // _WORD_BYTES
    if words < 1:
        raise UnsupportedError(f"There are under {_WORD_BYTES} bytes to test.")
    block_words = min(words, _BLOCK_WORDS)
    require_memory(device, (words + _SCRATCH_BLOCKS * block_words) * _WORD_BYTES)
    numbers = torch.arange(block_words, device=device)
    expected = torch.empty_like(numbers)
    starts = range(0, words, block_words)
    blocks = {start: numbers.new_empty(min(block_words, words - start)) for start in starts}
    wrong_words = numbers.new_zeros(len(PATTERNS))

    def write(pattern: tuple[int, int], start: int, target: torch.Tensor) -> torch.Tensor:
        constant, sign = pattern
        if not sign:
            return target.fill_(constant)
        if sign > 0:
            return torch.add(numbers[: len(target)], constant + start, out=target)
        return torch.neg(numbers[: len(target)], out=target).add_(constant - start)

    def run() -> None:
        for pattern, count in zip(PATTERNS.values(), wrong_words, strict=True):
            # All is written before any is read, or the cache would answer.
            for start, block in blocks.items():
                write(pattern, start, block)
            for start, block in blocks.items():
                right = write(pattern, start, expected[: len(block)]) if pattern[1] else pattern[0]
                count.add_(torch.count_nonzero(block != right))

    def check() -> float:
        counts = zip(PATTERNS, wrong_words.tolist(), strict=True)
        if wrong := [f"{counted(n, 'word')} of {name}" for name, n in counts if n]:
            raise WrongResultError(
                f"In {format_bytes(words * _WORD_BYTES)} of memory, these read back wrong: "
                f"{'; '.join(wrong)}."
            )
        return 0.0

    return Step(
        run,
        check=check,
        observe=lambda: Arithmetic(context.dtype_name, has_products=False),
        resolved={"shape.bytes": words * _WORD_BYTES},
        buffers=list(blocks.values()),
    )


def _size_bytes(keys: Memtest, context: Context) -> int:
    if asked := context.requested_shape.get("bytes"):
        return int(asked)
    if not context.on_gpu:
        return _CPU_BYTES
    free_bytes = torch.cuda.mem_get_info(context.device)[0]
    if has_other_processes(describe_device(context.device)["uuid"]):
        raise UnsupportedError(
            "Another process has the GPU, and could run out of memory if the rest were filled. "
            "Wait for it, or give shape.bytes."
        )
    return int(keys.free_share * (free_bytes - _SCRATCH_BLOCKS * _BLOCK_WORDS * _WORD_BYTES))
