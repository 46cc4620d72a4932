"""The shipped studies of famous results, judged on made-up numbers and on the gallery's."""

import json
import shutil
from dataclasses import replace

import pytest
import yaml

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.commands.report import _adopt_study
from gpuexp.planning.building import build_plan
from gpuexp.planning.studies import arms
from gpuexp.reporting.answer import answer_of, study_answer
from gpuexp.reporting.kernel_answer import kernel_answer
from gpuexp.reporting.sweep_page import write_report
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.studies.study import CITATION
from harness.obedient_card import MODELS, obedient_sweep
from harness.paths import ROOT

RECORDS = ROOT / "docs/studies/records"
# As their pages say.
UNRECORDED = {"copy_jitter": "native", "energy_per_token": "shape.batch=1024"}
MAIN_CLAIMS = {
    "gpt2_ladder": "gains_in_all",
    "decode_speed": "compiling_gains",
    "attention": "fusing_gains",
    "awkward_sizes": "unaligned_loses",
    "fusion": "gain_follows_traffic",
    "cuda_graphs": "graph_gains",
    "memory_latency": "l2_over_l1",
    "channels_last": "faster_at_16_bits",
    "energy_per_token": "batching_saves",
}


def verdicts(sweep):
    return {one.claim.name: one.verdict for one in LoadedSweep.of(sweep).judgements}


@pytest.mark.slow
@pytest.mark.parametrize("study", MODELS)
def test_published_figures_hold_and_fill_the_report(workdir, study):
    sweep = obedient_sweep(study)
    others = {name: verdict for name, verdict in verdicts(sweep).items() if verdict != "holds"}
    assert others == {name: "not_applicable" for name in others if name.startswith("a100")}
    page, asked = write_report(sweep).read_text(), LoadedSweep.of(sweep).study
    assert len(list(sweep.path.glob("figures/*.svg"))) == len(asked.figures)
    assert len(list(sweep.path.glob("tables/*.tex"))) == len(asked.tables)
    assert "<image" not in page  # which the page's security policy would block


@pytest.mark.slow
@pytest.mark.parametrize(("study", "claim"), MAIN_CLAIMS.items())
def test_quick_form_decides_the_main_claim_either_way(workdir, monkeypatch, study, claim):
    monkeypatch.setattr(arms, "expected_gpu_name", lambda: "NVIDIA H100 80GB HBM3")
    assert verdicts(obedient_sweep(study, "quick=true"))[claim] == "holds"

    def no_effect(settings):
        calls = settings.get("workload.args.kernels", 1)
        return dict.fromkeys(MODELS[study](settings), 1.0) | {"time_s": 1.0 * calls}

    assert verdicts(obedient_sweep(study, "quick=true", model=no_effect))[claim] == "fails"


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.yaml")), ids=lambda p: p.stem)
def test_first_sentence_of_the_answer_needs_no_full_run(path):
    study = yaml.safe_load(path.read_bytes())
    cited = CITATION.findall("".join(study.get("answer", [])[:1]))
    assert not [
        c["name"] for c in study.get("claims", []) if c["name"] in cited and c.get("full_only")
    ]


@pytest.mark.parametrize("kept", sorted(RECORDS.iterdir()), ids=lambda path: path.name)
def test_gallerys_records_give_its_verdicts_and_have_the_studys_points(kept):
    sweep = SweepFolder.open(kept)
    stored = json.loads((kept / "claims.json").read_bytes())
    assert verdicts(sweep) == {claim["name"]: claim["verdict"] for claim in stored}
    planned = build_plan([f"experiment={kept.name}"]).points
    labels = {point.label for point in planned} - {UNRECORDED.get(kept.name)}
    assert {done.record.point for done in sweep.finished()} == labels


@pytest.mark.parametrize("name", sorted({p.name for p in RECORDS.iterdir()} - UNRECORDED.keys()))
def test_each_ratio_of_a_shipped_study_has_its_partners(name):
    sweep = LoadedSweep.of(SweepFolder.open(RECORDS / name))
    _adopt_study(sweep, name, [])
    assert not [one.reason for one in sweep.judgements if "partners" in one.reason]


def test_answer_on_copies_stands_on_a_host_that_does_not_fill_the_link():
    sweep = LoadedSweep.of(SweepFolder.open(RECORDS / "copy_bandwidth"))
    answer = yaml.safe_load((ROOT / "experiments/copy_bandwidth.yaml").read_bytes())["answer"]
    held = [j for j in sweep.judgements if j.claim.name in ("pinning_pays", "small_is_latency")]
    pinning, small = study_answer(replace(sweep.study, answer=answer), held)
    assert f"a large copy {held[0].measured_text} as fast" in pinning
    assert f"{held[1].measured_text} the rate of a large one" in small


def test_a_study_of_kernels_gives_its_own_answer_and_the_reference_never_wins():
    sweep = LoadedSweep.of(SweepFolder.open(RECORDS / "sgemm_ladder"))
    assert answer_of(sweep).sentences == study_answer(sweep.study, sweep.judgements)
    assert "The best, warp_tiles, is slower" in kernel_answer(sweep.pooled)[0]


def test_a_studys_figure_leads_and_exact_results_get_no_figure_of_errors(tmp_path):
    sweep = SweepFolder.open(shutil.copytree(RECORDS / "transpose", tmp_path / "sweep"))
    page = write_report(sweep).read_text()
    assert page.index("figures/1_bars") < page.index("figures/0_kernel_speedups")
    assert "Not drawn: Every result is exact." in page
