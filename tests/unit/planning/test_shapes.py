import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp import ConfigError
from gpuexp.planning.building import build_plan
from gpuexp.planning.expansion import parse_bytes, sample_shapes

UNITS = {"": 1, "B": 1, "KB": 10**3, "kib": 2**10, "MiB": 2**20, " GB": 10**9, "Gi": 2**30}


def shapes(*overrides, keys="mnk"):
    points = build_plan(overrides).points
    return [tuple(point.config["shape"][key] for key in keys) for point in points]


def test_log_uniform_sampler_draws_the_published_shapes():
    bounds = ["shape.low=2000", "shape.high=108000", "shape.multiple=256", "shape.count=40"]
    drawn = shapes("shape=log_uniform", "shape.seed=42", *bounds, keys="mkn")
    assert drawn[:2] == [(25600, 2048, 5888), (4864, 37632, 29696)]
    assert len(drawn) == 40
    some = shapes("shape=log_uniform", "seed=42", "shape.index=range(8,16)", *bounds, keys="mkn")
    assert some == drawn[8:16]


def test_sampler_sweeps_like_any_other_key():
    plan = build_plan(["shape=uniform", "shape.count=2", "dtype=fp16,bf16", "shape.k=7"])
    assert plan.swept_keys == ["dtype", "shape.index"]
    first, second, third, _ = (point.config["shape"] for point in plan.points)
    assert first == third != second
    assert first["k"] == second["k"] == 7


def test_listed_shapes():
    listed = "shape.shapes=[[1,2,3],{size:4,batch:2},{bytes:1KiB}]"
    assert shapes("shape=list", listed, keys=("m", "n", "k", "batch", "bytes")) == [
        (1, 2, 3, None, None),
        (4, 4, 4, 2, None),
        (None, None, None, None, 1024),
    ]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("shape=list", "needs shapes"),
        ("shape=list shape.shapes=[[1,2]]", "Write each shape"),
        ("shape=list shape.shapes=[[1,2,0]]", "above 0"),
        ("shape=list shape.shapes=[{rows:2}]", "Write each shape"),
        ("shape=uniform shape.index=8", "there are 8"),
        ("shape=uniform shape.low=5000", "shape.high"),
        ("shape.bytes=-4", "4KiB"),
        ("shape.bytes=4K", "4KiB"),
        ("shape.bytes=0.5", "whole number"),
    ],
)
def test_bad_shapes(overrides, expected):
    with pytest.raises(ConfigError, match=expected):
        build_plan(overrides.split())


@pytest.mark.parametrize(
    ("option", "text", "expected"),
    [
        ("shape=own", "index: 1", "shape=own needs shapes"),
        ("shape=own", "index: 0\nshapes: 3", "shape=own needs shapes"),
        ("shape=own", "index: a\nshapes: [[1,2,3]]", "there are 1 shapes"),
        ("experiment=own", "# @package _global_\nshape: ${seed}", "'key: value' lines belong"),
        ("experiment=own", "# @package _global_\ndefaults: [override /shape: null]", "no shape"),
    ],
)
def test_bad_shapes_in_a_users_option(tmp_path, option, text, expected):
    path = tmp_path / f"{option.replace('=', '/')}.yaml"
    path.parent.mkdir()
    path.write_text(text + "\n")
    with pytest.raises(ConfigError, match=expected):
        build_plan([option], [tmp_path])


def test_sizes_in_bytes_as_overrides():
    sizes = shapes("shape.bytes=4096,4KiB,1GB,1.5MiB,1e9", keys=["bytes"])
    assert sizes == [(4096,), (4096,), (10**9,), (3 * 2**19,), (10**9,)]


@given(st.integers(1, 10**9), st.sampled_from(list(UNITS)))
def test_any_size_with_any_unit(count, unit):
    assert parse_bytes(f"{count}{unit}") == count * UNITS[unit]


@given(
    st.sampled_from(["uniform", "log_uniform"]),
    st.lists(st.integers(1, 10**5), min_size=3, max_size=3).map(sorted),
    st.integers(0, 100),
)
def test_samples_are_multiples_within_their_bounds(distribution, sizes, seed):
    multiple, low, high = sizes
    for shape in sample_shapes(distribution, 5, low, high, multiple, seed):
        assert all(
            low - multiple < size <= high and size % multiple == 0 for size in shape.values()
        )
