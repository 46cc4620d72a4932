"""A value means the same on the command line, in a study and in an option's file."""

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from gpuexp import ConfigError
from gpuexp.config.axes import typed_values
from gpuexp.config.values import read_values
from gpuexp.planning.building import build_plan
from gpuexp.results.record import flat_keys

CUSTOM = ["workload=custom", "workload.factory=json.loads"]
OPTION = "# @package _global_\ndefaults:\n  - override /policy: fixed\npolicy:\n  iterations: 7\n"


def values(plan, key):
    return [flat_keys(point.config)[key] for point in plan.points]


def study(tmp_path, *lines, claims=""):
    sweep = [line.replace("=", ": ") for line in CUSTOM] + list(lines)
    path = tmp_path / "study.yaml"
    path.write_text("question: Why?\nsweep:\n" + "".join(f"  {x}\n" for x in sweep) + claims)
    return f"experiment={path}"


def option(tmp_path, text, encoding="utf-8"):
    (tmp_path / "experiment").mkdir(exist_ok=True)
    (path := tmp_path / "experiment/mine.yaml").write_text(text, encoding=encoding)
    return path


@pytest.mark.parametrize(
    ("key", "typed", "expected"),
    [
        ("workload.args.x", "0123456", "0123456"),
        ("workload.args.x", "1234e56", "1234e56"),
        ("workload.args.x", "2026_12_26", "2026_12_26"),
        ("workload.args.x", "2026-12-26", "2026-12-26"),
        ("workload.args.x", "12:30", "12:30"),
        ("workload.args.x", "0x10", "0x10"),
        ("workload.args.x", "1_000_000", 10**6),
        ("workload.args.x", "1e-3", 0.001),
        ("workload.args.x", "0.50", 0.5),
        ("workload.args.x", "True", True),
        ("workload.args.x", "null", None),
        ("workload.args.x", "'2.10'", "2.10"),
        ("workload.args.x", "'a, b'", "a, b"),
        ("workload.args.x", "données/Bob's (old)", "données/Bob's (old)"),
        ("shape.size", "0064", 64),
        ("seed", "010", 10),
        ("timeout_s", "012.5", 12.5),
        ("share_process", "yes", True),
        ("output_dir", "2026_12_26", "2026_12_26"),
        ("output_dir", "1.10", "1.10"),
        ("output_dir", "~/Mes résultats (2)", "~/Mes résultats (2)"),
        ("tracking.experiment", "1e3", "1e3"),
        ("tracking.experiment", "off", "off"),
        ("tracking.uri", "pg://h/db?a=1&b=2", "pg://h/db?a=1&b=2"),
        ("policy.cache", "Cold", "cold"),
        ("placement.device", "CPU", "cpu"),
    ],
)
def test_value_means_the_same_wherever_it_is_typed(tmp_path, key, typed, expected):
    *groups, name = key.split(".")
    nested = "".join(f"{'  ' * depth}{group}:\n" for depth, group in enumerate(groups))
    path = option(tmp_path, f"# @package _global_\n{nested}{'  ' * len(groups)}{name}: {typed}\n")
    for overrides in (
        [*CUSTOM, f"{key}={typed}"],
        [study(tmp_path, f"{key}: {typed}")],
        [*CUSTOM, f"experiment={path}"],
    ):
        assert repr(values(build_plan(overrides), key)) == repr([expected]), overrides


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("2.1, 2.10, 3", ["2.1", "2.10", "3"]),
        ("[2.1], [2.10]", [["2.1"], ["2.10"]]),
        ("1, 01", [1, "01"]),
        ("on, off, NO", ["on", "off", "NO"]),
        ("0.10, 0.20", [0.1, 0.2]),
    ],
)
def test_two_values_stay_two(tmp_path, typed, expected):
    key = "workload.args.x"
    for overrides in (
        [*CUSTOM, f"{key}={typed}"],
        [*CUSTOM, f"{key}=choice({typed})"],
        [study(tmp_path, f"{key}: [{typed}]")],
    ):
        plan = build_plan(overrides)
        assert values(plan, key) == expected
        assert len({point.label for point in plan.points}) == len(expected)


def test_version_is_picked_by_how_it_is_written(tmp_path):
    claim = "claims: [{name: a, metric: time_s, below: 1, where: {workload.args.v: 2.10}}]"
    chosen = study(
        tmp_path, "workload.args.v: [2.1, 2.10]", "policy.cache: [hot, cold]", claims=claim
    )
    plan = build_plan([chosen, "workload.args.v=2.10", "policy.cache=Cold"])
    assert (values(plan, "workload.args.v"), plan.study.changed) == (["2.10"], [])
    assert plan.study.claims[0].where == {"workload.args.v": ["2.10"]}


def test_reading_that_may_surprise_is_said(tmp_path):
    [notice] = build_plan([*CUSTOM, "workload.args.v=2.9,2.10", "timeout_s=10.50"]).notices
    assert "2.10 is read as the number 2.1" in notice
    [notice] = build_plan([study(tmp_path, "workload.args.fused: off")]).notices
    assert "write false" in notice


def test_thousands_separator_is_not_taken_for_a_sweep():
    with pytest.raises(ConfigError, match="Write 1,024 as 1024"):
        build_plan(["shape.size=1,024"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("---\n" + OPTION, "utf-8"),
        ("%YAML 1.1\n--- # mine\n# A comment\n" + OPTION + "...\n", "utf-8"),
        (OPTION + "tracking:\n---\n", "utf-8"),
        (OPTION.replace("\n", "\r\n"), "utf-8-sig"),
        (OPTION, "utf-16"),
    ],
)
def test_option_file_as_editors_save_it(tmp_path, text, encoding):
    path = option(tmp_path, text, encoding)
    for overrides in ("experiment=mine", "+experiment=mine", f"experiment={path}"):
        [point] = build_plan([overrides], [tmp_path]).points
        assert point.config["policy"]["iterations"] == 7
        assert point.config["tracking"]["name"] == "mlflow"


def test_empty_heading_in_a_study_changes_nothing(tmp_path):
    assert values(build_plan([study(tmp_path, "tracking:")]), "tracking") == ["mlflow"]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("dtype: bf16", "override /dtype"), ("seed: 1\nseed: 2", "duplicate"), ("---\na: 1", "'---'")],
)
def test_mistake_is_blamed_on_the_users_file(tmp_path, ending, expected):
    path = option(tmp_path, OPTION + ending)
    with pytest.raises(ConfigError, match=expected) as refusal:
        build_plan([f"experiment={path}"])
    assert str(path) in str(refusal.value)
    assert "conf/" not in str(refusal.value)


WORDS = st.sampled_from(["a", "b c", "1", "-2.5", "1e3", "true", "null", "'x,]'", '"1"', r"a\,b"])
VALUES = st.recursive(
    WORDS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{','.join(items)}]")
        | inner.map(lambda item: f"{{k: {item}}}")
    ),
    max_leaves=6,
)


@given(VALUES)
def test_hydras_grammar_keeps_its_meaning(text):
    expected = OverridesParser.create().parse_override(f"k={text}").value()
    assert read_values("k", typed_values("k", text)) == [expected]
