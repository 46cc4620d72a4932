"""explain on a CPU."""

import gzip
import json
import time

import pytest
import torch

import gpuexp
from gpuexp.measuring.explaining.counters import add_counters
from gpuexp.traces.summary import summarize_files
from harness.in_process import config, measured, model

EXPLAIN, OWN = "explain=operators", "harness.own_models"


def own_step(name, *overrides, **options):
    return measured("workload=custom", f"workload.factory={OWN}.{name}", *overrides, **options)


def by_name(rows, column="operator"):
    return {row[column]: row for row in rows}


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("point")
    small = config(n_embd=64, n_layer=2, n_head=4, vocab_size=200)
    return model("hf:gpt2", "train", *small, "shape.tokens=32", EXPLAIN, folder=folder), folder


@pytest.mark.parametrize("table", ["operators", "operator_shapes"])
def test_operators_add_up_to_the_steps_time_and_flops(training, table):
    record, _ = training
    rows = record.tables[table]
    assert sum(row["time_s"] for row in rows) == pytest.approx(record.metrics["time_s"])
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    assert sum(row["flops"] or 0 for row in rows) == pytest.approx(record.metrics["flops"])


def test_an_operator_has_its_calls_shapes_and_work(training):
    rows = training[0].tables["operator_shapes"]
    [head] = [row for row in rows if row["shapes"] == "fp32 32×64, 64×200"]
    assert (head["operator"], head["kind"], head["calls"]) == ("aten::mm", "matmul", 1)
    assert head["flops"] == 2 * 32 * 64 * 200
    assert head["bytes"] == 4 * (32 * 64 + 64 * 200 + 32 * 200)
    assert by_name(training[0].tables["operators"])["aten::layer_norm"]["calls"] == 5


def test_groups_by_phase_and_by_module_hold_the_backward_pass(training):
    groups = by_name(training[0].tables["operator_groups"], "group")
    assert groups["backward"]["flops"] == 2 * groups["forward"]["flops"]
    assert groups["optimizer"]["time_s"] > 0
    assert groups["lm_head"]["flops"] == 3 * 2 * 32 * 64 * 200
    assert groups["transformer.h.*.mlp.c_fc"]["flops"] == 2 * 3 * 2 * 32 * 64 * 256


def test_the_trace_is_one_that_perfetto_and_gpuexp_open(training):
    record, folder = training
    path = folder / record.method["explain"]["trace"]
    assert json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    assert "aten::addmm" in by_name(summarize_files(path)["operators"])


def test_experts_without_tokens_add_no_work_and_hide_none(tmp_path):
    record = model(f"{OWN}.idle_experts", "forward", EXPLAIN, folder=tmp_path)
    work = 2 * 4 * 64 * 64, 4 * (64 * 64 + 2 * 4 * 64)
    assert (record.metrics["flops"], record.metrics["bytes"]) == work
    row = by_name(record.tables["operators"])["aten::mm"]
    assert (row["calls"], row["flops"], row["bytes"]) == (8, *work)
    traced = summarize_files(tmp_path / record.method["explain"]["trace"])["operators"]
    row = by_name(traced)["aten::mm"]
    assert (row["flops"], row["bytes"]) == tuple(amount * row["calls"] / 8 for amount in work)


def test_it_is_off_by_default_and_leaves_no_hook_behind():
    assert "explain" not in model(f"{OWN}.mlp", "forward").method
    assert "explain" not in model(f"{OWN}.mlp", "forward", "explain=none").method
    model(f"{OWN}.mlp", "forward", EXPLAIN)
    assert not torch.nn.modules.module._global_forward_hooks


@pytest.mark.parametrize(
    ("overrides", "operator"),
    [
        (["workload=gemm", "shape.size=96"], "aten::bmm"),
        (["workload=gemm", "shape.size=96", "policy.cache=cold"], "aten::bmm"),
        (["workload=matmul_chain"], None),
        (["workload=transformer"], None),
    ],
)
def test_built_in_workloads_are_explained(overrides, operator):
    record = measured(*overrides, EXPLAIN)
    rows = record.tables["operators"]
    assert sum(row["flops"] or 0 for row in rows) == pytest.approx(
        record.metrics["flops"], rel=0.01
    )
    if operator:  # nothing of the flush between two calls is a part of the step
        assert {row["kind"] for row in rows} <= {"matmul", "other", "idle"}


def test_the_roofline_takes_the_users_peaks():
    record = own_step("attention_by_hand", EXPLAIN, "peaks.fp32=1", "peaks.bandwidth_gb_s=1000")
    rows = by_name(record.tables["operators"])
    assert (rows["aten::bmm"]["bound"], rows["aten::softmax"]["bound"]) == ("compute", "memory")
    assert rows["aten::bmm"]["roofline_share"] == pytest.approx(rows["aten::bmm"]["tflops"])


@pytest.mark.parametrize(
    ("step", "code", "advice"),
    [
        ("chain", "unfused_chains", "torch.compile"),
        ("attention_by_hand", "slow_attention", "scaled_dot_product_attention"),
    ],
)
def test_a_loss_has_an_estimate_and_a_remedy(step, code, advice):
    record = own_step(step, EXPLAIN)
    [loss] = record.method["explain"]["losses"]
    assert loss["code"] == code
    assert 0 < loss["time_s"] < loss["spent_s"] <= record.metrics["time_s"] * 1.001
    assert advice in by_name(record.findings, "code")[code]["message"]


def test_a_pass_that_fails_costs_no_figure(monkeypatch):
    monkeypatch.setattr("gpuexp.monitors.trace.is_profiler_running", lambda: True)
    record = own_step("chain", EXPLAIN)
    assert record.metrics["time_s"] > 0
    assert "running already" in record.unavailable["operators.csv"]


def test_a_profiler_that_cannot_start_gives_its_own_error(monkeypatch):
    def refuse(*_):
        raise RuntimeError("CUPTI is held by another tool")

    monkeypatch.setattr("torch._C._autograd._prepare_profiler", refuse)
    assert "held by another tool" in own_step("chain", EXPLAIN).unavailable["operators.csv"]


def test_counters_on_a_cpu_are_absent_with_the_reason():
    record = own_step("chain", "explain=counters")
    add_counters(record, torch.device("cpu"), 60)
    assert "need a GPU" in record.unavailable["counters.csv"]
    assert record.tables["operators"]


def test_calls_on_lists_of_tensors_keep_their_own_bytes():
    record = own_step("two_joins", EXPLAIN)
    groups = by_name(record.tables["operators"])
    assert groups["aten::cat"]["bytes"] == 4 * 4 * 1000
    assert groups["aten::stack"]["bytes"] == 4 * 4 * 10


def test_a_product_under_autocast_has_the_dtype_that_it_ran_in():
    small = config(n_embd=32, n_layer=1, n_head=2, vocab_size=64)
    record = model("hf:gpt2", "train", *small, "shape.tokens=64", "dtype=bf16", EXPLAIN)
    assert by_name(record.tables["operators"])["aten::addmm"]["shapes"].startswith("bf16")
    assert record.method["dtype_ran"] == "bf16"  # though the math back end widens attention


def test_a_steps_own_table_keeps_its_rows_beside_those_of_explain():
    step = gpuexp.Step(torch.ones(9).exp, tables={"operators": [{"mine": 1}]})
    record = gpuexp.measure(step, "policy=fixed", EXPLAIN, device="cpu")
    assert record.tables["operators_of_step"] == [{"mine": 1}]
    assert "aten::exp" in by_name(record.tables["operators"])


def test_own_steps_slow_loader_is_named_with_its_line():
    class Slow(torch.utils.data.IterableDataset):
        def __iter__(self):
            while True:
                yield time.sleep(0.02) or torch.ones(8, 8)

    batches = iter(torch.utils.data.DataLoader(Slow(), batch_size=None))
    record = gpuexp.measure(
        lambda: next(batches).exp(), "policy=fixed", "policy.iterations=3", EXPLAIN
    )
    assert record.finding_codes[0] == "data_starved"
    line = Slow.__iter__.__code__.co_firstlineno + 2
    assert f"for its data, at test_explain.py:{line}." in record.findings[0]["message"]
