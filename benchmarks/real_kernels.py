"""The referee's verdicts on Liger-Kernel's kernels and on torch's fused ones, against plain torch.

python benchmarks/real_kernels.py [WORD ...]

It needs `pip install liger-kernel`. With words, only the cases whose names have one are run.
"""

import sys
from functools import partial

import torch
import torch.nn.functional as F
from liger_kernel.transformers import functional as liger
from reporting import Report
from torch.nn.attention import SDPBackend, sdpa_kernel

import gpuexp

ROWS, WIDTH, EPS = 512, 1024, 1e-6
MATRIX, VECTOR, HEADS = (ROWS, WIDTH), (WIDTH,), (2, 4, 512, 64)


def normal(*shapes):
    return lambda device, dtype: [torch.randn(s, device=device, dtype=dtype) for s in shapes]


def with_labels(*shapes):
    def make(device, dtype):
        floats = [
            one / (1 + 15 * index) for index, one in enumerate(normal(*shapes)(device, dtype))
        ]
        return *floats, torch.randint(WIDTH, (ROWS,), device=device)

    return make


def on_copies(kernel):
    """Some of Liger's kernels overwrite their inputs, which the referee rejects."""
    return lambda *inputs: kernel(*(one.clone() for one in inputs))


def rms_norm(x, weight):
    return (x.float() * (x.float().square().mean(-1, True) + EPS).rsqrt()).to(x.dtype) * weight


def layer_norm(x, weight, bias):
    variance, mean = torch.var_mean(x.float(), -1, correction=0, keepdim=True)
    return ((x - mean) * (variance + EPS).rsqrt() * weight + bias).to(x.dtype)


def angles(like):
    turns = torch.arange(512.0, device=like.device)[:, None] / 1e4 ** torch.linspace(
        0, 1, 32, device=like.device
    )
    return [
        function(turns.repeat(1, 2))[None].to(like.dtype) for function in (torch.cos, torch.sin)
    ]


def rope(q, k):
    cos, sin = angles(q)
    return [x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin for x in (q, k)]


def divergence(function, x, y):
    return function(x.log_softmax(-1), y.detach().softmax(-1), reduction="batchmean").to(x.dtype)


def attention(q, k, v):
    ahead = torch.ones(512, 512, dtype=torch.bool, device=q.device).triu(1)
    scores = (q.float() @ k.float().mT / 8).masked_fill(ahead, -torch.inf)
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


def fused_attention(backend, q, k, v):
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def adamw(weights, gradient, mean, root, fused=False):
    step, squares = torch.full((), 9.0, device=weights.device if fused else "cpu"), root.square()
    torch.optim._functional.adamw(
        [weights],
        [gradient],
        [mean],
        [squares],
        [],
        [step],
        foreach=False,
        fused=fused,
        amsgrad=False,
        beta1=0.9,
        beta2=0.99,
        lr=1e-3,
        weight_decay=0.1,
        eps=1e-8,
        maximize=False,
    )
    return squares


def sgd(weights, gradient, velocity, fused=False):
    torch.optim._functional.sgd(
        [weights],
        [gradient],
        [velocity],
        foreach=False,
        fused=fused,
        weight_decay=0.01,
        momentum=0.9,
        lr=1e-3,
        dampening=0.0,
        nesterov=False,
        maximize=False,
    )


def fp8_operands(device, dtype):
    a, b = (torch.randn(ROWS, 4096, device=device).to(torch.float8_e4m3fn) for _ in range(2))
    return a, b, torch.ones((), device=device), torch.ones(1, device=device, dtype=dtype)


def fp8_product(a, b, one, like, **keywords):
    return torch._scaled_mm(a, b.T, one, one, out_dtype=like.dtype, **keywords)


def plain_fp8_product(a, b, one, like):
    return (a.double() @ b.double().T * one * one).to(like.dtype)


ONE, TWO, NORM = normal(MATRIX), normal(MATRIX, MATRIX), normal(MATRIX, VECTOR, VECTOR)
# The reference, the candidate and the inputs.
WITH_GRADIENTS = {
    "liger rms_norm": (rms_norm, partial(liger.liger_rms_norm, eps=EPS), normal(MATRIX, VECTOR)),
    "liger layer_norm": (layer_norm, partial(liger.liger_layer_norm, eps=EPS), NORM),
    "liger group_norm": (
        lambda x, weight, bias: F.group_norm(x, 8, weight, bias, EPS),
        lambda x, weight, bias: liger.liger_group_norm(x, weight, bias, 32, 8, EPS),
        normal((16, 32, 256), (32,), (32,)),
    ),
    "liger fused_add_rms_norm": (
        lambda x, y, weight: (rms_norm(x + y, weight), x + y),
        partial(liger.liger_fused_add_rms_norm, eps=EPS),
        normal(MATRIX, MATRIX, VECTOR),
    ),
    "liger swiglu": (lambda x, y: F.silu(x) * y, on_copies(liger.liger_swiglu), TWO),
    "liger geglu": (
        lambda x, y: F.gelu(x, approximate="tanh") * y,
        on_copies(liger.liger_geglu),
        TWO,
    ),
    "liger relu_squared": (lambda x: x.relu().square(), liger.liger_relu_squared, ONE),
    "liger softmax": (partial(torch.softmax, dim=-1), liger.liger_softmax, ONE),
    "liger dyt": (
        lambda x, alpha, weight, bias: (alpha * x).tanh() * weight + bias,
        liger.liger_dyt,
        normal(MATRIX, (1,), VECTOR, VECTOR),
    ),
    "liger rope": (
        rope,
        on_copies(lambda q, k: liger.liger_rope(q, k, *angles(q))),
        normal(HEADS, HEADS),
    ),
    "liger cross_entropy": (
        F.cross_entropy,
        on_copies(liger.liger_cross_entropy),
        with_labels(MATRIX),
    ),
    "liger fused_linear_cross_entropy": (
        lambda x, weight, labels: F.cross_entropy((x @ weight.T).float(), labels),
        lambda *inputs: liger.liger_fused_linear_cross_entropy(*inputs, accum_dtype=torch.float32),
        with_labels((ROWS, 256), (WIDTH, 256)),
    ),
    "liger kl_div": (partial(divergence, F.kl_div), partial(divergence, liger.liger_kl_div), TWO),
    "torch rms_norm": (
        rms_norm,
        lambda x, w: F.rms_norm(x, VECTOR, w, EPS),
        normal(MATRIX, VECTOR),
    ),
    "torch layer_norm": (layer_norm, lambda x, *rest: F.layer_norm(x, VECTOR, *rest, EPS), NORM),
    **{
        f"torch {name.lower()}": (
            attention,
            partial(fused_attention, getattr(SDPBackend, name)),
            normal(*[HEADS] * 3),
        )
        for name in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION")
    },
}
WITHOUT = {
    "torch adamw": (adamw, partial(adamw, fused=True), normal(*[MATRIX] * 4)),
    "torch sgd": (sgd, partial(sgd, fused=True), normal(*[MATRIX] * 3)),
    "torch fp8 product": (plain_fp8_product, fp8_product, fp8_operands),
    "torch fp8 product, fast": (
        fp8_product,
        partial(fp8_product, use_fast_accum=True),
        fp8_operands,
    ),
}


def main():
    report, rows, words = Report(), [], sys.argv[1:] or [""]
    for name, case in (WITH_GRADIENTS | WITHOUT).items():
        for dtype in ("fp16" if "attention" in name else "fp32", "bf16"):
            if any(word in f"{name} {dtype}" for word in words):
                backward = f"workload.backward={name in WITH_GRADIENTS}"
                record = gpuexp.versus(*case, backward, "policy.time_limit_s=0.05", dtype=dtype)
                rows.append([name, dtype, record.error or f"{record.metrics['speedup']:.2f}×"])
                print(*rows[-1], file=sys.stderr, flush=True)  # it takes minutes
    report.table("Verdicts", ["Kernel", "dtype", "Speed-up, or why not"], rows)
    report.target("rejections", sum(not row[-1].endswith("×") for row in rows), 0)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
