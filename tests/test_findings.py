"""Starts from a record taken on an H100, and changes what each rule looks at."""

from pathlib import Path

import pytest

from gpuexp.findings.rules import explain
from gpuexp.results.folder import read_record

RECORD = Path(__file__).parent / "data/format1/001_dtype=tf32/result.json"


def findings(changes):
    record = read_record(RECORD)
    for key, value in changes.items():
        section, *path, name = key.split(".")
        node = record[section]
        for part in path:
            node = node[part]
        node[name] = value
    return {finding["code"]: finding["message"] for finding in explain(record)}


def as_dtype(name, element_bytes):
    return {
        "config.dtype": {"name": name, "element_bytes": element_bytes},
        "method.dtype_ran": name,
    }


@pytest.mark.parametrize(
    ("changes", "code", "advice"),
    [
        ({"method.dtype_ran": "fp32"}, "precision_not_applied", "dtype=fp32"),
        (as_dtype("fp32", 4), "tf32_available", "dtype=tf32"),
        (
            {"metrics.device_time_s": 1e-5, "metrics.host_time_s": 3e-3},
            "launch_bound",
            "timer=graph",
        ),
        ({"metrics.bytes": 2**20, "metrics.bandwidth_gb_s": 5000}, "fits_in_l2", "cache=cold"),
        (as_dtype("int8", 1), "slow_layout", "workload.layout_b=col"),
        ({"config.workload.layout_a": "col"}, "slow_layout", "workload.layout_a=row"),
        (as_dtype("bf16", 2) | {"config.shape.k": 1001}, "slow_layout", "shape.k=1008"),
        ({"metrics.time_ci": 0.08}, "noisy", "policy.window_s"),
        ({"metrics.tflops": 540}, "above_peak", "workload.flops"),
        ({"metrics.bandwidth_gb_s": 3400}, "above_peak", "workload.bytes"),
        ({"config.inputs.value": 0}, "constant_inputs", "inputs=normal"),
        ({"method.uses_shape": False}, "shape_ignored", "parameter named shape"),
        ({"method.gpu_step.activities": 0}, "no_gpu_work", "placement.device=cpu"),
    ],
)
def test_each_cause_gives_its_finding_and_no_other(changes, code, advice):
    found = findings(changes)
    assert found.keys() - findings({}).keys() == {code}
    assert advice in found[code]


@pytest.mark.parametrize(
    "changes",
    [
        {"metrics.tflops": 520},  # above the datasheet, and below the peak at the maximum clock
        {"metrics.device_time_s": 1e-3},  # slowed by throttling, with the host far ahead
        {"metrics.bytes": 2**20, "config.policy.cache": "cold"},
        {"config.shape.m": 1001},  # no row has m elements
        as_dtype("fp32", 4) | {"environment.device.compute_capability": [7, 5]},
    ],
)
def test_look_alikes_give_no_finding(changes):
    assert findings(changes).keys() == findings({}).keys()
