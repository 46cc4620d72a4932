import math

import pytest

from gpuexp.hardware.nvml.inventory import Link
from gpuexp.hardware.peaks import cards, compute_peak, peak_bandwidth_gb_s

H100 = {"name": "NVIDIA H100 80GB HBM3", "sm_count": 132, "max_sm_clock_mhz": 1980}


@pytest.mark.parametrize("card", cards(), ids=lambda card: card.names[0])
def test_every_peak_is_sms_times_clock_times_a_power_of_two(card):
    for dtype, tflops in card.tflops.items():
        per_clock = tflops * 1e6 / card.sms / card.rated_clock_mhz(dtype)
        assert per_clock == pytest.approx(2 ** round(math.log2(per_clock)), rel=0.008), dtype


def test_ceiling_is_the_peak_at_the_maximum_clock():
    peak = compute_peak(H100, "bf16", {})
    assert peak.tflops == 989.4
    assert peak.ceiling_tflops == pytest.approx(132 * 4096 * 1980 / 1e6, rel=1e-3)


@pytest.mark.parametrize(
    "device",
    [H100 | {"sm_count": 16}, {"name": "NVIDIA L40", "sm_count": 142}, {"name": "AMD EPYC"}],
)
def test_slices_and_near_namesakes_have_no_peak(device):
    assert compute_peak(device, "bf16", {}) is None
    assert peak_bandwidth_gb_s(device, {}) is None


def test_users_peak_wins_on_its_product_only():
    assert compute_peak(H100, "bf16", {"bf16": 800}).tflops == 800
    assert compute_peak(H100, "bf16", {"bf16": 800, "product": "h100 80gb hbm3"}).tflops == 800
    assert compute_peak(H100, "bf16", {"bf16": 800, "product": "NVIDIA L40"}).tflops == 989.4


def test_geforce_doubles_with_fp16_accumulation():
    rtx = {"name": "NVIDIA GeForce RTX 4090", "sm_count": 128}
    assert compute_peak(rtx, "fp16", {}, fp16_accumulation=True).tflops == 330.3
    assert compute_peak(H100, "fp16", {}, fp16_accumulation=True).tflops == 989.4


@pytest.mark.parametrize(("generation", "gb_s"), [(2, 8), (3, 15.75), (5, 63.02), (9, None)])
def test_rate_of_sixteen_lanes(generation, gb_s):
    assert Link(generation, 16, 16).peak_gb_s == pytest.approx(gb_s, abs=0.01)
