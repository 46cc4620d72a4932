"""A program that uses the documented Python interface, and prints what it saw as JSON."""

import json
import sys
from pathlib import Path

import torch

import gpuexp
from gpuexp import ConfigError, Step, TimerRefusedError, UnsupportedError, WrongResultError

a = torch.ones(8, 8, dtype=torch.float64)
calls = {"step": 0, "prepare": 0}


def step():
    calls["step"] += 1
    return a @ a


def prepare():
    calls["prepare"] += 1


def raised(function, *arguments, **options):
    """The documented kinds of error that the call's exception belongs to."""
    kinds = (ConfigError, UnsupportedError, TimerRefusedError, WrongResultError)
    try:
        function(*arguments, **options)
    except (ValueError, RuntimeError, ZeroDivisionError) as error:
        return [kind.__name__ for kind in (*kinds, ZeroDivisionError) if isinstance(error, kind)]
    return None


def wrong():
    raise WrongResultError("The check failed.")


full = gpuexp.measure(
    step,
    "policy.iterations=5",
    ["policy.warmup=1", "monitor=none", "peaks.fp64=2"],
    flops=1000,
    bytes=2000,
    prepare=prepare,
    dtype=torch.float64,
    device=torch.device("cpu"),
    policy="fixed",
    timer="clock",
    config_dir=Path("lab_conf"),
)
seen = {
    "version": gpuexp.__version__,
    "calls": dict(calls),
    "by_key": {key: full[key] for key in full.keys()},  # noqa: SIM118
    "by_attribute": {key: getattr(full, key) for key in dict(full)},
    "as_dict": full.to_dict(),
    "contains": ["metrics" in full, "nonsense" in full],
    "finding_codes": full.finding_codes,
}

brief = {"policy": "brief", "device": "cpu", "config_dir": "lab_conf"}
inexact = Step(step, flops=3, bytes=4, check=lambda: 0.025, tolerance=0.1)
checked = gpuexp.measure(inexact, dtype="fp64", **brief)
seen["checked"] = checked.metrics
seen["refused"] = gpuexp.measure(step, "policy.sync=end", timer="clock", **brief).to_dict()
seen["errors"] = {
    "no_callable": raised(gpuexp.measure, a),
    "unknown_key": raised(gpuexp.measure, step, "policy.nonsense=1"),
    "own_exception": raised(gpuexp.measure, lambda: 1 / 0, **brief),
    "wrong_result": raised(gpuexp.measure, Step(step, check=wrong), **brief),
    "no_sweep": raised(gpuexp.load, "nowhere"),
}

frame = gpuexp.run(sys.argv[1:], config_dir="lab_conf")
seen["path"] = frame.attrs["path"]
seen["rows"] = json.loads(frame.to_json(orient="records", double_precision=15))
seen["loads_the_same"] = frame.equals(gpuexp.load(frame.attrs["path"]))
print(json.dumps(seen))
