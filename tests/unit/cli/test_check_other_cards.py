"""`check` on cards that no test machine has, with readings made up from public figures."""

import json

import pynvml
import pytest

from gpuexp.hardware.nvml import inventory
from gpuexp.hardware.peaks import find_card
from harness.check_command import verdicts
from harness.checked_cards import NOT_SUPPORTED, card, state_report

pytestmark = pytest.mark.slow


def device(name, sms, capability, watts):
    facts = {"sm_count": sms, "compute_capability": capability, "power_limit_w": watts}
    return {"type": "cuda", "name": name, "uuid": "GPU-0", **facts}


T4, L4 = device("Tesla T4", 40, [7, 5], 70), device("NVIDIA L4", 58, [8, 9], 72)
A100 = device("NVIDIA A100-SXM4-80GB", 108, [8, 0], 400)
# TFLOP/s by dtype, and GB/s in memory and over the link.
RATES = {
    "Tesla T4": ({"fp64": 0.24, "fp32": 3.9, "fp16": 24, "int8": 48}, 243, 12.3),
    "NVIDIA L4": (
        {"fp64": 0.39, "fp32": 8.9, "tf32": 26, "fp16": 55, "bf16": 57, "fp8": 115, "int8": 110},
        232,
        13.2,
    ),
    "NVIDIA A100-SXM4-80GB": (
        {"fp64": 18.9, "fp32": 19, "tf32": 125, "fp16": 255, "bf16": 260, "int8": 330},
        1750,
        25,
    ),
}
RETIRES_PAGES = {
    "RetiredPages": [],
    "RetiredPagesPendingStatus": 0,
    "RemappedRows": NOT_SUPPORTED,
    "SramEccErrorStatus": NOT_SUPPORTED,
}


def other_card(gpu, speed=1.0, **answers):
    watts, (tflops, memory_gb_s, link_gb_s) = gpu["power_limit_w"], RATES[gpu["name"]]
    answers = (RETIRES_PAGES if gpu is T4 else {}) | answers
    state = state_report(gpu, PowerManagementDefaultLimit=1000 * watts, **answers)
    usual = card(state, every={"sm_count": gpu["sm_count"], "power_limit_w": watts})
    peaks = find_card(gpu)

    def metrics_of(settings, repeat):
        arm, dtype, metrics = settings["arm"], settings["dtype"], usual(settings, repeat)
        if arm in ("burst", "sustained", "soak") and dtype not in tflops:
            return "unsupported"
        if arm in ("burst", "sustained"):
            metrics |= {"tflops": speed * tflops[dtype], "peak_tflops": peaks.tflops[dtype]}
        if arm == "memory":
            metrics |= {"bandwidth_gb_s": memory_gb_s, "peak_bandwidth_gb_s": peaks.bandwidth_gb_s}
        if arm == "host_link":
            metrics |= {"bandwidth_gb_s": link_gb_s, "link_peak_gb_s": link_gb_s / 0.8}
        return metrics

    return metrics_of


@pytest.mark.parametrize(("gpu", "answers"), [(T4, {}), (L4, {"CurrPcieLinkWidth": 8}), (A100, {})])
def test_sound_card_has_no_fault_and_a_wide_bound_does_not_make_it_healthy(check, gpu, answers):
    code, out, _ = check(other_card(gpu, **answers), device=gpu)
    assert (code, out.startswith("No fault was found, but not everything")) == (0, True), out
    out = check(other_card(gpu, **answers), "--json", device=gpu)[1]
    assert "same_products" in verdicts(out, "holds")


@pytest.mark.parametrize("gpu", [T4, L4, A100], ids=lambda gpu: gpu["name"])
def test_card_at_45_percent_of_its_rates_is_not_healthy(check, gpu):
    code, out, _ = check(other_card(gpu, speed=0.45), "--json", device=gpu)
    assert (code, {"burst_rates", "sustained_rates"} <= {*verdicts(out, "fails")}) == (1, True)


@pytest.mark.parametrize(
    ("gpu", "answers", "failed"),
    [
        (L4, {"CurrPcieLinkWidth": 4}, "link_width"),
        (A100, {"CurrPcieLinkWidth": 8}, "link_width"),
        (T4, {"RetiredPagesPendingStatus": 1}, "no_retirement_pending"),
        (T4, {"RetiredPages": list(range(30))}, "few_retired_pages"),  # for each of two causes
    ],
)
def test_fault_fails_its_own_check(check, gpu, answers, failed):
    out = check(other_card(gpu, **answers), "--json", device=gpu)[1]
    assert verdicts(out, "fails") == [failed]


def test_old_sram_error_under_nvidias_threshold_is_no_fault(check):
    assert check(card(state_report(MemoryErrorCounter=2)), "--strict")[0] == 0


def test_cards_of_two_models_are_not_held_against_each_other(check):
    cards = {"cuda:0": card(), "cuda:1": other_card(L4)}

    def second_is_l4(config):
        return L4 if config["placement"]["device"] == "cuda:1" else {}

    def metrics_of(settings, repeat):
        return cards.get(settings["placement.device"], cards["cuda:0"])(settings, repeat)

    code, out, _ = check(metrics_of, "--json", device=second_is_l4, gpus=2)
    [alike] = [entry for entry in json.loads(out) if entry["check"] == "cards_compute_alike"]
    assert (code, verdicts(out, "fails"), alike["verdict"]) == (0, [], "not_applicable")


def test_driver_is_open_while_the_points_run(check, monkeypatch):
    open_handles, seen = [], []
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: open_handles.append("NVML"))
    monkeypatch.setattr(pynvml, "nvmlShutdown", open_handles.pop)
    monkeypatch.setattr(inventory, "card_names", list)
    healthy = card()
    check(lambda *point: seen.append(len(open_handles)) or healthy(*point))
    assert (min(seen), open_handles) == (1, [])
