"""No finding advises what the point has already."""

import copy
import re
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_findings import CAUSES, HOST_WAIT, SPIKES, changed_record, metrics

import gpuexp
from gpuexp.findings.card import power_capped
from gpuexp.findings.rules import explain
from gpuexp.planning.building import build_plan
from gpuexp.results.record import flat_keys
from harness.all_rules import ALL_RULES

POLICIES = ("sustained", "burst", "search", "fixed", "paced")
WORKLOADS = ("gemm", "copy", "round_trip", "collective")
# Each key with the values that some finding advises, and another.
SETTINGS = {
    "policy.cache": ("hot", "cold"),
    "policy.disable_gc": (False, True),
    "policy.wait": ("spin", "sleep"),
    "workload.graph": (False, True),
    "workload.pinned": (False, True),
    "workload.share_gpu": (False, True),
    "workload.layout_a": ("row", "col"),
    "workload.layout_b": ("row", "col"),
    "placement.numa": (None, "local"),
    "placement.memory_numa": (None, "local"),
    "placement.cpus": (None, "last"),
    "monitor.name": ("auto", "energy", "none"),
    "dtype.name": ("fp32", "tf32", "bf16", "fp16", "fp8", "int8"),
}
SPIKE_CAUSES = [
    {"method.spikes": SPIKES["method.spikes"] | {"causes": [cause | {"name": name}]}}
    for cause in SPIKES["method.spikes"]["causes"]
    for name in ("cpu_change", "disturbance")
]
SITUATIONS = [{}, HOST_WAIT, *SPIKE_CAUSES, *(changes for changes, *_ in CAUSES)]
SITUATIONS += [
    {"metrics.power_w": None},
    metrics(call_time_s=9e-5, host_time_s=9e-5, device_time_s=5e-6),
]
# These name a setting as their evidence, before any advice.
EVIDENCE = re.compile(r"^(With|The workload takes|The step set)[^.]*(\.\d[^.]*)*\.")


@cache
def option(group, name):
    return build_plan([f"{group}={name}"]).points[0].config[group]


def record_in(situation, policy, workload, timer, values):
    options = {
        "config.policy": option("policy", policy),
        "config.workload": option("workload", workload),
    }
    record = changed_record(copy.deepcopy(options | {"method.timer": timer} | situation))
    record.metrics = {name: value for name, value in record.metrics.items() if value is not None}
    for key, value in values.items():
        group, name = key.split(".")
        if name in record.config[group] and f"config.{key}" not in situation:
            record.config[group][name] = value
    return record


@settings(max_examples=40)
@given(
    st.sampled_from(POLICIES),
    st.sampled_from(WORKLOADS),
    st.sampled_from(["event", "cupti", "graph", "wall"]),
    st.fixed_dictionaries({key: st.sampled_from(values) for key, values in SETTINGS.items()}),
)
def test_no_finding_advises_a_setting_that_the_point_has(policy, workload, timer, values):
    for situation in SITUATIONS:
        if workload != "gemm" and "config.workload.layout_a" in situation:
            continue
        record = record_in(situation, policy, workload, timer, values)
        has = {key: str(value).lower() for key, value in flat_keys(record.config).items()}
        has["timer"] = timer
        for finding in explain(record):
            advice = EVIDENCE.sub("", finding["message"])
            for key, named in re.findall(r"([a-z_.]+)=([\w,]+)", advice):
                assert has.get(key) not in named.split(","), finding
            for key in re.findall(r"(?:longer|another|more) (policy\.\w+)", advice):
                assert key in has, finding
            assert policy != "search" or finding["code"] == "noisy" or "=burst" not in advice, (
                finding
            )


def test_every_rule_reads_the_config_that_measure_gives_its_record():
    config = gpuexp.measure(lambda: None, policy="fixed", device="cpu").config
    for changes, code, _ in CAUSES:
        if not any(key.startswith(("config.", "method.collective")) for key in changes):
            codes = [
                one["code"] for one in explain(replace(changed_record(changes), config=config))
            ]
            assert code in codes or code in (
                "precision_not_applied",
                "shape_ignored",
                "shared_process",
            )


def test_largest_point_of_a_sweep_is_not_told_to_grow():
    points = build_plan(["dtype=fp32,bf16", "shape.size=64,256,128", "shape.batch=1,2"]).points
    largest = [point.label for point in points if point.is_largest]
    assert largest == [f"dtype={d} shape.size=256 shape.batch=2" for d in ("fp32", "bf16")]
    assert not any(point.is_largest for point in build_plan(["dtype=fp32,bf16"]).points)

    def advises_more(situation):
        return any("larger" in finding["message"] for finding in explain(changed_record(situation)))

    advised = [
        situation for situation in SITUATIONS[:-2] + SITUATIONS[-1:] if advises_more(situation)
    ]
    assert len(advised) >= 4
    for reason in ({"method.is_largest": True}, metrics(peak_memory_bytes=60 * 2**30)):
        assert not any(advises_more(situation | reason) for situation in advised)


def test_advice_asks_for_no_run_that_the_sweep_has_made():
    [fp32, _] = build_plan(["dtype=fp32,tf32"]).points
    causes = next(changes for changes, code, _ in CAUSES if code == "tf32_available")
    for also_swept, advice in ([], "Try dtype=tf32."), (fp32.also_swept, "sweep's dtype=tf32."):
        found = explain(changed_record(causes | {"method.also_swept": also_swept}))
        assert any(one["message"].endswith(advice) for one in found)


def test_training_at_the_power_limit_is_not_told_to_run_in_bursts():
    [point] = build_plan(["workload=transformer", "workload.mode=train"]).points
    message = power_capped(changed_record({"config.workload": point.config["workload"]}))
    assert ("Real training" in message, "burst" in message) == (True, False)


@pytest.mark.parametrize("code", ["launch_bound", "launch_gaps"])
def test_kernel_is_not_advised_a_timer_that_it_refuses(code):
    causes = next(changes for changes, found, _ in CAUSES if found == code)
    of_kernel = {"config.workload": {"_base_": "workload/kernel"}, "method.kernel": {}}
    [rule] = [rule for rule in ALL_RULES if rule.__name__ == code]
    message = rule(changed_record(causes | of_kernel))
    assert ("timer=graph" in message, "call_speedup" in message) == (False, True)
