"""Made-up numbers of a card on which each famous result is as its source says.

They test that a study's claims, tables and figures find their points. They measure nothing.
"""

import math
from dataclasses import asdict

from gpuexp.results.metrics.own import PER_UNIT
from gpuexp.workloads.pointer_chase import LOAD_CYCLES, LOAD_TIME
from harness.edited_sweeps import edited_sweep

MIB = 2**20


def rate(tflops, flops, peak=989.4):
    return {
        "time_s": flops / tflops / 1e12,
        "tflops": tflops,
        "mfu": tflops / peak,
        "peak_tflops": peak,
    }


def gpt2_ladder(s):
    rungs = ["fp32", "tf32", "bf16", "compile", "flash", "vocabulary", "fused_adamw"]
    time_s = [1.0, 0.333, 0.3, 0.13, 0.096, 0.093, 0.09][rungs.index(s["arm"])]
    return rate(13 / time_s, 13e12) | {"tokens_per_s": 16384 / time_s}


def decode_speed(s):
    time_s, busy_s = {"eager": (0.025, 0.009), "graph": (0.009,) * 2}.get(s["arm"], (0.006,) * 2)
    return {
        "time_s": time_s,
        "device_time_s": busy_s,
        "tokens_per_s": 1 / time_s,
        "mbu": 13.3 / 3350 / time_s,
    }


def attention(s):
    tokens, batch, back_end = s["shape.tokens"], s["shape.batch"], s["workload.back_end"]
    best = {"unfused": 120, "efficient": 177, "flash": 365, "cudnn": 690}[back_end]
    scores_bytes = 64 * batch * tokens**2 * (back_end == "unfused")
    flops = 8192 * batch * tokens**2
    return rate(best * tokens / (tokens + 200), flops) | {
        "peak_memory_bytes": 16384 * batch * tokens + scores_bytes
    }


def awkward_sizes(s):
    n, k = s["shape.n"], s["shape.k"]
    waves = 12 * n / 256 / 132
    filled = waves / math.ceil(waves) if s["arm"] == "waves" else 1
    return rate(650 * filled * (0.685 if k % 8 else 0.3 if n % 8 else 1), 2 * s["shape.m"] * n * k)


def fusion(s):
    if s["arm"] == "softmax":
        gb_s = {"separate": 700, "torch": 2000, "fused": 2800}[s["workload.args.kind"]]
        return {"time_s": 8 * 4096 * s["shape.columns"] / gb_s / 1e9, "bandwidth_gb_s": gb_s}
    flops = s["workload.args.repeats"] * s["shape.elements"]
    return rate(min(32, flops / 180e-6 / 1e12), flops, peak=66.9)


def cuda_graphs(s):
    each_s = {"sync_each": 12e-6, "sync_once": 5e-6, "graph": 2.5e-6, "kernel_alone": 2e-6}
    return {"time_s": each_s[s["arm"]] * s["workload.args.kernels"]}


def memory_latency(s):
    levels = [(0.21 * MIB, 33), (26 * MIB, 280), (50 * MIB, 500), (math.inf, 679)]
    cycles = next(cycles for end_bytes, cycles in levels if s["shape.bytes"] <= end_bytes)
    return {"time_s": cycles / 1980, "load_cycles": cycles, "load_time_s": cycles / 1.98e9}


def channels_last(s):
    time_s = (0.198 if s["workload.channels_last"] else 0.259) * (2 if s["dtype"] == "tf32" else 1)
    return {"time_s": time_s, "items_per_s": 200 / time_s}


def energy_per_token(s):
    batch = s["shape.batch"]
    time_s, power_w = 0.009 + 1.6e-4 * batch, 400 + 300 * batch / (batch + 64)
    return {
        "time_s": time_s,
        "power_w": power_w,
        "tokens_per_s": batch / time_s,
        "energy_per_token_j": power_w * time_s / batch,
    }


MODELS = {
    model.__name__: model
    for model in (
        *(gpt2_ladder, decode_speed, attention, awkward_sizes, fusion, cuda_graphs),
        *(memory_latency, channels_last, energy_per_token),
    )
}


def obedient_sweep(study, *overrides, model=None):
    def metrics_of(settings, repeat):
        found = (model or MODELS[study])(settings)
        intervals = dict.fromkeys(("time_ci", "power_ci", "energy_ci"), 0.002)
        return {"time_ci_low_s": None, "time_ci_high_s": None} | intervals | found

    described = {one.name: asdict(one) for one in (LOAD_CYCLES, LOAD_TIME, *PER_UNIT.values())}
    return edited_sweep(
        [f"experiment={study}", *overrides], metrics_of, method={"metrics": described}
    )
