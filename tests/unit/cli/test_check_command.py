import json
from pathlib import Path

import pynvml
import pytest

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.hardware.nvml import inventory
from gpuexp.planning.building import build_plan
from gpuexp.reporting.answer import answer_of
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.studies.atlas import read_atlas
from harness.check_command import verdicts
from harness.checked_cards import (
    H100,
    NOT_SUPPORTED,
    card,
    recorded_card,
    state_report,
    throttle_shares,
    with_power_swing,
)
from harness.kernel_sweeps import command

NOT_IN_ATLAS = {"name": "NVIDIA GH200 480GB"}


def test_healthy_card_passes(check):
    code, out, _ = check(card(), "--strict")
    assert code == 0
    assert out.splitlines()[:2] == [
        "Healthy.",
        "NVIDIA H100 80GB HBM3. Of 29 checks, 23 hold, 6 are for other hardware.",
    ]
    assert "1217 TFLOP/s  at least 1138 TFLOP/s (88% of the atlas's 1293 TFLOP/s)" in out
    assert "datasheet" not in out


@pytest.mark.parametrize(
    ("run", "failed"),
    [
        ("h100", []),
        ("h200", []),
        ("h200_slower_host", []),
        ("h200_104_sms", ["all_sms", "burst_rates"]),  # the sustained rate is too near its bound
        ("h200_shared", ["no_other_process", "no_time_taken"]),
    ],
)
@pytest.mark.slow
def test_what_real_cards_measured_gets_its_verdict(check, run, failed):
    device = {"name": "NVIDIA H200"} if "h200" in run else None
    code, out, _ = check(recorded_card(run), "--json", "--strict", device=device)
    assert (code, verdicts(out, "fails")) == (bool(failed), failed)
    assert "datasheet" not in out


@pytest.mark.parametrize(("speed", "failed"), [(1, []), (0.9, ["sustained_rates"])])
@pytest.mark.slow
def test_swing_of_the_power_controller_leaves_no_rate_undecided(check, speed, failed):
    # This card's fp8 rate is 94% of the atlas's, so 0.9 of it is just under the bound.
    slowed = card(speed=lambda settings: speed if settings["arm"] == "sustained" else 1)
    out = check(with_power_swing(slowed), "--json")[1]
    assert (verdicts(out, "inconclusive"), verdicts(out, "fails")) == ([], failed)


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.slow
def test_card_that_lacks_a_dtype_still_gets_every_verdict(check, others):
    whole = card(every={"other_processes": others})

    def without_fp8(settings, repeat):
        return "unsupported" if settings["dtype"] == "fp8" else whole(settings, repeat)

    out = check(without_fp8, "--json")[1]
    assert verdicts(out, "inconclusive") == []
    assert verdicts(out, "fails") == ["no_other_process"] * others


def ecc(wanted, count):
    return state_report(TotalEccErrors=lambda kind, _: count if kind == wanted else 0)


FAULTS = {
    "no_uncorrected_errors": lambda: card(ecc(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, 1)),
    "few_corrected_errors": lambda: card(ecc(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, 10_001)),
    "no_sram_errors": lambda: card(state_report(SramEccErrorStatus={"bThresholdExceeded": 1})),
    "no_remap_pending": lambda: card(state_report(RemappedRows=(0, 1, 1, 0))),
    "no_remap_failed": lambda: card(state_report(RemappedRows=(3, 8, 0, 1))),
    "link_width": lambda: card(state_report(CurrPcieLinkWidth=8)),
    "link_generation": lambda: card(state_report(CurrPcieLinkGeneration=4)),
    "no_mig": lambda: card(state_report(MigMode=[1, 1])),
    "power_limit": lambda: card(every={"power_limit_w": 690}),
    "not_too_hot": lambda: card(
        soak=throttle_shares(pynvml.nvmlClocksEventReasonSwThermalSlowdown)
    ),
    "no_hardware_slowdown": lambda: card(soak=throttle_shares(0x8 | 0x80)),
    "no_other_process": lambda: card(burst={"other_processes": 1}),
    "no_time_taken": lambda: card(launch={"gpu_taken_share": 0.2}),
    "launch_latency": lambda: card(launch={"time_s": 1e-4}),
    "same_products": lambda: card(soak="failed"),
    "memory_patterns": lambda: card(patterns="failed"),
    "all_else_runs": lambda: card(memory="timeout"),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.slow
def test_each_fault_fails_its_own_check_and_no_other(check, name):
    code, out, _ = check(FAULTS[name](), "--json")
    assert (code, verdicts(out, "fails")) == (1, [name])
    assert {*map(tuple, json.loads(out))} == {
        ("check", "verdict", "measured", "expected", "reason")
    }


def test_missing_sms_lead_and_explain_the_low_rates(check):
    slow = card(
        speed=lambda s: 104 / 132 if "gemm" in s["workload"] else 1, every={"sm_count": 104}
    )
    code, out, _ = check(slow, "placement.sms=104")
    lines = [line.strip() for line in out.splitlines()]
    assert (code, lines[0]) == (1, "Not healthy.")
    first = lines.index("Failed (all_sms): All SMs are there")
    assert lines[first + 1] == "measured 104, expected at least 132 (rated_sms)"
    assert lines[first + 2].startswith("Likely cause: The process has only a part of the card")
    assert lines[first + 3].startswith("What to do: ")
    assert lines[first + 4 :].count("Likely cause: It follows from all_sms.") == 3
    report = answer_of(LoadedSweep.of(SweepFolder.open(Path("outputs"))))
    assert report.sentences == ["Not healthy."]
    assert "only a part of the card" in report.unconfirmed["Not so on this machine"][0]


@pytest.mark.slow
def test_what_cannot_be_checked_is_not_passed(check):
    state = state_report(TotalEccErrors=NOT_SUPPORTED, MigMode=NOT_SUPPORTED)
    assert "no ECC" in state.unavailable["ecc_uncorrected"]
    code, out, _ = check(card(state, patterns="oom"))
    assert code == 0
    assert out.startswith("No fault was found, but not everything could be checked.")
    code, out, _ = check(card(state, patterns="oom"), "--json", "--strict")
    unchecked = ["no_uncorrected_errors", "few_corrected_errors", "memory_patterns"]
    assert (code, verdicts(out, "inconclusive")) == (1, unchecked)


def test_slice_of_a_card_is_seen_without_nvml():
    report = state_report(H100 | {"name": f"{H100['name']} MIG 1g.10gb", "sm_count": 16})
    assert (report.metrics["mig_enabled"], report.metrics["rated_sms"]) == (1, 132)


@pytest.mark.slow
def test_card_outside_the_atlas_gets_the_datasheets_bounds_and_says_so(check):
    code, out, _ = check(card(speed=0.8), device=NOT_IN_ATLAS)
    assert (code, out.startswith("No fault was found, but not everything")) == (0, True)
    assert "wider bounds, from its datasheet" in out.splitlines()[2]
    assert "memory_bandwidth" in verdicts(
        check(card(speed=0.6), "--json", device=NOT_IN_ATLAS)[1], "fails"
    )


@pytest.mark.slow
def test_odd_one_out_is_named(check):
    cards = card(speed=lambda s: 0.9 if s["placement.device"] == "cuda:2" else 1.03, gpus=4)
    _, out, _ = check(cards, "--json", gpus=4)
    [alike] = [entry for entry in json.loads(out) if entry["check"] == "cards_compute_alike"]
    assert alike["verdict"] == "fails"
    assert "fails for 14 of 56" in alike["reason"]
    assert {f"cuda:{n}" in alike["reason"] for n in (0, 1, 3)} == {False}
    assert "cuda:2" in alike["reason"]
    assert verdicts(out, "inconclusive")[-1] == "all_reduce_rate"


@pytest.mark.parametrize(
    ("listed", "count"), [(None, 4), ("2,3", 2), ("GPU-a, GPU-b", 2), ("0,7,1", 1), ("", 0)]
)
def test_only_visible_gpus_are_counted(monkeypatch, listed, count):
    monkeypatch.setattr(inventory, "card_names", lambda: ["H100"] * 4)
    monkeypatch.setattr(inventory, "_torch_lacks_cuda", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if listed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert inventory.expected_gpu_count() == count


@pytest.mark.slow
def test_soak_lengthens_one_arm_only(check):
    assert check(card(), "--soak", "10min")[0] == 0
    points = SweepFolder.open(Path("outputs")).plan["points"]
    long = [p["config"] for p in points if p["config"]["policy"].get("window_s") == 600]
    assert [(c["workload"]["name"], c["timeout_s"]) for c in long] == [("burn", 720)]


@pytest.mark.slow
def test_site_changes_a_bound_in_its_own_copy(check, workdir, capsys):
    assert command(capsys, "new", "site", "--from", "health")[0] == 0
    path = Path("experiments/site.yaml")
    path.write_text(path.read_text().replace("below: 60us", "below: 10us"))
    assert verdicts(check(card(), "experiment=site", "--json")[1], "fails") == ["launch_latency"]


def test_card_that_cannot_be_used_is_not_called_healthy(check):
    code, out, err = check(lambda *_: "unsupported")
    assert (code, out) == (2, "")
    assert "Nothing was checked. It went wrong." in err


def test_no_bound_is_under_88_percent_of_the_atlas(workdir):
    claims = build_plan(["experiment=health"]).study.claims
    assert min(claim.above for claim in claims if claim.relative_to == "atlas") == 0.88


@pytest.mark.slow
def test_sweep_becomes_an_entry_that_check_uses(check, capsys):
    def faster_memory(settings):
        return 1.4 if settings["arm"] == "memory" else 1.05

    check(card(speed=faster_memory), device=NOT_IN_ATLAS)
    code, out, _ = command(capsys, "atlas", "outputs")
    assert (code, "Wrote 17 rates" in out) == (0, True)
    [path] = Path("atlas").iterdir()
    assert not any(name in path.read_text() for name in ("vm", "GPU-", "outputs", "Xeon"))
    assert read_atlas()[0].software["driver"] == "580.178.04"

    code, out, _ = check(card(), "--json", device=NOT_IN_ATLAS)
    assert verdicts(out, "fails") == ["memory_bandwidth"]
    assert "90% of the atlas's 4200 GB/s" in out


@pytest.mark.parametrize(
    ("metrics_of", "problem"),
    [
        (lambda: card(every={"power_limit_w": 500}), "these fail: power_limit"),
        (lambda: card(every={"sm_count": 104}), "only a part of the card"),
    ],
)
@pytest.mark.slow
def test_faulty_card_stays_out_of_the_atlas(check, capsys, metrics_of, problem):
    check(metrics_of())
    code, _, err = command(capsys, "atlas", "outputs")
    assert (code, problem in err, Path("atlas").exists()) == (2, True, False)


def test_broken_entry_is_named(check, workdir):
    workdir.write("atlas/mine.atlas.yaml", "card: H100\nsms: many\nrates: []")
    code, _, err = check(card())
    assert (code, "mine.atlas.yaml" in err, "sms is 'many'" in err) == (2, True, True)


def entry(
    workdir, name="mine.atlas.yaml", card="NVIDIA H100 80GB HBM3", metric="tflops", **changes
):
    settings = {"workload": "gemm", "dtype": "bf16", "policy": "sustained", "shape.size": 8192}
    rate = {"metric": metric, "value": 900, "settings": settings | changes}
    workdir.write(
        f"atlas/{name}", json.dumps({"card": card, "sms": 132, "rates": [rate]}, indent=1)
    )


@pytest.mark.parametrize(
    "typed", [{}, {"dtype": "bfloat16", "policy": "Sustained"}, {"name": "mine.atlas.yml"}]
)
def test_own_entry_replaces_gpuexps_however_it_is_spelt(check, workdir, typed):
    entry(workdir, **typed)
    out = check(card(), "--json")[1]
    assert (verdicts(out, "fails"), "atlas's 900 TFLOP/s" in out) == (["sustained_rates"], True)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"shape.sise": 1}, "Did you mean 'shape.size'"),
        ({"dtype": "bf61"}, "dtype is 'bf61'"),
        ({"policy": "sustaned"}, "Did you mean 'sustained'"),
        ({"metric": "tflop"}, "must be tflops"),
        ({"card": "NVIDIA H100 80GB HMB3"}, "No known card"),
    ],
)
def test_mistyped_entry_is_refused(check, workdir, typed, cause):
    entry(workdir, **typed)
    code, _, err = check(card())
    assert (code, "mine.atlas.yaml" in err, cause in err) == (2, True, True), err


def test_variable_that_turns_tf32_off_does_not_reach_the_points(check, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    code, _, err = check(card())
    assert (code, "without NVIDIA_TF32_OVERRIDE=0" in err) == (0, True)
    assert "NVIDIA_TF32_OVERRIDE" not in check.variables
