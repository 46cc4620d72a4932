import subprocess
import sys

import pytest
import yaml
from omegaconf import OmegaConf

from gpuexp import ConfigError
from gpuexp.config.catalog import Catalog
from gpuexp.planning.building import build_plan
from gpuexp.planning.forecast import forecast
from gpuexp.planning.listing import describe_config
from gpuexp.planning.rules import sharing_key
from gpuexp.workloads.lookup import built_in_workloads, ranks_of, workload_spec
from gpuexp.workloads.spec import WorkloadSpec

SIZED = {"sizes": {"seq_len": {"meaning": "Tokens", "default": 64}, "layers": None}}


def planned(tmp_path, spec, *overrides, **keys):
    (tmp_path / "workload").mkdir(exist_ok=True)
    option = {"_target_": "json.JSONDecoder", "count": 3, "_spec_": spec, **keys}
    (tmp_path / "workload/mine.yaml").write_text(yaml.safe_dump(option))
    return build_plan(["workload=mine", "placement.device=cpu", *overrides], [tmp_path])


def test_a_built_in_workload_has_its_keys_and_defaults_in_its_class():
    catalog = Catalog()
    assert {*built_in_workloads()} == {f"workload/{name}" for name in catalog.files["workload"]}
    for base, kind in built_in_workloads().items():
        option = OmegaConf.to_container(catalog.compose({"workload": base[9:]})[0].workload)
        assert option == vars(kind()) | {"_base_": base, "_target_": None}
        spec = workload_spec(option)
        assert {spec.variant_key, *spec.incidental_keys} - {None} <= option.keys()


def test_a_config_names_no_module_of_gpuexp(tmp_path):
    (tmp_path / "timer").mkdir()
    (tmp_path / "timer/mine.yaml").write_text("_target_: gpuexp.timers.wall.WallTimer")
    [point] = build_plan(["timer=mine", "disturbance=memory"], [tmp_path]).points
    assert "gpuexp." not in repr(point.config)
    assert point.config["timer"] == {"name": "mine", "_base_": "timer/wall"}


@pytest.mark.parametrize("keys", [{"compile": True}, {"factory": "acme"}, {"direction": "peer"}])
def test_nothing_is_guessed_from_a_plugins_keys(tmp_path, keys):
    [point] = planned(tmp_path, None, **keys).points
    assert workload_spec(point.config["workload"]) == WorkloadSpec(sizes=None)


def test_a_plugin_says_what_it_extends(tmp_path):
    [point] = planned(tmp_path, None, _base_="workload/collective", ranks=3).points
    assert ranks_of(point.config).count == 3
    assert "mode" not in point.config["workload"]  # its constructor may not take that
    with pytest.raises(ConfigError, match=r"_base_ is gemm\. Name one of .*workload/gemm"):
        planned(tmp_path, None, _base_="gemm")


def test_specs_import_no_torch():
    code = "import sys, gpuexp.config.schema; print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.parametrize(
    ("overrides", "sizes"),
    [
        ([], [(64, None)]),
        (["shape.seq_len=8,1e3", "shape.layers=2"], [(8, 2), (1000, 2)]),
        (["shape=list", "shape.shapes=[{seq_len:8},{layers:2}]"], [(8, None), (64, 2)]),
        (["shape=list", "shape.shapes=[{seq_len:8}]", "shape.seq_len=9"], [(9, None)]),
        (["shape=uniform", "shape.count=2"], [(64, None)] * 2),
    ],
)
def test_declared_sizes_are_keys_of_the_shape(tmp_path, overrides, sizes):
    shapes = [point.config["shape"] for point in planned(tmp_path, SIZED, *overrides).points]
    assert [(shape["seq_len"], shape["layers"]) for shape in shapes] == sizes


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("shape.seq_len=0", "greater than 0"),
        ("shape.seq_len=long", "a whole number"),
        ("shape.seq_ln=8", "Did you mean 'shape.seq_len'"),
        ("workload=gemm shape.seq_len=8", "It belongs to workload=mine"),
    ],
)
def test_declared_size_is_checked(tmp_path, override, message):
    with pytest.raises(ConfigError, match=message):
        planned(tmp_path, SIZED, *override.split())


def test_listing_shows_a_declared_size(tmp_path):
    planned(tmp_path, SIZED)
    keys = describe_config(Catalog([tmp_path]))["groups"]["workload"]["mine"]["keys"]
    assert keys["shape.seq_len"] == {"default": 64, "description": "Tokens"}
    assert set(keys) == {"workload.count", "shape.seq_len", "shape.layers"}


def test_any_workload_takes_an_added_size_that_is_no_typo():
    points = build_plan(["+shape.seq=1,2", "++shape.batches=3"]).points
    assert [(p.config["shape"]["seq"], p.config["shape"]["batches"]) for p in points] == [
        (1, 3),
        (2, 3),
    ]
    with pytest.raises(ConfigError, match=r"Did you mean 'shape.batch'.*\+\+shape.batches"):
        build_plan(["+shape.batches=3"])
    with pytest.raises(ConfigError, match=r"write \+shape.heads=VALUE"):
        build_plan(["shape.heads=3"])
    assert build_plan(["+shape.heads=3"]).points[0].config["shape"]["heads"] == 3


def test_declared_needs_reach_the_planner(tmp_path):
    def point(spec):
        [only] = planned(tmp_path, spec, "share_process=true", "workload.count=4").points
        return only.config

    assert sharing_key(point({}), 0) is not None
    assert sharing_key(point({"needs_own_process": True}), 0) is None
    assert ranks_of(point({})) is None
    assert ranks_of(point({"ranks": {"count": "${workload.count}"}})).count == 4


def test_declared_cost_reaches_the_dry_run(tmp_path):
    unknown, known = (
        forecast(planned(tmp_path, spec, "policy=fixed")) for spec in ({}, {"cost": {"time_s": 2}})
    )
    assert (unknown.unknown_steps, known.unknown_steps) == (1, 0)
    assert known.total_s - unknown.total_s >= 2 * 23


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"size": {}}, "Did you mean 'sizes'"),
        ({"sizes": {"seq": {"defualt": 1}}}, "Did you mean 'default'"),
        ({"sizes": {"seq": {"default": 0}}}, "1 or more"),
        ({"sizes": {"seq": 64}}, "not valid"),
        ({"sizes": {"index": None}}, "shape.index is taken"),
        ({"variant_key": "cuont"}, "Did you mean 'count'"),
        ({"ranks": {"count": 1}}, "2 or more"),
        ({"needs_own_process": "perhaps"}, "needs_own_process"),
        ("text", "not valid"),
    ],
)
def test_bad_spec_is_named(tmp_path, spec, message):
    with pytest.raises(ConfigError, match=message):
        planned(tmp_path, spec)
