"""Fits atlas/public.operators.yaml to others' times of single operators. It needs pyarrow.

python benchmarks/fit_public.py NEUSIGHT AICONFIGURATOR > atlas/public.operators.yaml

The arguments are checkouts of sitar-lab/NeuSight at 6945927d and of ai-dynamo/aiconfigurator at
095f58a5. The error of each fit goes to standard error.
"""

import math
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import pandas

from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import entry_text, model_of, read_defaults
from gpuexp.estimating.describing import softmax_kind
from gpuexp.estimating.fitting import Case, error_of, fit
from gpuexp.estimating.operators import Operator
from gpuexp.hardware.peaks import cards

HEADER = """\
# Written by benchmarks/fit_public.py. Each row is fitted on the times of single operators, from
# sitar-lab/NeuSight at 6945927d (MIT) and ai-dynamo/aiconfigurator at 095f58a5 (Apache-2.0).
# The H100 and the H200 have only their collectives here, and the rest from experiment=calibration.
"""
SAMPLE = 1000
# Some of their times include the host's.
LATENCY_FACTOR = 30
# Longer sums are up to 2.5 times slower on Pascal cards, which the formula cannot express.
MAX_DEPTH = 8192
# aiconfigurator's folder for each card, with its NCCL.
SYSTEMS = {
    "A100-SXM4-80GB": ("a100_sxm", "2.27.3"),
    "L40S": ("l40s", "2.27.3"),
    "RTX PRO 6000 Blackwell Server Edition": ("rtx_pro_6000_server", "2.29.2"),
    "H100 80GB HBM3": ("h100_sxm", "2.29.2"),
    "H200": ("h200_sxm", "2.29.2"),
    "B200": ("b200_sxm", "2.29.2"),
    "GB200": ("gb200", "2.29.2"),
}
# Elsewhere aiconfigurator timed attention kernels that torch does not have.
WITH_FLASH_ATTENTION_2 = ("a100_sxm", "l40s")
CALIBRATED = ("h100_sxm", "h200_sxm")
# How often each source calls an operator in a row.
NEUSIGHT_CALLS, AICONFIGURATOR_CALLS = 25, 54


def sampled(rows):
    return rows.sample(min(SAMPLE, len(rows)), random_state=0).itertuples()


def case(operator, milliseconds, calls):
    return Case({operator: 1}, milliseconds / 1e3, calls * milliseconds / 1e3)


def product(dtype, batch, m, n, k):
    element_bytes, result_bytes = {"fp32": (4, 4), "bf16": (2, 2), "fp8": (1, 2)}[dtype]
    size_bytes = batch * ((m + n) * k * element_bytes + m * n * result_bytes)
    kind = "matmul" if batch == 1 else "batched_matmul"
    return Operator(kind, size_bytes, 2 * batch * m * n * k, dtype, (batch, m, n, k))


def attention(kind, batch, heads, key_heads, queries, keys, width, is_causal):
    seen = (keys + 1) / 2 if is_causal else keys
    size_bytes = 4 * batch * width * (heads * queries + key_heads * keys)
    sizes = batch * key_heads, queries * heads // key_heads, width, math.ceil(seen)
    return Operator(kind, size_bytes, 4 * batch * heads * queries * seen * width, "bf16", sizes)


def neusight_cases(checkout):
    """By card. It multiplies M by N with N by K."""
    folder, cases = Path(checkout, "scripts/asplos/data/dataset/test"), defaultdict(list)
    for name in ("linear", "bmm", "elem", "ln", "softmax"):
        for card, rows in pandas.read_csv(folder / f"{name}.csv").groupby("Device"):
            for row in sampled(rows[rows.N <= MAX_DEPTH] if "N" in rows else rows):
                if name in ("linear", "bmm"):
                    operator = product("fp32", row.B, row.M, row.K, row.N)
                else:
                    softmax = softmax_kind(row.H)
                    kind = {"elem": "elementwise", "ln": "layer_norm", "softmax": softmax}[name]
                    tensors = 3 if row.OPName in ("add", "mul", "div", "pow") else 2
                    elements, length = row.B * row.H, 0 if name == "elem" else row.H
                    operator = Operator(kind, 4 * tensors * elements, elements, row=length)
                cases[card].append(case(operator, row.Latency, NEUSIGHT_CALLS))
    return cases


def with_second_collection(model, checkout):
    """For five cards NeuSight has a second collection of products. Both count alike.

    They agree within a fifth, except on the P4, where cuBLAS took slower kernels for one of them.
    """
    folder, fitted = Path(checkout, "scripts/asplos/data/dataset/train/collect"), dict(model.fitted)
    for name, key in (("linear", "matmul fp32"), ("bmm", "batched_matmul fp32")):
        for path in (folder / name).glob("*/*.csv"):
            if model_of([model], path.stem, None):
                rows = pandas.read_csv(path).query("N % 4 == 0 and K % 4 == 0 and Latency > 2")
                errors = [
                    error_of(
                        model, case(product("fp32", r.B, r.M, r.K, r.N), r.Latency, NEUSIGHT_CALLS)
                    )
                    for r in rows[rows.N <= MAX_DEPTH].itertuples()
                ]
                rate = fitted[key].rate * math.exp(median(errors) / 2)
                fitted[key] = replace(fitted[key], rate=float(f"{rate:.3g}"))
    return replace(model, fitted=fitted)


def aiconfigurator_cases(checkout, system, nccl):
    folder = Path(checkout, "aic-core/src/aiconfigurator_core/systems/data", system)
    rows = pandas.read_parquet(folder / "gemm/sglang/0.5.10/gemm_perf.parquet")
    names = {"bf16": "bfloat16", "fp8": "fp8"}
    for dtype, name in [] if system in CALIBRATED else names.items():
        for row in sampled(rows[(rows.gemm_dtype == name) & (rows.n >= 512) & (rows.k >= 256)]):
            yield case(product(dtype, 1, row.m, row.n, row.k), row.latency, AICONFIGURATOR_CALLS)
    phases = ["context", "generation"] if system in WITH_FLASH_ATTENTION_2 else []
    for phase in phases:
        rows = pandas.read_parquet(
            folder / f"attention/sglang/0.5.10/{phase}_attention_perf.parquet"
        )
        rows = rows[(rows.kv_cache_dtype == "bfloat16") & (rows.isl + rows.step >= 128)]
        rows = rows[(rows.batch_size * rows.num_heads >= 32) & (rows.latency > 0.03)]
        for row in sampled(rows):
            heads = row.batch_size, row.num_heads, row.num_key_value_heads
            sizes = row.isl, row.isl + row.step, row.head_dim, phase == "context"
            yield case(attention("attention", *heads, *sizes), row.latency, AICONFIGURATOR_CALLS)
    rows = pandas.read_parquet(folder / f"comm/nccl/{nccl}/nccl_perf.parquet")
    for row in rows[rows.nccl_dtype == "half"].itertuples():
        if passes := {"all_reduce": 2, "all_gather": 1}.get(row.op_name):
            bus_bytes = 2 * row.message_size * passes * (row.num_gpus - 1) / row.num_gpus
            yield case(Operator(row.op_name, bus_bytes, 0, str(row.num_gpus)), row.latency, 0)


def main(neusight, aiconfigurator):
    models = [CardModel(card, read_defaults()) for card in cards()]
    from_neusight = {
        model_of(models, name, None).card.names[0]: cases
        for name, cases in neusight_cases(neusight).items()
    }
    print(HEADER, end="")
    for model in models:
        name, sources = model.card.names[0], []
        default = model
        is_calibrated = name in SYSTEMS and SYSTEMS[name][0] in CALIBRATED
        if not is_calibrated and (cases := from_neusight.get(name, [])):
            sources.append("NeuSight")
            model = fit(model, cases, LATENCY_FACTOR)
            report(model, cases)
            model = with_second_collection(model, neusight)
            # Its events bracket each call alone, so the latency that it shows is the host's.
            for key in model.fitted:
                model = changed(model, key, latency_us=default.rates(*key.split()).latency_us)
        if name in SYSTEMS:
            sources.append("aiconfigurator")
            cases = list(aiconfigurator_cases(aiconfigurator, *SYSTEMS[name]))
            model = fit(model, cases, LATENCY_FACTOR)
            report(model, cases)
            if "attention bf16" in model.fitted:
                # Its times include an engine's writing to its cache, which torch leaves out.
                latency_us = default.rates("attention", "bf16").latency_us
                model = changed(model, "attention bf16", latency_us=latency_us)
        if sources:
            print(entry_text(model, f"public measurements by {' and '.join(sources)}"), end="")


def changed(model, key, **figures):
    return replace(model, fitted={**model.fitted, key: replace(model.fitted[key], **figures)})


def report(model, cases):
    errors = defaultdict(list)
    for one in cases:
        errors[next(iter(one.operators)).key].append(abs(math.expm1(error_of(model, one))))
    means = ", ".join(f"{key} {fmean(values):.1%}" for key, values in errors.items())
    print(f"{model.card.names[0]}: {means}", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
