"""A card's model: its formula, its fit and its files."""

import math
import random
from dataclasses import replace

import pytest

from gpuexp import ConfigError
from gpuexp.estimating.card_model import CardModel, Rates
from gpuexp.estimating.cards import card_models, entry_text, model_named, read_defaults
from gpuexp.estimating.estimates import estimate
from gpuexp.estimating.fitting import Case, error_of, fit
from gpuexp.estimating.operators import Operator, StepWork
from gpuexp.traces.operators.formulas import MATMULS
from gpuexp.traces.operators.kinds import kind_of_operator

MODELS = card_models()
H100 = model_named("H100 SXM", MODELS)


def product(m, n, k, dtype="bf16"):
    return Operator("matmul", 2 * (m * k + k * n + m * n), 2 * m * n * k, dtype, (1, m, n, k))


def time_s(model, operator, run_s=0):
    return model.step_times({operator: 1}, run_s)[operator].total_s


def test_h100_has_its_burst_and_sustained_rates():
    """The figures are those of the atlas, from another H100 than the calibration's."""
    large = product(8192, 8192, 8192)
    rates = [large.work / time_s(H100, large, run_s) / 1e12 for run_s in (0.015, math.inf)]
    assert rates == pytest.approx([788, 686], rel=0.05)


def test_one_tile_past_a_wave_costs_a_whole_wave():
    model = replace(H100, fitted={"matmul bf16": Rates(800, math.inf, 0, small_tiles=5)})
    one_wave, more = (time_s(model, product(256 * tiles, 128, 1000)) for tiles in (132, 133))
    assert (one_wave, more) == pytest.approx((132 * 256 * 128 * 2000 / 800e12, 2 * one_wave))


def test_no_card_is_estimated_past_its_peaks():
    generator = random.Random(0)
    for model in MODELS:
        card = model.card
        for dtype in (name for name in card.tflops if "_" not in name):
            for _ in range(20):
                one = product(*(round(2 ** generator.uniform(0, 15)) for _ in "mnk"), dtype)
                peak = card.ceiling_tflops(dtype, card.tflops[dtype], card.boost * card.clock_mhz)
                least_s = max(one.work / peak / 1e12, one.bytes / card.bandwidth_gb_s / 1e9)
                result = estimate("", StepWork([{one: 1}]), model)
                assert result.time_s >= result.low_s >= 0.9999 * least_s, (card.names, one)


@pytest.mark.parametrize("seed", range(3))
def test_fit_recovers_the_rates_behind_noisy_times(seed):
    generator, start = random.Random(seed), CardModel(H100.card, read_defaults())
    real = Rates(generator.uniform(400, 900), generator.uniform(2200, 3100), 5, 150, 0.1, 0.3)
    card = replace(start, fitted={"matmul bf16": real})

    def case(noise):
        one = product(*(2 ** generator.randint(3, 14) for _ in "mnk"))
        run_s = generator.choice([0, math.inf])
        return Case({one: 1}, time_s(card, one, run_s) * generator.gauss(1, noise), run_s)

    fitted = fit(start, [case(0.03) for _ in range(80)])
    assert max(abs(error_of(fitted, case(0))) for _ in range(50)) < 0.06


def test_datasheet_gets_a_wider_range_and_a_missing_dtype_none():
    def on(card, dtype):
        return estimate(
            "", StepWork([{product(4096, 4096, 4096, dtype): 1}]), model_named(card, MODELS)
        )

    measured, datasheet = on("L4", "fp32"), on("L4", "bf16")
    assert (measured.has_only_datasheet, datasheet.has_only_datasheet) == (False, True)
    assert (
        measured.high_s
        <= 1.2001 * measured.time_s
        < datasheet.high_s / datasheet.time_s * measured.time_s
    )
    assert on("T4", "tf32").time_s == on("T4", "fp32").time_s
    assert on("T4", "tf32").notes == ["The card has no TF32, so it would run in fp32."]
    assert (on("T4", "bf16").time_s, on("T4", "bf16").notes[0][:21]) == (
        None,
        "The card has no bf16.",
    )


def test_kind_that_no_one_has_measured_widens_the_range_until_it_is():
    work = StepWork([{product(4096, 4096, 4096): 1, Operator("depthwise", 1e9, 2.5e8): 1}])
    public = model_named("L40S", MODELS)
    calibrated = replace(public, fitted={**public.fitted, "depthwise": Rates(1, 700, 5)})
    assert [estimate("", work, m).has_only_datasheet for m in (public, calibrated)] == [True, False]


@pytest.mark.parametrize(
    ("dtype", "tflops"), [("tf32", 345.7), ("fp16", 628.9), ("bf16", 661), ("fp8", 1252)]
)
def test_h200s_calibration_gives_the_sustained_rates_of_its_atlas_entry(dtype, tflops):
    large, h200 = product(8192, 8192, 8192, dtype), model_named("H200", MODELS)
    assert large.work / time_s(h200, large, math.inf) / 1e12 == pytest.approx(tflops, rel=0.04)


@pytest.mark.parametrize(
    ("kind", "rows", "row", "measured_us"),
    [
        ("layer_norm", 524288, 128, 788),
        ("layer_norm", 32768, 2048, 168),
        ("group_norm", 64, 1048576, 1025),
        ("reduction", 32, 4096, 7.3),
        ("reduction", 16384, 4096, 65.5),
    ],
)
def test_short_rows_and_few_rows_take_what_they_took_on_an_h200(kind, rows, row, measured_us):
    passes = 1 if kind == "reduction" else 2
    one, h200 = (
        Operator(kind, 4 * passes * rows * row, rows * row, row=row),
        model_named("H200", MODELS),
    )
    time_us = h200.step_times({one: 1}, 0, is_cached=False)[one].total_s * 1e6
    # One bandwidth serves fp16 and fp32, which overstates a layer norm's long rows in fp32.
    most = 0.15 if (kind, row) == ("layer_norm", 2048) else 0.1
    assert time_us == pytest.approx(measured_us, rel=most)


def test_power_limit_slows_the_other_operators_only_beside_enough_products():
    strided = Operator("strided", 1e6, 1e8)

    def strided_s(products):
        counts = {strided: 1, product(8192, 8192, 8192): products}
        return H100.step_times(counts, math.inf)[strided].total_s

    assert strided_s(0) == strided_s(0.01) < strided_s(10) / 1.15


def test_same_chip_borrows_rates_but_not_bandwidth_or_links():
    h200, gh200 = (model_named(name, MODELS) for name in ("H200", "GH200 144GB"))
    assert gh200.rates("matmul", "bf16").rate == h200.rates("matmul", "bf16").rate
    assert gh200.rates("elementwise").gb_s == pytest.approx(
        h200.rates("elementwise").gb_s * 49 / 48
    )
    assert "all_reduce 8" in h200.fitted.keys() - gh200.fitted.keys()


def test_cards_are_found_by_any_unambiguous_name():
    for model in MODELS:
        assert model.card.room_bytes
        assert all(
            model_named(f"NVIDIA {name.lower()}", MODELS) is model for name in model.card.names
        )
    with pytest.raises(ConfigError, match=r"several cards.*H100 PCIe"):
        model_named("H100", MODELS)
    with pytest.raises(ConfigError, match="nearest names are Quadro RTX 5000,"):
        model_named("Quadro RTX5000", MODELS)


def test_own_atlas_replaces_rates_and_adds_cards(workdir):
    rates = {"matmul bf16": Rates(100, 1000, 2)}
    new = replace(H100.card, names=["X1"], alias=None, sms=100)
    texts = [entry_text(CardModel(card, {}, rates), "a test") for card in (H100.card, new)]
    workdir.write("atlas/mine.operators.yaml", "".join(texts))
    changed, added = (model_named(name, card_models()) for name in ("H100 SXM", "X1"))
    assert changed.fitted == H100.fitted | rates
    assert (added.card, added.fitted) == (new, rates)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("matmul", "matmull", "Did you mean 'matmul'"),
        ("rate: 100", "rate: 0", "above 0"),
        ("rate: 100", "rate: fast", "Expected `float`"),
        ("sms: 132", "sms: 13", "no known card"),
        ("{", "[", "mine.operators.yaml"),
    ],
)
def test_mistake_in_an_own_model_is_refused(workdir, old, new, why):
    text = entry_text(CardModel(H100.card, {}, {"matmul bf16": Rates(100, 1000, 2)}), "a test")
    workdir.write("atlas/mine.operators.yaml", text.replace(old, new))
    with pytest.raises(ConfigError, match=why):
        card_models()


def test_trace_knows_every_matmul_that_has_a_formula():
    assert {kind_of_operator(f"aten::{name}") for name in MATMULS} == {"matmul"}


def test_fit_leaves_a_default_that_lies_on_its_bound():
    at_peak = Rates(math.inf, H100.card.bandwidth_gb_s, 1.5)
    start = CardModel(H100.card, read_defaults(), {"elementwise": at_peak})
    true = CardModel(H100.card, read_defaults(), {"strided": Rates(0.3, 2000, 1.5)})
    operators = [
        Operator("strided", size * count, count) for size in (4, 16) for count in (1e6, 1e8)
    ]
    cases = [
        Case({one: 1}, true.step_times({one: 1}, 0, False)[one].total_s, 0) for one in operators
    ]
    assert fit(start, cases).rates("strided").gb_s == pytest.approx(2000, rel=0.05)
