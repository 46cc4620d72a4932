"""Starts from a record taken on an H100, and changes what each rule looks at."""

import pytest

from gpuexp.findings.rules import explain
from gpuexp.results.folder.sweep import read_record
from harness.all_rules import ALL_RULES
from harness.paths import DATA

RECORD = DATA / "format1/001_dtype=tf32/result.json"
BOUNDS = {"launch_bound", "compute_bound", "memory_bound", "latency_bound"}
ABSENT = object()
ATTENTION = {
    "name": "attention",
    "_base_": "workload/attention",
    "back_end": "flash",
}


def changed_record(changes):
    record = read_record(RECORD)
    for key, value in changes.items():
        section, *path, name = key.split(".")
        node = record[section]
        for part in path:
            node = node[part]
        if value is ABSENT:
            del node[name]
        else:
            node[name] = value
    return record


def findings(changes):
    return {finding["code"]: finding["message"] for finding in explain(changed_record(changes))}


def metrics(**values):
    return {f"metrics.{name}": value for name, value in values.items()}


def as_dtype(name, element_bytes):
    return {
        "config.dtype": {"name": name, "element_bytes": element_bytes},
        "method.dtype_ran": name,
    }


def polled(loaded_share, settled_s, timed_s):
    method = {
        "loaded_share": loaded_share,
        "settled_s": settled_s,
        "timed_s": timed_s,
        "averaging_s": 1,
    }
    return {"method.polled_power": method, "metrics.polled_power_w": 134}


def as_workload(name):
    return {"config.workload": {"name": name, "_base_": f"workload/{name}"}}


def route(kind, pinned=False):
    return {"method.route": {"kind": kind, "pinned": pinned}}


def placed(asked, **achieved):
    return {"method.placement": {"asked": asked, **achieved}}


def ranks(gpus):
    each = [
        {"rank": r, "time_s": 4e-3 / (1 + r), "uuid": f"GPU-{r % gpus}" if gpus else None}
        for r in (0, 1)
    ]
    return {"method.collective": {"gpus": gpus, "ranks": each}}


def a_straggler():
    changes = ranks(gpus=2)
    for rank, host, time_s in zip(
        changes["method.collective"]["ranks"], "ab", (1e-3, 9e-3), strict=True
    ):
        rank |= {"host": host, "compute_time_s": time_s}
    return changes


def a_model(info=None, **keys):
    usual = {"name": "model", "_base_": "workload/model", "source": "hf:gpt2", "weights": "random"}
    return {"config.workload": usual | keys, "method.model": info or {}}


def refereed(**info):
    usual = {"why_not_float64": None, "are_inputs_fixed": False, "reference_kernels": 1}
    method = {"tolerance": 2e-5, "is_tolerance_default": True}
    usual |= {"borrowed": [], "is_in_eval_mode": False, "changed_settings": []}
    usual |= {"host_work": None, "is_constant": False, "true_zeros": []}
    method["kernel"] = usual | {"reference_unfused_bytes": 0} | info
    return as_workload("kernel") | {f"method.{name}": value for name, value in method.items()}


def single_calls(lined_up_share):
    workload = {
        "name": "collective",
        "_base_": "workload/collective",
        "ranks": 2,
        "share_gpu": False,
        "mode": "single",
    }
    changes = ranks(gpus=2) | {"config.workload": workload}
    for rank in changes["method.collective"]["ranks"]:
        rank["lined_up_share"] = lined_up_share
    return changes


def loss(code, time_s=1e-3, **evidence):
    return {"code": code, "time_s": time_s, "spent_s": 2e-3, "count": 3, "names": [], **evidence}


def losing(*losses):
    return {"method.explain": {"losses": list(losses)}}


SPIKES = {
    "method.spikes": {
        "count": 8,
        "threshold_s": 0.01,
        "where": {"before": 0, "host": 8, "device": 0},
        "period_s": 0.05,
        "period_steps": 100,
        "causes": [{"name": "gc", "spikes": 6, "base_rate": 0.02, "time_share": 0.8}],
        "unexplained": 2,
    }
}
# The figures of a step with two products and a sleep of 2 ms between them, under burst.
HOST_WAIT = metrics(time_s=345e-6, device_time_s=345e-6, call_time_s=2.4e-3, host_time_s=2.3e-3)
V100 = {"environment.device.compute_capability": [7, 0], "environment.device.name": "Tesla V100"}
PROGRAM = as_workload("program") | {
    "method.program": {"step": "optimizer", "description": "A step ends here.", "gpus": ["GPU-0"]}
}
CAUSES = [
    (PROGRAM, "steps_found", "A step ends here."),
    (metrics(time_s=0.1, data_wait_s=0.06), "data_starved", "it would take about 40.0 ms"),
    (losing(loss("slow_logging", names=["a.py:3"])), "slow_logging", "prints or logs, at a.py:3"),
    (losing(loss("slow_host_code", names=["a.py:4"])), "slow_host_code", "other code, at a.py:4"),
    (losing(loss("launch_gaps")), "launch_gaps", "launches of 3 kernels. Try timer=graph"),
    (
        losing(loss("sync_in_step", names=["aten::item"])),
        "sync_in_step",
        "3 waits for the GPU (item)",
    ),
    (losing(loss("misaligned_size", size=50257)), "misaligned_size", "Pad it to 50304."),
    (
        losing(loss("misaligned_size", size=30)) | {"method.adjustable_sizes": {"workload.w": 30}},
        "misaligned_size",
        "Try workload.w=32.",
    ),
    (losing(loss("unfused_chains", names=["aten::mul"])), "unfused_chains", "torch.compile"),
    (losing(loss("slow_attention", names=["math"])), "slow_attention", "math back end"),
    (
        as_workload("model") | {"method.model": {}} | metrics(recompilations=2),
        "recompiled",
        "2 more graphs",
    ),
    (
        as_workload("model")
        | {"method.model": {"graph_break_reasons": ["Tensor.item"]}}
        | metrics(graph_breaks=1),
        "graph_breaks",
        "1 graph break (Tensor.item)",
    ),
    (a_model(one_rank=True, ranks=8) | metrics(sent_bytes=2**30), "one_rank_only", "1.00 GiB a"),
    (a_model({"why_text_only": "it takes video"}), "text_only", "tower: it takes video."),
    (a_model({"lacks_scan_kernels": True}), "no_scan_kernels", "mamba-ssm"),
    (a_model() | metrics(quantization_error=0.3), "error_of_random_weights", "pretrained"),
    (a_straggler(), "straggler", "rank 1 on b takes 9.00 ms"),
    (refereed(borrowed=["sm90_gemm"]), "reference_kernels_only", "own kernels (sm90_gemm)"),
    (
        refereed()
        | metrics(spill_bytes=8)
        | {"method.tables": {"cuda_kernels": [{"kernel": "k", "spill_bytes": 8, "registers": 32}]}},
        "register_spills",
        "k spills 8 bytes",
    ),
    (refereed(is_constant=True), "weak_check", "same result for every input"),
    (refereed(true_zeros=["the output"]), "weak_check", "true value of the output is zero"),
    (refereed(host_work="waits for the GPU"), "charged_for_host", "candidate waits for the GPU"),
    (refereed(are_inputs_fixed=True), "weak_check", "same inputs for every seed"),
    (refereed() | {"method.tolerance": 0.3}, "weak_check", "widens the tolerance to 0.3"),
    (refereed(is_in_eval_mode=True), "dropout_off", "eval mode"),
    (refereed(changed_settings=["autocast"]), "settings_reset", "changed autocast"),
    (
        refereed(reference_unfused_bytes=2**31)
        | metrics(speedup=2, speedup_low=1.9, bytes=2**29)
        | {"method.has_products": False},
        "weak_baseline",
        "move 4.0 times the bytes of a fused kernel",
    ),
    (metrics(call_time_s=4.2e-3, host_time_s=2e-3), "host_time_hidden", "waits 4.20 ms"),
    ({"method.non_finite": "the step's result holds NaN"}, "non_finite", "result holds NaN"),
    ({"method.are_products_constant": True}, "constant_inputs", "torch.randn"),
    ({"method.waited_for": ["Arc B580"]}, "other_accelerator", "Arc B580"),
    (
        {"method.code_before": {"mine": "aa"}, "environment.code": {"mine": "bb"}},
        "code_changed",
        "mine from aa to bb",
    ),
    (metrics(power_w=443, sampled_power_w=443), "clock_held_down", "drew only 443 of 700 W"),
    (metrics(throttled_by_setting=1), "clock_held_down", "a clock setting"),
    (as_dtype("bf16", 2) | V100, "precision_not_applied", "no bf16 arithmetic"),
    (
        {"method.process": {"shared": True, "points_before": 1}, "metrics.time_s": 200e-6}
        | {"config.share_process": True},
        "shared_process",
        "share_process=false",
    ),
    ({"method.dtype_ran": "fp32"}, "precision_not_applied", "dtype=fp32"),
    ({"method.precision.cudnn_benchmark": True}, "precision_not_applied", "cudnn_benchmark=true"),
    (as_dtype("fp32", 4), "tf32_available", "dtype=tf32"),
    (metrics(device_time_s=1e-5, host_time_s=3e-3), "launch_bound", "timer=graph"),
    (metrics(bytes=2**20, bandwidth_gb_s=5000), "fits_in_l2", "cache=cold"),
    (as_dtype("int8", 1), "slow_layout", "workload.layout_b=col"),
    ({"config.workload.layout_a": "col"}, "slow_layout", "workload.layout_a=row"),
    (as_dtype("bf16", 2) | {"config.shape.k": 1001}, "slow_layout", "shape.k=1008"),
    (metrics(time_ci=0.08), "noisy", "policy.window_s"),
    (metrics(time_ci=0.9, samples=2), "noisy", "Only 2 were taken"),
    (metrics(tflops=540), "above_peak", "the step's flops"),
    (metrics(bandwidth_gb_s=3400, bytes=2**33), "above_peak", "the step's bytes"),
    ({"config.inputs": {"name": "zeros", "value": 0}}, "constant_inputs", "inputs=normal"),
    ({"method.shape_keys": []}, "shape_ignored", "parameter named shape"),
    ({"method.gpu_step.activities": 0}, "no_gpu_work", "placement.device=cpu"),
    (
        {"method.streams_unchecked": True, "unavailable.device_time_s": "No CUPTI."},
        "streams_unchecked",
        "timer=wall",
    ),
    (metrics(throttled_thermal=0.3), "thermal_throttled", "30% of the timed window"),
    (metrics(sm_count=128, active_sms=135), "sms_not_applied", "135.0 were active"),
    ({"config.placement.sms": 125, "metrics.sm_count": 128}, "sms_rounded", "placement.sms=128"),
    (metrics(other_processes=2), "gpu_shared", "2 other processes"),
    (metrics(sm_active=1 / 132), "busy_but_empty", "1.0 of 132 SMs"),
    (metrics(dram_active=0.95), "memory_bound", "dram_active is 95%"),
    (metrics(mfu=0.1, tensor_active=0.1), "latency_bound", "shape.size"),
    (metrics(sampled_power_w=600), "power_sensors_disagree", "600 W"),
    (
        {"method.energy": {"source": "samples", "why": "NVML: Not Supported."}},
        "energy_from_samples",
        "Not Supported",
    ),
    (polled(0.13, settled_s=2, timed_s=2), "power_protocol_biased", "only 13%"),
    (polled(1, settled_s=0, timed_s=2), "power_protocol_biased", "steady draw was 698 W"),
    (route("host_to_host"), "host_to_host", "from host to host"),
    (route("host_link"), "pageable_copy", "pin_memory"),
    (
        route("host_link") | {"config.workload.pinned": False},
        "pageable_copy",
        "workload.pinned=true",
    ),
    (placed({"cpus": "3"}, cpus="0-15"), "placement_not_applied", "free to run on 0-15"),
    (
        placed({"memory_node": 1}, buffer_nodes={"0": 0.25, "1": 0.75}),
        "placement_not_applied",
        "25% of the step's buffers are on node 0",
    ),
    (placed({}, node_nearest_gpu=0, buffer_nodes={"1": 1}), "far_from_gpu", "numa=local"),
    (ranks(gpus=1), "no_interconnect", "shared 1 GPU"),
    (ranks(gpus=0), "no_interconnect", "Gloo"),
    (ranks(gpus=2) | metrics(rank_skew_s=2e-3), "ranks_skewed", "4.00 ms on rank 0"),
    (single_calls(None), "ranks_not_lined_up", "share no clock"),
    (single_calls(0.5), "ranks_not_lined_up", "50% of the calls"),
    (SPIKES, "latency_spikes", "75% coincided with Python's garbage collection (2.0% of the other"),
    (SPIKES, "latency_spikes", "every 50.0 ms, or about 100 steps"),
    (SPIKES, "latency_spikes", "25% are unexplained"),
    (
        metrics(missed_deadlines=50, scheduled_p99_s=0.1) | {"config.policy.period_us": 1000},
        "missed_deadlines",
        "cannot keep up",
    ),
]


def test_recorded_product_is_capped_and_bound_by_arithmetic():
    found = findings({})
    assert list(found) == ["power_capped", "compute_bound"]
    assert "700 W" in found["power_capped"]
    assert "1423 of 1980 MHz" in found["power_capped"]
    assert "policy=burst" in found["power_capped"]


@pytest.mark.parametrize(("changes", "code", "advice"), CAUSES)
def test_each_cause_gives_its_finding_and_no_other(changes, code, advice):
    found = findings(changes)
    assert found.keys() - findings({}).keys() == {code}
    assert advice in found[code]


def test_losses_lead_by_their_size_and_stand_for_launch_bound():
    changes = losing(loss("unfused_chains", 2e-3), loss("launch_gaps"))
    assert list(findings(changes))[:2] == ["unfused_chains", "launch_gaps"]
    assert "launch_bound" not in findings(changes | HOST_WAIT)


def test_program_whose_gpu_idles_is_cpu_bound():
    found = findings(PROGRAM | metrics(gpu_busy=0.4))
    assert found.keys() & BOUNDS == {"launch_bound"}
    assert "idle for 60% of it. Try explain=operators" in found["launch_bound"]


@pytest.mark.parametrize(
    ("data_wait_s", "gpu_busy", "codes"),
    [
        (0.0013, 0.21, ["data_starved", "launch_bound"]),  # peft's OLoRA example on an H100
        (0.027, 0.21, ["data_starved"]),
        (0.0013, 0.8, ["data_starved"]),
    ],
)
def test_wait_for_a_loader_explains_only_its_own_idle_time(data_wait_s, gpu_busy, codes):
    found = findings(PROGRAM | metrics(time_s=0.0363, data_wait_s=data_wait_s, gpu_busy=gpu_busy))
    assert [code for code in found if code in ("data_starved", "launch_bound")] == codes


def test_wait_on_the_host_is_not_blamed_on_launches():
    found = findings(HOST_WAIT)
    assert "waits 2.40 ms for each step, 7.0 times" in found["host_time_hidden"]
    assert "a sleep" in found["launch_bound"]
    assert "policy=burst" not in found["launch_bound"]


def test_cap_that_the_draw_was_far_below_is_not_blamed_on_the_limit():
    assert "power_capped" not in findings(metrics(power_w=443, sampled_power_w=443))


@pytest.mark.parametrize(
    ("capability", "name", "advised"),
    [
        ([6, 0], "Tesla P100", set()),
        ([7, 0], "Tesla V100", {"fp16"}),
        ([7, 5], "GeForce GTX 1660", set()),
        ([8, 0], "A100", {"tf32", "bf16", "fp16"}),
        ([9, 0], "H100", {"tf32", "bf16", "fp16", "fp8"}),
    ],
)
def test_only_dtypes_that_the_card_has_are_advised(capability, name, advised):
    card = {"environment.device.compute_capability": capability, "environment.device.name": name}
    advice = " ".join(findings(as_dtype("fp32", 4) | card).values())
    assert {dtype for dtype in ("tf32", "bf16", "fp16", "fp8") if dtype in advice} == advised


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"config.workload": ATTENTION}, "try dtype=bf16,fp16."),
        ({"config.workload": ATTENTION} | as_dtype("fp16", 2), "or kernels written for fp8."),
        ({"method.has_products": False}, "A narrower dtype= may be faster."),
    ],
)
def test_only_dtypes_that_would_serve_the_workload_are_advised(changes, advice):
    assert findings(changes)["compute_bound"].endswith(advice)


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"method.gpu_step": {"activities": 500}}, "Try a larger"),
        ({"method.gpu_step": {"activities": 5}}, "Try explain=operators"),
        ({"method.gpu_step": {"activities": 1}, "config.workload": ATTENTION}, "back_end"),
    ],
)
def test_long_kernels_are_not_called_too_small(changes, advice):
    found = findings(metrics(mfu=0.1, tensor_active=0.1) | changes)["latency_bound"]
    assert advice in found
    assert ("too small" in found) == ("larger" in advice)


@pytest.mark.parametrize(("mfu", "code"), [(0.53, "compute_bound"), (0.08, "latency_bound")])
def test_least_bytes_do_not_pass_for_the_traffic_of_many_operators(mfu, code):
    unmeasured = metrics(mfu=mfu, tensor_active=0, dram_active=ABSENT, bandwidth_gb_s=19, bytes=3e9)
    assert "peak bandwidth is 1%" in findings(unmeasured | {"method.unfused_bytes": 3e9})[code]
    message = findings(unmeasured | {"method.unfused_bytes": 96e9})[code]
    assert "bandwidth" not in message
    assert "nor memory" not in message


def test_unaligned_product_is_not_told_to_grow():
    found = findings(metrics(mfu=0.28, tensor_active=0.28) | {"config.shape.k": 10922})
    assert {"slow_layout", "latency_bound"} & found.keys() == {"slow_layout"}


def test_ranks_that_share_a_gpu_are_no_strangers():
    assert "gpu_shared" not in findings(ranks(gpus=1) | metrics(other_processes=1))
    assert "1 other process" in findings(ranks(gpus=1) | metrics(other_processes=2))["gpu_shared"]
    assert "gpu_shared" in findings(ranks(gpus=2) | metrics(other_processes=1))


def test_every_rule_has_a_case():
    assert {code for _, code, _ in CAUSES} | set(findings({})) == {r.__name__ for r in ALL_RULES}


@pytest.mark.parametrize(
    "changes",
    [
        metrics(tflops=520),  # above the datasheet, and below the peak at the maximum clock
        metrics(device_time_s=1e-3),  # slowed by throttling, with the host far ahead
        # One launch of a Triton kernel, and the wait for it.
        metrics(time_s=141e-6, device_time_s=141e-6, call_time_s=196e-6, host_time_s=52e-6),
        {"metrics.bytes": 2**20, "config.policy.cache": "cold"},
        {"config.shape.m": 1001},  # no row has m elements
        as_dtype("fp32", 4) | {"environment.device.compute_capability": [7, 5]},
        metrics(gpu_busy=0.09, sm_active=0.001),  # idle, and not only empty
        metrics(sm_active=ABSENT),
        # Full, for the 8 SMs that it was granted.
        metrics(sm_count=8, sm_active=0.06, active_sms=7.9, mfu=0.055, tensor_active=0.055),
        polled(1, settled_s=2, timed_s=2),
        # A copy over a link needs no SM, and no cache holds it.
        route("host_link", pinned=True) | metrics(sm_active=0, bytes=4096),
        placed({"cpus": "0-3", "memory_node": 0}, cpus="1", buffer_nodes={"0": 1}),
        placed({}, node_nearest_gpu=None, buffer_nodes={"1": 1}),
        ranks(gpus=2) | metrics(rank_skew_s=1e-4),
        single_calls(0.95),
    ],
)
def test_look_alikes_give_no_finding(changes):
    assert findings(changes).keys() == findings({}).keys()


@pytest.mark.parametrize(
    "changes",
    [metrics(sm_clock_mhz=1975), metrics(throttled_power=0.05), metrics(throttled_power=ABSENT)],
)
def test_limit_that_cost_nothing_or_was_not_seen_is_no_cap(changes):
    assert "power_capped" not in findings(changes)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (metrics(mfu=0.5, tensor_active=0.5, dram_active=0.9), {"memory_bound"}),
        (metrics(mfu=0.77, tensor_active=0), {"compute_bound"}),  # off the tensor cores
        (metrics(mfu=0.4, tensor_active=0.4), set()),
        (metrics(mfu=0.3, tensor_active=0.44, dram_active=0.45), set()),  # LoRA mixes both kinds
        (metrics(mfu=ABSENT, tensor_active=0), set()),  # an unknown card's fp32 would look idle
        (
            metrics(mfu=0.07, tensor_active=0.08, dram_active=0.03, loaded_share=0.1),
            {"compute_bound"},
        ),
        (
            metrics(mfu=0.01, tensor_active=ABSENT, dram_active=ABSENT, bandwidth_gb_s=3000),
            {"memory_bound"},
        ),
        (
            metrics(mfu=0.01, tensor_active=0.01, device_time_s=1e-5, host_time_s=3e-3),
            {"launch_bound"},
        ),
    ],
)
def test_bottleneck(changes, expected):
    assert findings(changes).keys() & BOUNDS == expected


def test_data_that_is_partly_in_l2_may_move_faster_than_memory():
    rate = metrics(bandwidth_gb_s=3476, bytes=101e6)
    assert "above_peak" not in findings(rate)
    assert "above_peak" in findings(rate | {"config.policy.cache": "cold"})
