"""Is a speed-up the ratio of the kernels' times, as torch's profiler gives them?

python benchmarks/short_kernels.py
"""

import statistics
import sys
from functools import partial

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from reporting import Report, percent_above
from torch.profiler import ProfilerActivity, profile

import gpuexp

CALLS = 30


@triton.jit
def gate_kernel(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate, value = (tl.load(x + at, at < count).to(tl.float32), tl.load(y + at, at < count))
    tl.store(out + at, value.to(tl.float32) * gate / (1 + tl.exp(-gate)), at < count)


def fused_swiglu(x, y):
    out = torch.empty_like(x)
    gate_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, out, x.numel(), 1024)
    return out


def swiglu(x, y):
    return F.silu(x) * y


def rms_norm(x, weight):
    return (x.float() * (x.float().square().mean(-1, True) + 1e-6).rsqrt() * weight).to(x.dtype)


def fused_rms_norm(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


def attention(q, k, v):
    return (q @ k.mT / 8).softmax(-1) @ v


def softmax(x):
    powers = (x.float() - x.detach().amax(-1, True)).exp()
    return (powers / powers.sum(-1, True)).to(x.dtype)


fused_attention, fused_softmax = F.scaled_dot_product_attention, partial(torch.softmax, dim=-1)
# The reference, the candidate, the inputs' shapes, and whether gradients are computed.
PAIRS = {
    "SwiGLU, 1 row": (swiglu, fused_swiglu, [(1, 14336)] * 2, False),
    "SwiGLU, 256 rows": (swiglu, fused_swiglu, [(256, 14336)] * 2, False),
    "SwiGLU, 16,384 rows": (swiglu, fused_swiglu, [(16384, 14336)] * 2, False),
    "Softmax, 64 rows": (softmax, fused_softmax, [(64, 1024)], False),
    "Softmax, 4,096 rows": (softmax, fused_softmax, [(4096, 1024)], True),
    "RMSNorm, 16 rows": (rms_norm, fused_rms_norm, [(16, 4096), (4096,)], False),
    "RMSNorm, 1,024 rows": (rms_norm, fused_rms_norm, [(1024, 4096), (4096,)], True),
    "RMSNorm, 16,384 rows": (rms_norm, fused_rms_norm, [(16384, 4096), (4096,)], True),
    "Attention, 256 tokens": (attention, fused_attention, [(2, 8, 256, 64)] * 3, False),
    "Attention, 2,048 tokens": (attention, fused_attention, [(4, 16, 2048, 64)] * 3, True),
}


def inputs_of(shapes, device="cuda", dtype=torch.bfloat16):
    return [torch.randn(shape, device=device, dtype=dtype) for shape in shapes]


def profiled_s(function, shapes, backward):
    """The kernels' time in one call, as the median of three loops under the profiler."""
    inputs = [one.requires_grad_(backward) for one in inputs_of(shapes)]
    gradient, totals_us = torch.randn_like(function(*inputs)), []
    for _ in range(3):
        with profile(activities=[ProfilerActivity.CUDA]) as session:
            for _ in range(CALLS):
                output = function(*inputs)
                if backward:
                    torch.autograd.grad(output, inputs, gradient)
                del output  # or each call would write its result to other memory than the last
                torch.cuda.synchronize()
        totals_us.append(sum(event.self_device_time_total for event in session.key_averages()))
    return statistics.median(totals_us) / CALLS / 1e6


def main():
    report, rows, worst, twins_off = Report(), [], 0.0, 0
    for name, (reference, candidate, shapes, backward) in PAIRS.items():
        arguments = partial(inputs_of, shapes), "dtype=bf16", f"workload.backward={backward}"
        record, twin = (gpuexp.versus(one, candidate, *arguments) for one in (reference, candidate))
        if error := record.error or twin.error:
            sys.exit(f"{name}: {error}")
        times_s = [profiled_s(one, shapes, backward) for one in (reference, candidate)]
        ours, twin, expected = record.metrics, twin.metrics, times_s[0] / times_s[1]
        worst = max(worst, abs(apart := percent_above(ours["speedup"], expected)))
        twins_off += not twin["speedup_low"] <= 1 <= twin["speedup_high"]
        rows.append(
            [
                name + ", with gradients" * backward,
                f"{ours['reference_time_s'] * 1e6:.1f} and {ours['time_s'] * 1e6:.1f}",
                f"{times_s[0] * 1e6:.1f} and {times_s[1] * 1e6:.1f}",
                *(f"{one:.2f}" for one in (ours["speedup"], expected)),
                f"{apart:+.1f}%",
                f"{ours['call_speedup']:.2f}",
                f"{twin['speedup_low']:.3f} to {twin['speedup_high']:.3f}",
            ]
        )
    headings = [
        "Pair",
        "µs",
        "Profiler's µs",
        "`speedup`",
        "Profiler",
        "Apart",
        "`call_speedup`",
        "Twin",
    ]
    report.table("Fused kernels over eager torch, in bf16", headings, rows)
    report.target("the furthest from the profiler", worst, 5, "%")
    report.target("twins whose interval misses 1", twins_off, 0)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
