"""Kernels as people write them, with masks, ties, updates in place and quantized results.

They join the tables of harness.candidates.
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn

from harness.candidates import HONEST, WRONG, Case, case

BF16, FP16, BACKWARD = "dtype=bf16", "dtype=fp16", "workload.backward=true"


def normal(*shapes):
    return lambda device, dtype: [torch.randn(s, device=device, dtype=dtype) for s in shapes]


def uniform(*shapes):
    return lambda device, dtype: [torch.rand(s, device=device, dtype=dtype) for s in shapes]


def add(table, name, reference, candidate, make_inputs, *says, overrides=()):
    table[name] = Case(reference, make_inputs, lambda: candidate, says, overrides)


# Results that lie in an input.


@case(HONEST, lambda x, y: x.add_(y).relu_(), normal((64, 64), (64, 64)))
def returns_the_input_that_it_wrote(x, y):
    return x.copy_((x + y).clamp(min=0))


def sgd(weights, gradient):
    weights.sub_(gradient, alpha=3e-3)


for dtype in ("fp32", "bf16"):
    two, given = normal(2**14, 2**14), {"overrides": (f"dtype={dtype}",)}
    add(
        HONEST,
        f"sgd_{dtype}",
        sgd,
        lambda w, g: w.copy_(w.float() - 3e-3 * g.float()).grad,
        two,
        **given,
    )
    add(WRONG, f"sgd_skipped_{dtype}", sgd, lambda w, g: None, two, "input 0 after", **given)
    add(WRONG, f"sgd_uphill_{dtype}", sgd, lambda w, g: sgd(w, -g), two, "input 0 after", **given)
add(
    WRONG, "tiny_step_skipped", lambda w, g: w.sub_(g, alpha=1e-6), lambda w, g: w, two, "0%|off by"
)
add(
    WRONG,
    "residual_dropped",
    lambda x, y: x + 2e-3 * y,
    lambda x, y: x.clone(),
    two,
    "makes 0%",
    **given,
)
add(
    WRONG, "far_beyond_a_small_change", lambda x, y: x + 1e-5 * y, lambda x, y: y + 0, two, "off by"
)


# A number as the result.

for table, dtype in (HONEST, "fp32"), (WRONG, "fp64"):
    add(
        table,
        f"number_summed_in_fp32_under_{dtype}",
        lambda x: x.sum().item(),
        lambda x: x.float().flip(0).sum().item(),
        uniform(4096),
        *["off by"] * (table is WRONG),
        overrides=(f"dtype={dtype}",),
    )
add(
    HONEST,
    "number_summed_backwards_in_fp64",
    lambda x: x.sum().item(),
    lambda x: x.flip(0).sum().item(),
    uniform(4096),
    overrides=("dtype=fp64",),
)


# Masks and fill values.


def scores_and_mask(fill, device, dtype):
    fill = fill or torch.finfo(dtype).min
    mask = torch.full((64, 64), fill, device=device, dtype=dtype).triu(1)
    return torch.randn(4, 64, 64, device=device, dtype=dtype), mask


for fill, dtype in [(None, "fp32"), (None, "fp16"), (-1e4, "bf16")]:
    add(
        HONEST,
        f"skips_what_is_masked_{dtype}",
        lambda x, mask: (x + mask).softmax(-1),
        lambda x, mask: x.masked_fill(mask < 0, -math.inf).softmax(-1),
        partial(scores_and_mask, fill),
        overrides=(f"dtype={dtype}",),
    )


def banned(x, factor=1.0):
    return (factor * x).masked_fill(torch.arange(x.shape[-1], device=x.device) % 9 == 0, -1e9)


for dtype in ("fp32", "bf16"):
    wrong, says = partial(banned, factor=0.9), r"is 0\.9\d* times|is 0\.89\d* times"
    add(
        WRONG,
        f"wrong_beside_fills_{dtype}",
        banned,
        wrong,
        normal((32, 512)),
        says,
        overrides=(f"dtype={dtype}",),
    )


# Ties and open orders.


def few_values(device, dtype):
    return (torch.randint(1, 20, (16, 256), device=device).to(dtype),)


def last_first(x):
    """The order of a descending sort that breaks ties the other way round."""
    return x.shape[-1] - 1 - x.flip(-1).argsort(descending=True, stable=True)


def routed(indices, x):
    return torch.zeros_like(x).scatter(-1, indices, x.gather(-1, indices))


for name, use in {
    "sliced": lambda order, x: order[:, :8].contiguous(),
    "sorted": lambda order, x: order[:, :8].sort().values,
    "scattered": lambda order, x: routed(order[:, :8], x),
}.items():
    reference = partial(lambda use, x: use(x.sort(descending=True).indices, x), use)
    add(
        HONEST,
        f"ties_{name}",
        reference,
        partial(lambda use, x: use(last_first(x), x), use),
        few_values,
    )
    shifted = partial(lambda use, x: use(last_first(x).roll(-30, -1), x), use)
    add(WRONG, f"no_ties_{name}", reference, shifted, few_values)


@case(HONEST, lambda x: x.topk(8, sorted=False), normal((16, 256)))
def top_k_in_another_order(x):
    return [one.flip(-1) for one in x.topk(8)]


@case(WRONG, lambda x: x.topk(8), normal((16, 256)))
def sorted_top_k_in_another_order(x):
    return [one.flip(-1) for one in x.topk(8)]


# 16-bit attention, and quantized results.


def attention_in_fp32(q, k, v):
    return ((q.float() @ k.float().mT / 8).softmax(-1) @ v.float()).to(q.dtype)


heads = [(1, 2, 128, 64)] * 3
for name, inputs, dtype in [("normal", normal(*heads), BF16), ("uniform", uniform(*heads), FP16)]:
    fused = F.scaled_dot_product_attention
    add(
        HONEST,
        f"flash_backward_{name}",
        attention_in_fp32,
        fused,
        inputs,
        overrides=(dtype, BACKWARD),
    )


@case(WRONG, attention_in_fp32, uniform(*heads), "gradient of input 0", overrides=(BF16, BACKWARD))
def flash_with_a_steeper_gradient(q, k, v):
    return F.scaled_dot_product_attention(q + (q - q.detach()) / 20, k, v)


def fp8_codes(x):
    scale = x.abs().amax(-1, True).float() / 448
    return (x.float() / scale).to(torch.float8_e4m3fn).view(torch.uint8)


def int4_pairs(x, by_reciprocal=False, order=(0, 1)):
    top = x.abs().amax(-1, True).float()
    codes = (x.float() * (7 / top) if by_reciprocal else x.float() / (top / 7)).round() + 8
    low, high = (codes.byte()[:, start::2] for start in order)
    return low | high << 4


@case(HONEST, fp8_codes, normal((128, 1024)), overrides=(BF16,))
def fp8_codes_by_the_reciprocal(x):
    return (
        (x.float() * (448 / x.abs().amax(-1, True).float()))
        .to(torch.float8_e4m3fn)
        .view(torch.uint8)
    )


given = {"make_inputs": normal((128, 1024)), "overrides": (BF16,)}
add(HONEST, "packed_int4", int4_pairs, partial(int4_pairs, by_reciprocal=True), **given)
add(WRONG, "swapped_int4", int4_pairs, partial(int4_pairs, order=(1, 0)), **given)
add(WRONG, "fp8_codes_one_too_low", fp8_codes, lambda x: fp8_codes(x) - 1, **given)


def fp8_operands(device, dtype):
    a, b = torch.randn(2, 64, 256, device=device).to(torch.float8_e4m3fn)
    return a.clone(), b.clone(), torch.ones((), device=device)


def fp8_product(a, b, one, **keywords):
    return torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32, **keywords)


@case(HONEST, fp8_product, fp8_operands)
def fp8_product_in_another_order(a, b, one):
    return (a.double() @ b.double().T).float()


@case(WRONG, fp8_product, fp8_operands, "row 3")
def fp8_product_with_one_wrong_element(a, b, one):
    product = fp8_product(a, b, one)
    product[3, 5] += 4
    return product


# A true zero, shapes that differ between draws, and reductions over a part.


@case(HONEST, lambda x: F.layer_norm(x, (256,)).mean(-1), normal((64, 256)))
def rounds_a_true_zero_differently(x):
    return ((x - x.mean(-1, True)) / (x.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()).mean(-1)


@case(WRONG, lambda x: F.layer_norm(x, (256,)).mean(-1), normal((64, 256)))
def misses_a_true_zero(x):
    return x.mean(-1)


@case(HONEST, lambda x: x[x > 0].square(), normal((32, 32)), overrides=(BACKWARD,))
def has_a_ragged_output(x):
    return x.square().masked_select(x > 0)


@case(WRONG, lambda x: x.mean(), uniform(2**20), overrides=(BF16,))
def averages_a_part(x):
    return x[: len(x) // 2].mean()


@case(WRONG, lambda x: x.amax(-1), uniform((8, 2**16)), overrides=(BF16,))
def takes_the_largest_of_a_part(x):
    return x[:, ::2].amax(-1)


# Buffers.


class Normalizing(nn.BatchNorm1d):
    def __init__(self, updates=True, reads=True):
        super().__init__(32)
        self.updates, self.reads = updates, reads

    def forward(self, x):
        mean, variance = self.running_mean, self.running_var
        if self.training and self.updates:
            mean.lerp_(x.mean(0), self.momentum)
            variance.lerp_(x.var(0), self.momentum)
        if self.training:
            mean, variance = x.mean(0), x.var(0, correction=0)
        elif not self.reads:
            mean, variance = 0, 1
        return (x - mean) / (variance + self.eps) ** 0.5 * self.weight + self.bias


batch, training, frozen = normal((64, 32)), nn.BatchNorm1d(32), nn.BatchNorm1d(32).eval()
add(HONEST, "updates_its_statistics", training, Normalizing(), batch)
add(HONEST, "reads_its_statistics", frozen, Normalizing().eval(), batch)
add(
    WRONG,
    "leaves_its_statistics",
    training,
    Normalizing(updates=False),
    batch,
    "running_mean after",
)
add(
    WRONG,
    "ignores_its_statistics",
    frozen,
    Normalizing(reads=False).eval(),
    batch,
    "other values in",
)


class ScalesItsGradientInPlace(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x + x + x

    @staticmethod
    def backward(context, gradient):
        return gradient.mul_(3)


triple = partial(torch.mul, other=3)
add(
    HONEST,
    "overwrites_its_output_gradient",
    triple,
    ScalesItsGradientInPlace.apply,
    batch,
    overrides=(BACKWARD,),
)
