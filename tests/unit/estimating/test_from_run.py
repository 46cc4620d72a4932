"""Records of an H100, scaled to other cards."""

import pytest

from gpuexp.analysis.pooling import pooled_points
from gpuexp.estimating.cards import card_models, model_named
from gpuexp.estimating.from_run import scale_point
from gpuexp.results.folder.sweep import SweepFolder
from harness.edited_sweeps import edited_sweep
from harness.paths import DATA

pytestmark = pytest.mark.usefixtures("workdir")
MODELS = card_models()
# The recorded product keeps the GPU busy for all of its time.
TIME_S = 0.0030505


def scaled(sweep, on):
    return [scale_point(point, model_named(on, MODELS), MODELS) for point in pooled_points(sweep)]


def edited(metrics, *overrides, on="A100-SXM4-80GB", **options):
    return scaled(edited_sweep(["dtype=tf32", *overrides], lambda *_: metrics, **options), on)[0]


def with_operators(*rows, on):
    blank = {"calls": 1, "flops": None, "bytes": None, "shapes": "", "kernels": ""}
    table = [blank | {"operator": "k", "time_s": TIME_S / len(rows)} | row for row in rows]
    return edited({}, on=on, method={"explain": {}, "tables": {"operators": table}})


def test_h100s_records_give_what_an_h200_measured():
    on_h200_s = [1.6434e-3, 0.5060e-3, 5.7714e-3]
    results = scaled(SweepFolder.open(DATA / "h100_sustained"), "H200")
    assert [one.time_s for one in results] == pytest.approx(on_h200_s, rel=0.03)
    assert all("range is wider" in one.notes[0] for one in results)
    copy, _ = scaled(SweepFolder.open(DATA / "h100_explain/stream"), "H200")
    assert copy.high_s / copy.low_s < results[1].high_s / results[1].low_s
    assert (copy.time_s, copy.notes) == (pytest.approx(on_h200_s[1], rel=0.03), [])


def test_own_card_gives_the_measured_time():
    assert edited({}, on="H100 SXM").time_s == pytest.approx(TIME_S, rel=1e-3)


def test_each_operator_scales_by_its_own_bound():
    product = {"kind": "matmul", "flops": 2.2e12, "bytes": 1e8, "shapes": "bf16 8192×8192"}
    fusion, link = {"kind": "compiled"}, {"kind": "communication"}
    ratios = [with_operators(row, on="H200").time_s / TIME_S for row in (product, fusion)]
    # An H200's memory leaves less power for its SMs, whose clock was 4 to 5% lower in prefills.
    assert ratios == pytest.approx([1.04, 3350 / 4800], abs=0.02)
    mixed = with_operators(product, fusion, link, on="H200")
    assert mixed.time_s / TIME_S == pytest.approx((sum(ratios) + 1) / 3, rel=0.01)


def test_slow_convolution_gains_little_from_faster_memory():
    """ConvNeXt's took 0.97 times as long on an H200 as on an H100."""
    row = {"kind": "convolution", "flops": 19e12 * TIME_S, "bytes": 373e9 * TIME_S}
    ratio = with_operators(row | {"shapes": "bf16 8×8"}, on="H200").time_s / TIME_S
    assert ratio == pytest.approx(0.97, abs=0.05)


def test_time_that_an_operators_bytes_do_not_explain_stays_on_the_same_chip():
    def ratio(gb_s):
        row = {"kind": "elementwise", "bytes": gb_s * 1e9 * TIME_S}
        return with_operators(row, on="H200").time_s / TIME_S

    assert (ratio(3000), ratio(300)) == pytest.approx((0.71, 1), abs=0.02)


@pytest.mark.parametrize(
    ("kind", "shapes", "ran_in"),
    [("matmul", "fp32", "fp32"), ("convolution", "fp32", "tf32"), ("matmul", "int8", "int8")],
)
def test_product_of_a_mixed_step_scales_by_the_peak_of_its_own_dtype(kind, shapes, ran_in):
    def time_s(dtype_ran):
        row = {"operator": "aten::k", "kind": kind, "calls": 1, "time_s": TIME_S, "kernels": ""}
        row |= {"flops": 5e11, "bytes": 1e8, "shapes": f"{shapes} 8192×8192"}
        method = {"explain": {}, "tables": {"operators": [row]}, "dtype_ran": dtype_ran}
        method["precision"] = {"allow_tf32": False, "cudnn_allow_tf32": True}
        sweep = edited_sweep(["dtype=bf16"], lambda *_: {}, method=method)
        return scaled(sweep, "L40S")[0].time_s

    assert time_s(None) == time_s("bf16") == time_s(ran_in)


def test_memory_of_a_program_on_several_cards_is_divided_among_them():
    metrics = {"peak_memory_bytes": None, "gpu_memory_bytes": 4 * 30 * 2**30}
    result = edited(metrics, on="L40S", method={"program": {"gpus": [*"abcd"]}})
    assert (result.cards, result.peak_memory_bytes, result.fits) == (4, 30 * 2**30, True)


@pytest.mark.parametrize(("parallel", "cards"), [("tp", 8), ("fsdp", 1)])
def test_one_tensor_parallel_ranks_tokens_take_all_the_cards(parallel, cards):
    job = [f"workload.parallel={parallel}", "workload.ranks=8", "workload.one_rank=true"]
    assert edited({}, "workload=model", "workload.source=hf:gpt2", *job).cards == cards


def test_unknown_kernel_may_be_bound_by_the_sms_or_by_the_memory():
    result = with_operators({"kind": "other"}, on="H200")
    assert result.low_s < 0.7 * TIME_S < TIME_S < result.high_s
    assert result.bound is None
    assert with_operators({"kind": "other"}, on="L40S").time_s > 2 * TIME_S


def test_gap_does_not_vanish_from_the_range():
    result = edited({"time_s": 0.004, "host_time_s": 0.004}, on="H100 SXM")
    assert (result.low_s, result.time_s, result.high_s) == pytest.approx(
        [0.0036, 0.004, 0.0044], rel=0.02
    )


def test_idle_time_and_the_hosts_time_stay():
    full, duty = edited({}), edited({"time_s": 1 + TIME_S, "loaded_time_s": TIME_S})
    assert (duty.low_s - 1, duty.high_s - 1) == pytest.approx((full.low_s, full.high_s), rel=1e-4)
    host_bound = edited({"time_s": 1.0, "host_time_s": 1.0})
    assert (host_bound.time_s, host_bound.bound) == (1, "host")
    for kernels, expected_s in ((1000, 0.0026), (1, edited({}, on="B200").time_s)):
        method = {"gpu_step": {"activities": kernels}}
        assert edited({"host_time_s": 0.0026}, on="B200", method=method).time_s == expected_s


def test_program_is_scaled_by_the_share_of_its_time_that_the_gpu_was_busy():
    unknown = dict.fromkeys(["device_time_s", "host_time_s"])
    busy, half = (edited(unknown | {"gpu_busy": share}, on="B200") for share in (1, 0.6))
    assert busy.time_s < 0.6 * TIME_S < half.time_s < TIME_S
    assert "own time is unknown" in edited(unknown | {"gpu_busy": None}).notes[0]


def test_part_of_the_card_counts_as_a_smaller_one():
    half = edited({"sm_count": 66, "time_s": 2 * TIME_S}, on="H100 SXM")
    assert half.time_s == pytest.approx(TIME_S, rel=0.03)


@pytest.mark.parametrize(("gib", "fits"), [(13, True), (14.5, False), (None, None)])
def test_memory_is_held_against_what_ecc_and_the_driver_leave(gib, fits):
    assert edited({"peak_memory_bytes": gib and gib * 2**30}, on="T4").fits is fits


@pytest.mark.parametrize(
    ("metrics", "overrides", "device", "why"),
    [
        ({}, ["dtype=bf16"], {}, "has no bf16"),
        ({}, [], {"type": "cpu"}, "on a CPU"),
        ({}, [], {"sm_count": 16}, "is not known"),
        ("oom", [], {}, "oom"),
    ],
)
def test_no_time_without_grounds(metrics, overrides, device, why):
    result = edited(metrics, *overrides, on="T4", device=device)
    assert (result.low_s, result.time_s, result.high_s) == (None, None, None)
    assert why in result.notes[-1]
