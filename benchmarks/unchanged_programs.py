"""Holds workload=program against a script's own long run, a plain NVML reading and hyperfine.

python benchmarks/unchanged_programs.py gpt classifier trainer starved   # on a GPU
python benchmarks/unchanged_programs.py hyperfine
python benchmarks/unchanged_programs.py -- python train.py
PAIRS=12 python benchmarks/unchanged_programs.py -- python train.py

A script of your own must print "step N" or "iter N", or show tqdm's progress bar.
One pair of runs cannot tell a bias from a noisy host. With more, gpuexp's runs alternate with the
long runs, and the mean error gets a 95% interval. Without a GPU, watts are left out.
"""

import json
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import fmean, linear_regression

import pynvml
from scipy import stats

SCRIPTS = Path(__file__).with_name("programs")
SETTLE_S, LONG_RUN_S = 2.0, float(os.environ.get("LONG_RUN_S", 30))
PAIRS = int(os.environ.get("PAIRS", 1))
PROGRESS = re.compile(rb"(?m)(?:^step |^iter |^Epoch 0:.*?\| |^ *\d+%.*?\| )(\d+)")


def transformer_flops(layers, width, mlp_matrices, vocabulary, length, sequences):
    weights = layers * (4 + 4 * mlp_matrices) * width**2 + width * vocabulary
    causal_pairs = length * (length + 1) // 2
    return sequences * (6 * weights * length + 12 * layers * width * causal_pairs)


# ResNet-50 has 4,089,184,256 multiplications. Its first layer's 118,013,952 need no input gradient.
CASES = {
    "gpt": (["gpt.py"], transformer_flops(4, 1024, 2, 32768, 1024, 32)),
    "classifier": (["classifier.py", "0"], 128 * 2 * (3 * 4_089_184_256 - 118_013_952)),
    "trainer": (["trainer.py"], transformer_flops(8, 512, 3, 8192, 256, 8)),
}

MISSED = []


def judge(name, own, other, limit):
    error = own / other - 1
    MISSED.extend([name] * (not abs(error) <= limit))
    print(
        f"{name}: {own:.5g} against {other:.5g} ({error:+.2%}, and at most {limit:.1%})", flush=True
    )


def summarize(name, own, other, limit):
    """Whether the errors of many pairs lean one way, and how well the reference repeats itself."""
    errors = [one / reference - 1 for one, reference in zip(own, other, strict=True)]
    drifts = [later / earlier - 1 for earlier, later in pairwise(other)]
    low, high = stats.ttest_1samp(errors, 0).confidence_interval()
    print(f"{name}: the mean error is {fmean(errors):+.2%}, from {low:+.2%} to {high:+.2%}")
    for what, values in (("gpuexp's runs", errors), ("the previous long runs", drifts)):
        within = sum(abs(value) <= limit for value in values)
        print(f"{name}: {within} of {len(values)} of {what} are within {limit:.0%} of a long run")


def first_card():
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByIndex(0)


def script(name, *arguments):
    return [sys.executable, str(SCRIPTS / name), *arguments]


def measured(command):
    """The point's metrics, and the seconds that the point took."""
    run = [sys.executable, "-m", "gpuexp", "tracking=none", "report=false", "--json", "--"]
    [record] = json.loads(subprocess.check_output([*run, *command]))
    began, ended = (datetime.fromisoformat(record["environment"][k]) for k in ("started", "ended"))
    return record["metrics"], (ended - began).total_seconds()


def long_run(command):
    """The script's mean step, from when it prints its steps' numbers, and the card's watts.

    It writes to a file. A reader that each line woke would delay it just after it has waited for
    the GPU, which is when that is idle.
    """
    card, marks, watts = first_card(), [], {}
    variables, start_s = os.environ | {"PYTHONUNBUFFERED": "1"}, math.inf
    with tempfile.NamedTemporaryFile() as log, open(log.name, "rb") as text:
        output = {"stdout": log, "stderr": log}
        with subprocess.Popen(command, env=variables, start_new_session=True, **output) as program:
            try:
                while program.poll() is None and (now_s := time.monotonic()) < start_s + LONG_RUN_S:
                    steps = PROGRESS.findall(text.read().replace(b"\r", b"\n"))
                    if steps and (step := int(steps[-1])) > (marks[-1][1] if marks else -1):
                        marks.append((now_s, step))
                        start_s = marks[2][0] + SETTLE_S if marks[2:] else math.inf
                    if card and now_s > start_s and int(now_s) not in watts:  # a second's mean
                        watts[int(now_s)] = pynvml.nvmlDeviceGetPowerUsage(card) / 1000
                    time.sleep(0.002)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(program.pid, signal.SIGKILL)
    times_s, steps = zip(*(mark for mark in marks if mark[0] > start_s), strict=True)
    last = len(steps) - 1
    fifths = (slice(last * n // 5, last * (n + 1) // 5 + 1) for n in range(5))
    parts_s = [linear_regression(steps[part], times_s[part]).slope for part in fifths]
    print("The long run, in fifths:", *(f"{part_s:.5g}" for part_s in parts_s))
    return linear_regression(steps, times_s).slope, fmean(watts.values()) if card else None


def one_pair(name, command, flops):
    """gpuexp's step, the long run's, and how far apart they may be."""
    (metrics, point_s), (time_s, power_w) = measured(command), long_run(command)
    limit = 0.03 if metrics.get("gpu_busy", 1 if power_w else 0) < 0.95 else 0.01
    print(f"{name}: the interval of time_s is ±{metrics.get('time_ci', math.nan):.1%}")
    judge(f"{name}, time_s", metrics["time_s"], time_s, limit)
    if power_w:
        print(f"{name}: the GPU is busy for {metrics.get('gpu_busy', math.nan):.0%} of the time")
        judge(f"{name}, power_w", metrics.get("power_w", math.nan), power_w, 0.02)
    if flops:
        judge(f"{name}, flops", metrics.get("flops", math.nan), flops, 0.01)
    print(f"{name}: {(beyond_s := point_s - metrics['startup_s']):.1f} s beyond its start-up")
    MISSED.extend([f"{name}, duration"] * (beyond_s > 15))
    return metrics["time_s"], time_s, limit


def against_long_run(name, command, flops=None):
    own_s, long_s, limits = zip(
        *(one_pair(name, command, flops) for _ in range(PAIRS)), strict=True
    )
    if PAIRS > 1:
        summarize(f"{name}, time_s", own_s, long_s, min(limits))
    return fmean(long_s)


def against_fed_step(fed_s):
    metrics, _ = measured(script("classifier.py", "0.1"))
    fed_s = fed_s or measured(script("classifier.py", "0"))[0]["time_s"]
    judge("starved, its fed step", metrics["time_s"] - metrics["data_wait_s"], fed_s, 0.1)


def against_hyperfine():
    for command in (["sleep", "0.2"], ["awk", "BEGIN { for (i = 0; i < 1e7; i++) s += i }"]):
        metrics, _ = measured(command)
        with tempfile.NamedTemporaryFile() as file:
            options = ["--shell=none", "--warmup=1", "--style=none", f"--export-json={file.name}"]
            subprocess.run(["hyperfine", *options, shlex.join(command)], check=True)
            [peer] = json.load(file)["results"]
        margin = 2 * peer["stddev"] / len(peer["times"]) ** 0.5 / peer["mean"]
        judge(command[0], metrics["time_s"], peer["mean"], max(0.01, margin + metrics["time_ci"]))


if __name__ == "__main__":
    times_s = {}
    if sys.argv[1] == "--":
        against_long_run("script", sys.argv[2:])
    for case in [] if sys.argv[1] == "--" else sys.argv[1:]:
        if case == "hyperfine":
            against_hyperfine()
        elif case == "starved":
            against_fed_step(times_s.get("classifier"))
        else:
            times_s[case] = against_long_run(case, script(*CASES[case][0]), CASES[case][1])
    sys.exit(bool(MISSED))
