"""From a sweep of the study calibration to a card in the user's atlas."""

import random

import pytest

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.estimating.cards import card_models, model_named
from gpuexp.estimating.fitting import Case, error_of
from gpuexp.estimating.following import follower
from gpuexp.planning.building import build_plan
from gpuexp.reporting.answer import answer_of
from gpuexp.results.record import flat_keys
from harness.edited_sweeps import edited_sweep_of
from harness.kernel_sweeps import command

NEW_CARD = {"name": "NVIDIA X1", "max_sm_clock_mhz": 1980}


@pytest.mark.slow
def test_calibration_covers_each_kind_and_adds_a_card(workdir, capsys):
    """The times are those of a card with 70% of an H100's rates, with noise."""
    plan, generator = build_plan(["experiment=calibration", "tracking=none"]), random.Random(0)
    h100 = model_named("H100 SXM", card_models())
    with follower([]) as follow:
        works = {
            repr(flat_keys(p.config) | {"arm": p.arm}): follow(p.config, True) for p in plan.points
        }
    kinds = {one.kind for work in works.values() for one in work.accounts[0]}
    assert h100.defaults.keys() - kinds == {"host_copy", "all_reduce", "all_gather"}

    def time_s(work):
        return (
            sum(t.total_s for t in h100.step_times(work.accounts[0], work.run_s, False).values())
            / 0.7
        )

    def metrics_of(settings, _):
        return {"time_s": time_s(works[repr(settings)]) * generator.gauss(1, 0.01)}

    edited_sweep_of(plan, metrics_of, NEW_CARD)
    code, out, error = command(capsys, "atlas", "outputs")
    assert (code, f"on {len(works)} operators" in out) == (0, True), out + error
    added = model_named("X1", card_models())
    cases = [Case(work.accounts[0], time_s(work), work.run_s) for work in works.values()]
    errors = sorted(abs(error_of(added, case)) for case in cases)
    assert errors[len(errors) * 9 // 10] < 0.04
    assert added.card.memory_gib == pytest.approx(79.2, abs=0.1)


@pytest.mark.slow
def test_calibration_ends_with_what_to_do_next(workdir):
    plan = build_plan(["experiment=calibration", "quick=true", "tracking=none"])
    [sentence] = answer_of(LoadedSweep.of(edited_sweep_of(plan, lambda *_: {}))).sentences
    assert "gpuexp atlas" in sentence


def test_calibration_with_other_code_is_refused_before_it_runs(workdir, capsys):
    workdir.write("mine.py", "open('ran', 'w')\ndef make():\n    pass\n")
    factories = "workload.factory=mine.make,gpuexp.study_steps.operators.make"
    edited_sweep_of(build_plan(["workload=custom", factories, "tracking=none"]), lambda *_: {})
    code, _, error = command(capsys, "atlas", "outputs")
    assert (code, "Run calibration alone" in error) == (2, True)
    assert not (workdir.path / "ran").exists()
