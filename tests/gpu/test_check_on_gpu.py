"""Run these before any test that uses CUDA in pytest's own process, which the check would name."""

import json

import pytest
import torch

from harness.paths import ROOT, python_path

pytestmark = pytest.mark.gpu

BRIEF = ("check", "--json", "quick=true", "tracking=none", "report=false")


def failures(workdir, *overrides):
    done = workdir.cli(*BRIEF, *overrides, PYTHONPATH=python_path(ROOT / "tests"))
    failed = {e["check"]: e["reason"] for e in json.loads(done.stdout) if e["verdict"] == "fails"}
    assert done.returncode == bool(failed)
    return failed


def test_card_passes(workdir):
    assert failures(workdir) == {}


def test_missing_sms_are_named(workdir):
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    failed = failures(workdir, f"placement.sms={sms * 4 // 5 // 8 * 8}")
    assert "only a part of the card" in failed["all_sms"]


def test_process_that_takes_a_fifth_of_the_time_is_named(workdir):
    failed = failures(workdir, "disturbance=gpu_process", "disturbance.duty_cycle=0.2")
    assert "takes turns on this card" in failed["no_time_taken"]


def test_one_flipped_bit_is_found(workdir):
    option = (ROOT / "conf/workload/burn.yaml").read_text()
    faulty = option + "_target_: harness.faulty_cards.FlipsOneBit\n"
    workdir.write("conf/workload/faulty.yaml", faulty)
    failed = failures(workdir, "arms.soak.workload=faulty", "--config-dir=conf")
    assert list(failed) == ["same_products"]
    assert "in 1 element" in failed["same_products"]


def test_variable_that_turns_tf32_off_is_not_blamed_on_the_card(workdir):
    done = workdir.cli(*BRIEF, NVIDIA_TF32_OVERRIDE="0")
    assert (done.returncode, "without NVIDIA_TF32_OVERRIDE=0" in done.stderr) == (0, True)
