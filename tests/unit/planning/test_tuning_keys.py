import math

import pytest

from gpuexp.analysis.tuned import _as_typed
from gpuexp.errors import ConfigError
from gpuexp.planning.building import build_plan
from gpuexp.results.record import Record
from gpuexp.results.tuning import Standings, Tuning
from gpuexp.runner.search import Search
from harness.paths import DATA, ROOT

SIZES, GOAL = "shape.size=range(1,201)", "tune.minimize=time_s"


def test_tuning_is_the_plans_and_no_points():
    plan = build_plan([SIZES, "tune.maximize=tflops", "tune.at_most.rel_error=1e-3", "repeats=5"])
    assert plan.tuning == Tuning("tflops", True, 50, {"rel_error": 1e-3}, {}, 5, 0, 200)
    assert (len(plan.points), "tune" in plan.points[0].config) == (200, False)
    assert build_plan([]).to_dict()["tuning"] is None


def test_a_study_can_tune(workdir):
    workdir.write("s.yaml", "question: Which?\nsweep: {dtype: [fp32, bf16], tune.minimize: time_s}")
    assert build_plan(["experiment=s.yaml"]).tuning.trials == 2


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([GOAL], "has one point"),
        ([SIZES, "tune.trials=5"], "needs a goal"),
        ([SIZES, GOAL, "tune.maximize=tflops"], "not both"),
        ([SIZES, GOAL, "tune.trials=0"], "greater than 0"),
        ([SIZES, GOAL, "tune.trials=5,6"], "whole sweep"),
        ([SIZES, GOAL, "tune.at_most.power_w=300W"], "must be a number"),
        ([SIZES, GOAL, "placement.devices=all"], "placement.device"),
        ([SIZES, "tune.minimise=time_s"], "Did you mean 'tune.minimize'"),
    ],
)
def test_bad_keys_are_refused(overrides, cause):
    with pytest.raises(ConfigError, match=cause):
        build_plan([text.replace("201", "3") for text in overrides])


def test_without_optuna_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("gpuexp.planning.plan.find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"pip install 'gpuexp\[tune\]'"):
        build_plan(["shape.size=1,2", GOAL])


@pytest.mark.parametrize(
    "value", [3, 0.5, None, True, "a.b", "2.10", "a,b", "it's", "true", [1, "x"]]
)
def test_a_winners_override_gives_its_value_back(value):
    overrides = [
        "workload=custom",
        "workload.factory=math.sin",
        f"workload.args.x={_as_typed(value)}",
    ]
    assert build_plan(overrides).points[0].config["workload"]["args"] == {"x": value}


def test_search_tries_each_point_of_a_ragged_grid_once():
    grid = [{"kind": "a", "x": x} for x in range(9)] + [{"kind": kind} for kind in ("b", [1], None)]
    search, tried = Search(grid, seed=0), []
    for _ in grid:
        tried.append(search.ask())
        search.tell(tried[-1], math.inf if tried[-1] % 3 else tried[-1])
    assert sorted(tried) == list(range(len(grid)))


def test_if_no_finalist_holds_up_the_next_get_their_turn():
    def record(cost, status="ok"):
        return Record("", {}, status=status, metrics={"cost": cost})

    tuning = Tuning("cost", False, 4, {}, {}, 2, 0, 9)
    records = {(index, 0): record(index + 1) for index in range(4)}
    records |= {(index, 1): record(1, "failed") for index in range(3)}
    assert (
        Standings(tuning, "", records).next_repeat(),
        Standings(tuning, "", records).winner,
    ) == (
        (3, 1),
        None,
    )
    records |= {(3, 1): record(4), (3, 2): record(4)}
    assert Standings(tuning, "", records).winner == 3


def test_a_quarter_of_the_trials_find_the_best_of_a_triton_product_on_an_h100(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from tuning import replay

    gaps_percent = replay(DATA / "h100_tiled_product_times.csv", range(5))
    assert sum(gap <= 2 for gap in gaps_percent) >= 4


@pytest.mark.parametrize(
    ("overrides", "size_keys"),
    [
        (["shape.size=64,128", GOAL], ["shape.size"]),
        (["shape.size=64,128", "tune.minimize=energy_j"], ["shape.size"]),
        (["shape.size=64,128", "tune.maximize=tflops"], []),  # a rate can be compared across sizes
        ([GOAL], []),
    ],
)
def test_each_size_has_a_search_of_its_own(overrides, size_keys):
    assert build_plan(["dtype=fp32,bf16", *overrides]).tuning.size_keys == size_keys
