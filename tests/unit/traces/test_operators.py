"""Operators in traces: whose a kernel is, what it computes, and what is lost."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gpuexp.findings.losses import losses_in
from gpuexp.measuring.explaining.operator_pass import OperatorPass
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.traces.events import Intervals
from gpuexp.traces.files import read_trace
from gpuexp.traces.host import NO_NUMBER, OPERATOR, Description, HostSpans
from gpuexp.traces.operators.call_times import with_overlaps_shared
from gpuexp.traces.operators.formulas import pairs_up_to, work_by_formula
from gpuexp.traces.operators.kinds import short_kernel_name
from gpuexp.traces.operators.loss_messages import loss_message
from gpuexp.traces.operators.losses import losses_of
from gpuexp.traces.operators.operands import shapes_text
from gpuexp.traces.operators.profile import Peaks, group_rows, operator_rows
from gpuexp.traces.operators.steps import STEP_LABEL, UNCAPTURED_LABEL, traced_steps
from gpuexp.traces.summary import summarize_files
from harness.made_traces import event, kernel, shapes, write_pytorch
from harness.observed import observed
from harness.paths import DATA

H100 = Peaks({"bf16": 989, "fp16": 989}, 3350)
BF16 = "c10::BFloat16"


def launched(number, at_us, name, start_us, duration_us, call="cudaLaunchKernel"):
    launch = event("cuda_runtime", call, at_us, 1, correlation=number)
    return [launch, kernel(name, start_us, duration_us, correlation=number)]


def product(at_us, m, k, n, **args):
    return event("cpu_op", "aten::mm", at_us, 5, **shapes(([m, k], BF16), ([k, n], BF16)), **args)


def steps_of(tmp_path, events, in_a_row=True):
    trace = read_trace(write_pytorch(tmp_path / "t.json", events))
    return traced_steps(trace, {}, True, in_a_row)


def test_a_kernel_belongs_to_the_product_or_else_the_outermost_operator(tmp_path):
    events = [
        event("cpu_op", "aten::linear", 100, 50),
        event("cpu_op", "aten::to", 101, 10),
        event("cpu_op", "aten::copy_", 102, 8),
        *launched(1, 103, "elementwise_kernel", 200, 7),
        product(120, 8, 16, 32),
        *launched(2, 121, "nvjet", 210, 30),
        *launched(3, 122, "splitKreduce_kernel", 240, 3),
        *launched(4, 160, "void mine<float>(float*)", 250, 10),
    ]
    rows = summarize_files(write_pytorch(tmp_path / "t.json", events))["operators"]
    assert [(row["operator"], row["calls"], row["flops"]) for row in rows] == [
        ("aten::mm", 1, 2 * 8 * 16 * 32),
        ("mine", 1, None),
        ("aten::to", 1, None),
    ]
    assert [row["time_s"] for row in rows] == pytest.approx([33e-6, 10e-6, 7e-6])
    assert rows[0]["share"] == pytest.approx(0.66)


def test_a_recorded_training_trace_has_all_its_gpu_time_in_operators():
    summary = summarize_files(DATA / "h100_ddp")
    copies_s = sum(account["time_s"] for account in summary["copies"].values())
    on_gpu_s = summary["kernels"]["time_s"] + summary["memsets"]["time_s"] + copies_s
    assert sum(row["time_s"] for row in summary["operators"]) == pytest.approx(on_gpu_s)
    [addmm] = [row for row in summary["operators"] if row["operator"] == "aten::addmm"]
    assert addmm["flops"] == 2 * 3 * 2 * 8 * (300 * 500 + 500 * 7)  # ranks, steps


def attend(is_causal, queries=24):
    q, k, v = (torch.randn(2, 4, n, 8, requires_grad=True) for n in (queries, 24, 24))
    return lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal).sum()


def multiply(function, shape, dtype):
    a, b = (torch.randn(shape, dtype=dtype, requires_grad=True) for _ in range(2))
    return lambda: function(a, b).abs().sum()


def convolve(layer, *sizes):
    x = torch.randn(sizes, requires_grad=True)
    return lambda: layer(x).sum()


@pytest.mark.parametrize(
    "forward",
    [
        attend(True),
        attend(False),
        attend(True, queries=7),
        multiply(torch.dot, (9,), torch.float32),
        multiply(torch.mm, (6, 6), torch.complex64),
        convolve(torch.nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), 2, 4, 11, 9),
        convolve(torch.nn.Conv1d(4, 6, 3, dilation=2), 2, 4, 11),
        convolve(torch.nn.ConvTranspose2d(4, 6, 3, stride=2), 2, 4, 5, 5),
        convolve(torch.nn.Linear(5, 7), 2, 3, 5),
    ],
)
def test_formulas_from_a_trace_agree_with_the_counter(forward, tmp_path):
    with torch.profiler.profile(record_shapes=True) as profiler:
        forward().backward()
    profiler.export_chrome_trace(str(tmp_path / "t.json"))
    rows = summarize_files(tmp_path / "t.json")["operators"]
    counted = observed(lambda: forward().backward(), torch.device("cpu"))
    assert sum(row["flops"] or 0 for row in rows) == counted.flops


@given(st.integers(0, 9), st.integers(0, 9), st.integers(-12, 12))
def test_visible_pairs_agree_with_counting_them(queries, keys, shift):
    pairs = sum(j <= i + shift for i in range(queries) for j in range(keys))
    assert pairs_up_to(queries, keys, shift) == pairs


def launch_bound_step(start_us, first):
    """Two kernels of 10 µs, whose launches are 50 µs apart under the profiler."""
    events = [event("user_annotation", STEP_LABEL, start_us, 99)]
    for number, at_us in enumerate([start_us + 1, start_us + 51], first):
        events += [product(at_us, 8, 8, 8), *launched(number, at_us + 1, "nvjet", at_us + 3, 10)]
    return events


@pytest.mark.parametrize(("time_us", "idle_us"), [(70, 50), (500, 80), (15, 0)])
def test_idle_time_is_the_traced_gaps_as_far_as_the_timed_step_has_room(tmp_path, time_us, idle_us):
    lead = launch_bound_step(900, 10)[1:]
    steps = steps_of(tmp_path, [*lead, *launch_bound_step(1000, 1), *launch_bound_step(1100, 3)])
    profile = steps.profile(time_us / 1e6, H100)
    assert profile.idle_s == pytest.approx(idle_us / 1e6)
    assert profile.time_s(profile.calls) == pytest.approx(20e-6)  # kernels are never scaled
    found = [(loss["code"], loss["count"]) for loss in losses_of(profile, steps.waits)]
    assert found == ([("launch_gaps", 2)] if idle_us else [])


@pytest.mark.parametrize(
    ("gpu_busy", "idle_us", "lost_us"),
    [(1.0, 4, []), (0.99, 4.7, []), (0.5, 39, [35]), (0.2, 50, [50])],
)
def test_kernels_that_ran_faster_under_the_profiler_leave_no_launch_gaps(
    tmp_path, gpu_busy, idle_us, lost_us
):
    lead = launch_bound_step(900, 10)[1:]
    steps = steps_of(tmp_path, [*lead, *launch_bound_step(1000, 1), *launch_bound_step(1100, 3)])
    profile = steps.profile(70e-6, H100, gpu_busy)
    assert profile.idle_s == pytest.approx(idle_us / 1e6)
    losses = losses_of(profile, steps.waits)
    assert [loss["time_s"] * 1e6 for loss in losses] == pytest.approx(lost_us)


@pytest.mark.parametrize("names", [[], ["aten::is_nonzero in transformer"]])
def test_launch_gaps_name_a_wait_that_the_profiler_may_have_hidden(names):
    loss = {"code": "launch_gaps", "time_s": 4e-3, "spent_s": 4e-3, "count": 1187, "names": names}
    assert ("(is_nonzero in transformer)" in loss_message(loss, 0.0465)) == bool(names)


def test_a_wait_within_the_step_takes_the_blame_for_the_idle_time(tmp_path):
    events = [
        event("user_annotation", STEP_LABEL, 1000, 300),
        product(1001, 8, 8, 8),
        *launched(1, 1002, "nvjet", 1005, 200),
        event("cpu_op", "aten::item", 1010, 200),
        event("cuda_runtime", "cudaStreamSynchronize", 1011, 196, correlation=2),
        product(1250, 8, 8, 8),
        *launched(3, 1251, "nvjet", 1255, 40),
        event("cuda_runtime", "cudaDeviceSynchronize", 1310, 20, correlation=4),
    ]
    steps = steps_of(tmp_path, events)
    [loss] = losses_of(steps.profile(280e-6, H100), steps.waits)
    assert (loss["code"], loss["count"], loss["names"]) == ("sync_in_step", 1, ["aten::item"])
    assert loss["time_s"] == pytest.approx(40e-6)


@pytest.mark.parametrize(
    ("m", "k", "n", "strides", "size"),
    [
        (8192, 768, 50257, [[768, 1], [1, 768]], 50257),
        (8192, 50257, 768, [[50257, 1], [768, 1]], 50257),
        (50257, 8192, 768, [[1, 50257], [768, 1]], 50257),
        (50257, 8192, 768, [[8192, 1], [768, 1]], None),
        (8192, 768, 50264, [[768, 1], [1, 768]], None),
    ],
)
def test_only_the_length_of_a_row_must_be_aligned(tmp_path, m, k, n, strides, size):
    events = [
        event("user_annotation", STEP_LABEL, 1000, 10),
        product(1001, m, k, n, **{"Input Strides": strides}),
        *launched(1, 1002, "cutlass", 1005, 6000),
    ]
    steps = steps_of(tmp_path, events)
    losses = losses_of(steps.profile(6e-3, H100), steps.waits)
    assert [loss["size"] for loss in losses] == ([size] if size else [])
    if size:
        assert losses[0]["time_s"] == pytest.approx(6e-3 - 2 * m * k * n / (0.6 * 989e12))


def test_a_graphs_kernels_take_the_operators_of_an_eager_call(tmp_path):
    events = [
        event("user_annotation", STEP_LABEL, 1000, 10),
        *launched(1, 1002, "nvjet", 1005, 20, call="cudaGraphLaunch"),
        kernel("nvjet", 1025, 40, correlation=1),
        kernel("only_in_the_graph", 1065, 1, correlation=1),
        event("user_annotation", UNCAPTURED_LABEL, 2000, 100),
        product(2001, 8, 8, 8),
        *launched(2, 2002, "nvjet", 2005, 99),
        product(2011, 8, 8, 16),
        *launched(3, 2012, "nvjet", 2105, 99),
    ]
    rows = operator_rows(steps_of(tmp_path, events).profile(61e-6, H100), by_shapes=True)
    assert [(row["operator"], row["flops"], round(row["time_s"] * 1e6)) for row in rows] == [
        ("aten::mm", 2048, 40),
        ("aten::mm", 1024, 20),
        ("only_in_the_graph", None, 1),
    ]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void at::k<4, at::AUnaryFunctor<float, MulFunctor<float>>>(int)", "k<MulFunctor>"),
        ("void cutlass::Kernel2<a_gemm>(a_gemm::Params)", "Kernel2<a_gemm>"),
        ("triton_poi_fused_add_0", "triton_poi_fused_add_0"),
        ("Memcpy DtoH (Device -> Pinned)", "Memcpy DtoH"),
    ],
)
def test_short_kernel_names(name, short):
    assert short_kernel_name(name) == short


SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 12), st.integers(0, 1)), max_size=12)


@given(SPANS)
def test_overlapping_kernels_add_up_to_the_busy_time(spans):
    work = pd.DataFrame([(at, at + span) for at, span, _ in spans], columns=["start_ns", "end_ns"])
    shared = with_overlaps_shared(work.astype("int64"))["duration_ns"]
    assert shared.sum() == pytest.approx(Intervals.of(work).total_ns)
    assert (shared <= work["end_ns"] - work["start_ns"] + 1e-9).all()


@given(SPANS)
def test_a_span_starts_within_its_parent_on_the_same_thread(spans):
    host = HostSpans()
    for at, span, thread in spans:
        host.add(Description(OPERATOR, "aten::x"), thread, at, at + span, None)
    order, parents = host.nesting()
    assert sorted(order) == list(range(len(spans)))
    for child, parent in enumerate(parents):
        if parent != NO_NUMBER:
            assert spans[parent][2] == spans[child][2]
            assert host.starts_ns[parent] <= host.starts_ns[child] <= host.ends_ns[parent]
            assert list(order).index(parent) < list(order).index(child)


ATOMS = st.integers(-1, 9) | st.sampled_from(["float", "True", "[1, 2]", "[]", "", None, 1e400, {}])
LISTS = st.lists(ATOMS | st.lists(ATOMS | st.integers(0, 4), max_size=4), max_size=12)
PRODUCTS = [
    "mm",
    "addmm",
    "convolution",
    "convolution_backward",
    "_scaled_dot_product_flash_attention",
]


@given(st.sampled_from(PRODUCTS), st.lists(LISTS | ATOMS, min_size=4, max_size=4))
def test_any_recorded_arguments_give_work_or_none(name, recorded):
    call = Description(OPERATOR, f"aten::{name}", *(json.dumps(part).encode() for part in recorded))
    assert (work_by_formula(call).flops or 0) >= 0
    assert isinstance(shapes_text(call), str)


def recorded(name):
    steps = traced_steps(read_trace(DATA / f"h100_explain/{name}.json.gz"), {}, True, True)
    return steps, steps.profile(steps.busy_s + steps.gaps_s, H100)


def test_a_recorded_graph_of_gpt2_has_its_operators_modules_and_vocabulary():
    steps, profile = recorded("gpt2_train_graph")
    rows = {row["operator"]: row for row in operator_rows(profile)}
    assert sum(row["share"] for name, row in rows.items() if "::" in name or "idle" in name) > 0.99
    # Autocast calls addmm with fp32 weights, and then again with what it has cast.
    assert (rows["aten::addmm"]["calls"], rows["aten::addmm"]["shapes"][:4]) == (8, "bf16")
    assert rows["aten::addmm"]["flops"] == 2 * 2048 * 2 * 12 * 768**2
    assert 0.3 < rows["aten::addmm"]["roofline_share"] < 1
    [head] = [row for row in group_rows(profile) if row["group"] == "lm_head"]
    assert head["flops"] == 3 * 2 * 2048 * 768 * 4097
    assert 4097 in [loss.get("size") for loss in losses_of(profile, steps.waits)]


def test_an_operator_is_no_copy_for_the_cast_that_autocast_makes_within_it():
    kinds = {row["operator"]: row["kind"] for row in operator_rows(recorded("gpt2_train_graph")[1])}
    assert (kinds["aten::pow"], kinds["aten::to"]) == ("elementwise", "copy")


def test_a_recorded_step_that_reads_four_values_has_four_waits():
    steps, _ = recorded("waiting")
    assert [wait.where for wait in steps.waits] == ["aten::item"] * 4 * steps.steps


@pytest.mark.parametrize(("are_in_a_row", "is_blamed"), [(True, False), (False, True)])
def test_a_points_gpu_busy_bounds_its_losses_unless_it_covers_work_between_steps(
    are_in_a_row, is_blamed
):
    record = next(SweepFolder.open(DATA / "h100_explain/stream").finished()).record
    steps = replace(recorded("waiting")[0], are_in_a_row=are_in_a_row)
    record.metrics |= {"time_s": steps.busy_s + steps.gaps_s, "gpu_busy": 0.998}
    OperatorPass(steps).add_to(record)
    assert bool({"launch_gaps", "sync_in_step"} & set(losses_in(record))) == is_blamed


@pytest.mark.parametrize(
    "name", ["Cijk_Alik_Bljk_BBS_BH_MT128x128x64_MI16x16x1_SN", "Custom_Cijk_Ailk_Bljk_HHS_BH_Bias"]
)
def test_products_of_rocblas_are_products(tmp_path, name):
    events = launched(7, 10, name, 20, 100, call="hipGraphLaunch")
    events += [event("cpu_op", "aten::add", 0, 8), *launched(6, 2, "elementwise_kernel", 6, 4)]
    rows = summarize_files(write_pytorch(tmp_path / "t.json", events))["operators"]
    assert (rows[0]["kind"], rows[0]["time_s"]) == ("matmul", pytest.approx(100e-6))
