"""From a study's file and the command line to a plan."""

import textwrap
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp import ConfigError
from gpuexp.planning.building import build_plan
from gpuexp.studies.sections import read_section
from gpuexp.studies.study import StudyFile

STUDY = textwrap.dedent(
    """\
    question: Is it fast?
    answer: It runs at {fast}.
    sweep:
      shape.size: 64
    quick:
      shape.size: 32
    quick_cpu:
      seed: 7
    arms:
      published:
        about: As the post has it.
        dtype: [fp32, bf16]
        policy: {name: fixed, iterations: 1000}
        quick: {policy.iterations: 10}
      sound:
        policy: burst
        cases:
          - {dtype: bf16, shape.m: 16}
          - {dtype: fp16, shape.m: "8,24"}
    claims:
      - {name: fast, metric: tflops, where: {dtype: bf16}, above: 1, min_points: 1000}
    figures:
      - {kind: bars, y: tflops, where: {arm: sound}}
    """
)


@pytest.fixture
def plan_of(workdir):
    def plan_of(*overrides, text=STUDY):
        path = workdir.path / "experiments/mine.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return build_plan(["experiment=mine", *overrides], multirun=False)

    return plan_of


def labels(plan):
    return [point.label for point in plan.points]


def test_arms_and_cases_are_not_crossed(plan_of):
    plan = plan_of()
    assert labels(plan) == [
        "published dtype=fp32",
        "published dtype=bf16",
        "sound dtype=bf16 shape.m=16",
        "sound dtype=fp16 shape.m=8",
        "sound dtype=fp16 shape.m=24",
    ]
    assert [point.arm for point in plan.points] == ["published"] * 2 + ["sound"] * 3
    assert [point.config["shape"]["m"] for point in plan.points] == [64, 64, 16, 8, 24]
    assert plan.points[0].config["policy"]["iterations"] == 1000


@pytest.mark.parametrize(
    ("overrides", "kept"),
    [
        (["arm=sound"], [2, 3, 4]),
        (["dtype=BFloat16"], [1, 2]),
        (["dtype=fp32,fp16"], [0, 3, 4]),
        (["arm=published", "dtype=bf16"], [1]),
        (["shape.m=8"], [3]),
    ],
)
def test_value_of_the_studys_own_narrows_it(plan_of, overrides, kept):
    whole, narrowed = plan_of(), plan_of(*overrides)
    assert [(p.label, p.config) for p in narrowed.points] == [
        (whole.points[index].label, whole.points[index].config) for index in kept
    ]
    assert narrowed.study.narrowed
    assert not narrowed.study.changed


@pytest.mark.parametrize(("override", "dtype"), [("dtype=fp64", "fp64"), ("++dtype=bf16", "bf16")])
def test_other_value_changes_every_arm_and_is_recorded(plan_of, override, dtype):
    plan = plan_of(override, "tracking=none", "repeats=1")
    assert [point.config["dtype"]["name"] for point in plan.points] == [dtype] * 4
    assert plan.study.changed == [f"dtype={dtype}"]


def test_other_option_drops_the_keys_that_it_lacks(plan_of):
    assert {p.config["policy"]["name"] for p in plan_of("policy=sustained").points} == {"sustained"}


def test_quick_form_lies_over_the_arms_and_its_cpu_form_over_that(plan_of, monkeypatch):
    monkeypatch.setattr("gpuexp.planning.studies.arms.expected_gpu_name", lambda: "NVIDIA H200")
    on_gpu, on_cpu = plan_of("quick=true"), plan_of("quick=True", "placement.device=cpu")
    assert {point.config["shape"]["m"] for point in on_gpu.points} == {32}
    assert on_gpu.points[0].config["policy"]["iterations"] == 10
    assert len(on_gpu.points) == 4  # two cases became one
    assert (on_gpu.points[0].config["seed"], on_cpu.points[0].config["seed"]) == (0, 7)


@pytest.mark.parametrize(
    "text",
    [
        STUDY.encode("utf-8-sig"),
        STUDY.encode("utf-16"),
        STUDY.replace("\n", "\r\n").encode("utf-8-sig"),
        STUDY.replace("1000", "1e3"),
        STUDY.replace("1000", "'1e3'"),
        STUDY.replace("bf16", "BF16"),
        STUDY.replace("bf16", "bfloat16"),
        STUDY.replace("bf16", "torch.bfloat16"),
        STUDY.replace("[fp32, bf16]", "fp32, bf16"),
        STUDY.replace("  shape.size: 64", "  shape: {size: 64}"),
        f"---\n{STUDY}...\n",
    ],
)
def test_file_as_people_save_and_type_it_gives_the_same_plan(plan_of, text):
    clean, typed = plan_of(), plan_of(text=text)
    assert repr(typed.points) == repr(clean.points)
    assert repr(replace(typed.study, text="")) == repr(replace(clean.study, text=""))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[fp32, bf16]", "[fp32, bf16", "broken on line 13"),
        ("  shape.size: 64", "\tshape.size: 64", "line 4"),
        ("figures:", "sweep: {}\nfigures:", "duplicate key sweep"),
        ("Is it fast?", "!!python/object/apply:os.getcwd []", "constructor"),
        ("metric: tflops", "metric: tflop", "claim fast: There is no metric 'tflop'. Did you mean"),
        ("y: tflops", "y: watts", "figure 1: There is no metric 'watts'"),
        ("question:", "qestion:", "Did you mean 'question'"),
        ("question: Is it fast?", "", "'question' is missing"),
        ("above: 1", "abov: 1", "claim fast: There is no key 'abov'"),
        ("above: 1", "above: high", "must be a number"),
        ("above: 1", "near: 1", "'near' with 'within'"),
        ("above: 1", "near: 1, within: some", "such as 5%"),
        ("above: 1", "above: 2, below: 1", "Swap"),
        ("above: 1", "kind: trend, x: shape.m", "needs 'direction'"),
        ("above: 1", "above: 1, of: {dtype: fp32}", "takes no 'of'"),
        ("above: 1", "above: 1, kind: ratio", "two sides"),
        ("above: 1", "above: 0, kind: correlation, x: shape.mm", "Did you mean 'shape.m'"),
        ("where: {dtype: bf16}", "where: {dtyp: bf16}", "Did you mean 'dtype'"),
        ("where: {dtype: bf16}", "where: {dtype: fp64}", "No point of the study has dtype=fp64"),
        ("shape.size: 32", "shape.sze: 32", "quick: No point of this run has the key"),
        ("seed: 7", "seed: abc", "quick_cpu: arm published: seed=abc"),
        ("metric: tflops", "metric: mfu, below: 50", "Write 50% as 0.5"),
        ("above: 1", "above: 50%", "bounds are in %, but tflops is in TFLOP/s"),
        ("above: 1", "above: 3ms", "bounds are in s, but tflops is in TFLOP/s"),
        ("above: 1", "above: 3ms, below: 4W", "in both W and s"),
        ("above: 1", "kind: order, through: [sound], direction: falls", "two arms or selections"),
        ("above: 1", "kind: step, x: shape.m, by: 1, above: 1", "'by' is a factor"),
        ("figures:", "ladder: {sound: {}}\nfigures:", "An arm and a rung are both named"),
        ("figures:", "derived: [{name: a, multiply: 'tflops*2'}]\nfigures:", "neither a metric"),
        ("figures:", "derived: [{name: mfu, multiply: tflops}]\nfigures:", "has that name"),
        ("figures:", "derived: [{name: a, multiply: dtype}]\nfigures:", "must be a number"),
        ("figures:", "tables: [{rows: dtyp, values: mfu}]\nfigures:", "Did you mean 'dtype'"),
        (
            "figures:",
            "tables: [{rows: dtype, values: mfu, published: {fp64: 1}}]\nfigures:",
            "table 1: published: No point of the study has dtype=fp64",
        ),
        ("above: 1", "kind: trend, x: dtype, direction: rises", "x must be a number"),
        ("kind: bars", "kind: bars, color: mfu", "No point has the key 'mfu'"),
        ("{arm: sound}", "{arm: sond}", "Did you mean 'sound'"),
        ("kind: bars", "kind: pie", "one of bars"),
        ("{fast}", "{fats}", "not a claim"),
        ("[fp32, bf16]", "[fp33]", "arm published: dtype=fp33"),
        ("iterations: 1000", "iterations: -1", "arm published: policy.iterations=-1"),
        ("iterations: 1000", "iterationz: 1", "Did you mean 'policy.iterations'"),
        ("policy: burst", "policy: burst\n    policy.warmup: 2", "belongs to policy=fixed"),
        ("policy: burst", "repeats: 2", "whole study"),
        (STUDY, "", "'key: value' lines"),
        (STUDY, "- a list", "'key: value' lines"),
    ],
)
def test_mistake_gets_the_file_and_the_cause(plan_of, old, new, expected):
    with pytest.raises(ConfigError, match=r"mine\.yaml") as error:
        plan_of(text=STUDY.replace(old, new))
    assert expected in str(error.value)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["experiment=matmul_pek"], "Did you mean 'matmul_peak'"),
        (["experiment=matmul_peak,utilization"], "one at a time"),
        (["quick=true"], "Add experiment="),
        (["experiment=utilization", "quick=maybe"], "true or false"),
        (["experiment=utilization", "arm=tent"], "Did you mean 'tenth'"),
        (["experiment=utilization", "arm=one_thread", "workload.layout_a=col"], "Drop it"),
        (["experiment=matmul_peak", "dtype=fp16", "timer=graph"], "No point has"),
    ],
)
def test_bad_command_line_is_named(overrides, expected):
    with pytest.raises(ConfigError, match=expected):
        build_plan(overrides)


def test_study_is_found_by_path_and_in_a_config_dir(workdir):
    for name in ("elsewhere/a.yml", "conf/experiments/b.yaml", "conf/experiment/c.yaml"):
        workdir.write(name, STUDY)
    for typed in ("experiment=elsewhere/a.yml", "experiment=b", "+experiment=c"):
        assert len(build_plan([typed], ["conf"]).points) == 5


def test_hydras_own_experiment_files_and_labels_are_no_studies(workdir):
    workdir.write("conf/experiment/matmul_peak.yaml", "# @package _global_\nseed: 5\n")
    for typed in ("+experiment=matmul_peak", "experiment=matmul_peak"):
        plan = build_plan([typed], ["conf"])
        assert (plan.study, plan.points[0].config["seed"]) == (None, 5)
    [point] = build_plan(["+arm=left", "+quick=true"]).points
    assert point.config["arm"] == "left"


def test_plus_before_experiment_never_runs_the_default_workload_in_a_studys_place(workdir):
    assert build_plan(["+experiment=utilization"]).study.name == "utilization"
    with pytest.raises(ConfigError, match="no such study"):
        build_plan(["+experiment=first_try"])


def test_published_shapes_go_to_their_pipelines_in_both_versions():
    points = build_plan(["experiment=mfu_vs_power"]).points
    pipelines = ("relu", "affine_square", "two_products", "softmax", "three_products")
    for arm, high in (("version_1", 108000), ("version_2", 58000)):
        configs = [point.config for point in points if point.arm == arm]
        assert [c["workload"]["pipeline"] for c in configs] == [
            p for p in pipelines for _ in range(8)
        ]
        assert [(c["shape"]["index"], c["shape"]["high"]) for c in configs] == [
            (index, high) for index in range(40)
        ]
    first_two = [[point.config["shape"][name] for name in "mkn"] for point in points[:2]]
    assert first_two == [[25600, 2048, 5888], [4864, 37632, 29696]]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(SCALARS, inner))
CLAIM_KEYS = ("kind", "near", "within", "above", "where", "min_points", "hardware", "published")


@given(st.dictionaries(st.sampled_from(CLAIM_KEYS), VALUES, max_size=3))
def test_any_claim_is_refused_or_has_ordered_bounds(keys):
    data = {"question": "?", "claims": [{"name": "a", "metric": "mfu", "below": 1} | keys]}
    try:
        [claim] = read_section(StudyFile, data).claims
    except ConfigError:
        return
    assert claim.bounds[0] <= claim.bounds[1]
    assert all(isinstance(name, str) for name in claim.hardware)


LADDER = """
question: What does each change add?
sweep: {shape.size: 64}
ladder:
  plain: {about: As it was., policy: {name: fixed, warmup: 7}, quick: {shape.size: 8}}
  narrow: {dtype: bf16}
  larger: {shape.size: 128, policy.iterations: 9}
  bursts: {policy: burst}
"""


def rungs(plan):
    return {
        point.arm: (
            point.config["dtype"]["name"],
            point.config["shape"]["m"],
            point.config["policy"]["name"],
            point.config["policy"].get("warmup"),
        )
        for point in plan.points
    }


def test_rungs_add_up(plan_of):
    plan = plan_of(text=LADDER)
    assert rungs(plan) == {
        "plain": ("fp32", 64, "fixed", 7),
        "narrow": ("bf16", 64, "fixed", 7),
        "larger": ("bf16", 128, "fixed", 7),
        "bursts": ("bf16", 128, "burst", None),
    }
    assert list(plan.study.arms.values()) == ["As it was.", "", "", ""]
    assert rungs(plan_of("arm=larger", text=LADDER)) == {"larger": ("bf16", 128, "fixed", 7)}
    assert rungs(plan_of("quick=true", text=LADDER))["narrow"] == ("bf16", 8, "fixed", 7)


@pytest.mark.parametrize("kept", ["[plain, larger]", '"plain, larger"'])
def test_quick_form_can_leave_rungs_out(plan_of, kept):
    text = f"{LADDER}quick: {{arm: {kept}}}\n"
    plan = plan_of("quick=true", text=text)
    assert list(rungs(plan)) == ["plain", "larger"]
    assert (rungs(plan)["larger"][0], plan.study.narrowed) == ("bf16", ["arm=plain,larger"])
    assert list(rungs(plan_of("quick=true", "arm=narrow", text=text))) == ["narrow"]
    assert len(plan_of(text=text).points) == 4
    assert len(plan_of("quick=true", text=f"{text}quick_cpu: {{arm: null}}\n").points) == 4
    with pytest.raises(ConfigError, match=r"quick.*Did you mean 'plain'"):
        plan_of(text=f"{LADDER}quick: {{arm: plan}}\n")


def test_command_line_changes_one_arm_and_the_study_says_so(plan_of):
    plan = plan_of("arms.plain.shape.size=16", "quick=true", text=LADDER)
    assert [sizes[1] for sizes in rungs(plan).values()][:2] == [16, 8]
    assert plan.study.changed == ["arms.plain.shape.size=16"]
    with pytest.raises(ConfigError, match="Did you mean 'plain'"):
        plan_of("arms.plan.shape.size=16", text=LADDER)
