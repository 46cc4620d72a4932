"""A table shows the sizes that a user's factory used, and leads with the items that it names."""

import copy
import pickle
import sys
from dataclasses import replace

import pytest
import torch

import gpuexp
from gpuexp.analysis.descriptions import shape_text
from gpuexp.measuring.environment import host_environment, new_record
from gpuexp.measuring.measurement import describe_process, measure_step
from gpuexp.measuring.point import build_step
from gpuexp.planning.building import build_plan
from gpuexp.workloads.base import Shape
from gpuexp.workloads.custom.watched_shape import call_watching

FACTORIES = """
    import dataclasses, gpuexp

    def images(device, dtype, shape):
        batch = shape.batch
        return lambda: batch

    def late(device, dtype, shape):
        return lambda: shape.batch

    def product(device, dtype, shape):
        sizes = dataclasses.asdict(shape)
        return lambda: sizes

    def both(device, dtype, shape, batch=4):
        return gpuexp.Step(lambda: None, items=batch)

    def text(device, dtype, seq, batch=1):
        return gpuexp.Step(lambda: None, tokens=batch * seq)

    def lone(device):
        return lambda: None

    def faulty(device, dtype):
        return len(5)
"""


def measured(workdir, factory, *overrides):
    workdir.write("sized.py", FACTORIES)
    quick = ["workload=custom", f"workload.factory=sized.{factory}", "policy=fixed", "monitor=none"]
    record, cpu = (
        new_record(build_plan([*quick, *overrides]).points[0], host_environment()),
        torch.device("cpu"),
    )
    describe_process(record, cpu)
    measure_step(record, cpu, lambda: build_step(record.config, cpu))
    return record


@pytest.fixture(autouse=True)
def importable(workdir, monkeypatch):
    monkeypatch.syspath_prepend(workdir.path)
    yield
    sys.modules.pop("sized", None)


@pytest.mark.parametrize(
    ("factory", "overrides", "shown", "is_ignored"),
    [
        ("images", ["shape.batch=128"], "batch=128", False),
        ("late", ["shape.batch=128"], "batch=128", False),
        ("images", ["shape.batch=128", "shape.size=512"], "batch=128", False),  # as on a rerun
        ("images", ["shape.batch=128", "shape.m=64"], "batch=128", True),
        ("images", ["shape.seq=9"], "batch=1", True),
        ("product", ["shape.batch=2"], "2 of 512×512×512", False),
        ("text", ["shape.seq=9", "shape.batch=2"], "seq=9, batch=2", False),
    ],
)
def test_only_sizes_that_the_step_used_are_shown(workdir, factory, overrides, shown, is_ignored):
    record = measured(workdir, factory, *overrides)
    assert (shape_text(record), "shape_ignored" in record.finding_codes) == (shown, is_ignored)


def test_tokens_and_the_batch_become_rates(workdir):
    metrics = measured(workdir, "text", "shape.seq=9", "shape.batch=2").metrics
    assert metrics["tokens_per_s"] * metrics["time_s"] == pytest.approx(18)
    metrics = measured(workdir, "images", "shape.batch=2").metrics
    assert metrics["items_per_s"] * metrics["time_s"] == pytest.approx(2)
    assert "items_per_s" not in measured(workdir, "images").metrics


def test_stored_default_of_the_shape_does_not_replace_the_factorys_own_batch(workdir):
    metrics = measured(workdir, "both", "shape.batch=1").metrics
    assert metrics["items_per_s"] * metrics["time_s"] == pytest.approx(4)


@pytest.mark.parametrize("count", [0, -1, "8", True, float("nan")])
def test_count_must_be_a_positive_number(count):
    with pytest.raises(ValueError, match="a number above 0"):
        gpuexp.Step(print, tokens=count)


def test_watched_shape_behaves_as_any_other():
    shape = Shape(1, 2, 3, own={"seq": 4})
    kept, read, is_kept = call_watching(lambda seen: (seen["seq"], seen.m) and seen, shape)
    assert (read, is_kept, kept, kept.seq) == ({"seq", "m"}, True, shape, 4)
    assert (vars(kept), type(replace(kept))) == (vars(shape), Shape)
    assert call_watching(lambda seen: seen == shape and isinstance(seen, Shape), shape)[0]


@pytest.mark.parametrize(
    "copier", [copy.deepcopy, replace, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_copy_of_a_watched_shape_is_plain_and_may_use_any_size(copier):
    shape = Shape(1, 2, 3, own={"seq": 4})
    made, read, _ = call_watching(copier, shape)
    assert (type(made), made, made.seq) == (Shape, shape, 4)
    assert read >= {"m", "n", "k", "batch", "seq"}
    assert call_watching(lambda seen: replace(seen, m=9).m, shape)[0] == 9


@pytest.mark.slow
def test_factory_can_compile_a_step_that_reads_the_shape():
    def factory(shape):
        step = torch.compile(lambda x: x[: shape.m] * shape.seq, backend="eager", fullgraph=True)
        step(torch.ones(3))
        return step

    step, *_ = call_watching(factory, Shape(2, 2, 2, own={"seq": 4}))
    assert step(torch.ones(3)).tolist() == [4, 4]


@pytest.mark.parametrize(
    ("factory", "overrides", "expected"),
    [
        ("lone", [], r"sized.lone takes \(device\), and was called with \(device, dtype\)"),
        ("text", [], "missing a required argument: 'seq'.*workload.args.NAME"),
        ("images", ["+workload.args.wide=1"], r"with \(device, dtype, wide=..., shape=...\)"),
        ("faulty", [], "^object of type 'int' has no len"),
    ],
)
def test_factory_that_does_not_fit_the_call_is_told_so(workdir, factory, overrides, expected):
    with pytest.raises(TypeError, match=expected):
        measured(workdir, factory, *overrides)
