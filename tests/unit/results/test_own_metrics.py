import json
import math

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuexp
from gpuexp import Metric, Step
from gpuexp.analysis.points import Points, PooledPoint
from gpuexp.reporting.notes import notes_by_code
from gpuexp.reporting.sweep_table import summarize
from gpuexp.results.folder.sweep import FinishedPoint
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.metrics.registry import _LABELS, METRICS, describe, why_incomparable
from gpuexp.results.record import Record


def measured(**fields):
    return gpuexp.measure(Step(lambda: None, **fields), policy="fixed", device="cpu")


def as_point(record):
    return PooledPoint(record.point, None, {}, record.config, [FinishedPoint(None, {}, record)])


def with_own(values, **metrics):
    record = Record("p", {}, metrics={"time_s": 0.5, "time_ci": 0.1, **metrics})
    add_own_metrics(record, values)
    return record


def pooled(*records):
    return PooledPoint("p", None, {}, {}, [FinishedPoint(None, {}, record) for record in records])


@pytest.mark.parametrize("name", ["tokens_per_s", "loss_j", "my_bytes", "hit_share", "speed_w"])
def test_name_alone_gives_no_unit(name):
    assert describe(name).text(5000) == "5000"


@pytest.mark.parametrize(
    ("fields", "value", "cell"),
    [
        ({"unit": "tokens/s"}, 5000, "5000 tokens/s"),
        ({"unit": "tokens/s", "heading": "tokens/s"}, 5000, "5000"),
        ({"unit": "ms", "heading": "Wait (ms)", "format": ".1f"}, 2.25, "2.2"),
        ({"unit": "ms", "heading": "items"}, 2, "2.00 ms"),
        ({"unit": "s"}, -0.003, "-3.00 ms"),
        ({"unit": "s", "format": ".3f"}, 0.003, "0.003 s"),
        ({"unit": "B"}, 2**20, "1.00 MiB"),
        ({"unit": "share"}, 0.5, "50.0%"),
        ({"unit": "%"}, 50, "50.0 %"),
        ({"unit": "calls", "exact": True}, 3, "3 calls"),
    ],
)
def test_cell_says_its_unit_once(fields, value, cell):
    assert Metric("x", **fields).cell(value) == cell


@given(
    st.sampled_from([*METRICS.values(), Metric("x"), Metric("x", unit="a/s")]),
    st.floats(-1e30, 1e30).filter(lambda value: not 0 < abs(value) < 1e-30),
)
def test_any_value_is_written_with_its_sign(metric, value):
    assert metric.text(value).startswith("-") == (value < 0) or value == 0


def test_description_survives_the_record():
    metric = Metric("x", "Why", unit="a/s", better="lower", format=".1f", repeats="max", exact=True)
    stored = json.loads(json.dumps(with_own({metric: 1}).as_stored()))
    stored["method"]["metrics"]["x"]["from_a_later_release"] = 1
    assert describe("x", [Record.from_dict(stored)]) == metric


@pytest.mark.parametrize(
    "fields", [{"better": "more"}, {"repeats": "sum"}, {"format": "{:d}"}, {"unit": None}]
)
def test_bad_description_is_refused_by_name(fields):
    with pytest.raises(ValueError, match=f"The metric x.*{next(iter(fields))}"):
        Metric("x", **fields)


@pytest.mark.parametrize(("power", "half_width"), [(-1, 0.1), (1, 0.1), (2, 0.21)])
def test_interval_follows_from_what_the_function_read(power, half_width):
    record = with_own({"x": lambda metrics: 3 * metrics["time_s"] ** power, "constant": 2})
    estimate = pooled(record).estimate("x")
    assert estimate.value == 3 * 0.5**power
    assert estimate.high / estimate.value == pytest.approx(1 + half_width)
    assert pooled(record).estimate("constant").interval is None


@pytest.mark.parametrize(
    ("repeats", "value"), [("geometric", 4), ("mean", 5), ("min", 2), ("max", 8)]
)
def test_repeats_pool_as_declared(repeats, value):
    records = [with_own({Metric("x", repeats=repeats): each}) for each in (2, 8)]
    assert pooled(*records).value("x") == pytest.approx(value)


def test_metric_that_fails_costs_no_other_and_says_why():
    record = measured(
        metrics={
            "per_joule": lambda metrics: 1 / metrics["energy_j"],
            "broken": lambda _: 1 / 0,
            "undefined": math.nan,
            "text": "fast",
            "fine": numpy.float32(2),
            "twice": lambda metrics: 2 * metrics["fine"],
        }
    )
    assert (record.status, record.metrics["fine"], record.metrics["twice"]) == ("ok", 2, 4)
    notes = {
        code: entries[0].messages[0] for code, entries in notes_by_code([as_point(record)]).items()
    }
    assert "It needs energy_j" in notes["no per_joule"]
    assert "ZeroDivisionError" in notes["no broken"]
    assert "nan" in notes["no undefined"]
    assert "'fast'" in notes["no text"]
    json.dumps(record.as_stored(), allow_nan=False)


@pytest.mark.parametrize("name", ["time_s", "power_w", "status", "seed", "top@5", "shape.m", ""])
def test_name_that_would_hide_another_number_is_refused(name):
    with pytest.raises(ValueError, match="step's metric"):
        measured(metrics={name: 1})


def test_values_in_different_units_never_meet():
    units = ("ms", "us")
    records = [measured(metrics={Metric("wait", unit=u, heading=u): 2}) for u in units]
    assert "ms and us" in why_incomparable("wait", records)
    cells = summarize(Points(map(as_point, records)), []).numbers
    assert cells["wait"] == ["2.00 ms", "2.00 us"]


def test_heading_that_is_taken_hides_no_column():
    record = measured(bytes=8, metrics={Metric("written", unit="GB/s", heading="GB/s"): 7})
    cells = summarize(Points([as_point(record)]), []).numbers
    assert cells["written"] == ["7.00 GB/s"]
    assert cells["GB/s"] != ["7.00"]


def test_tables_are_kept_or_explained():
    rows = [{"a": numpy.int64(1), "b": math.inf}]
    record = measured(tables={"kept": lambda: rows, "samples": rows, "../up": rows, "flat": [1]})
    assert record.tables == {"kept": [{"a": 1, "b": None}]}
    assert {"samples.csv", "../up.csv", "flat.csv"} <= record.unavailable.keys()


def test_table_cannot_overwrite_the_samples_of_a_kernels_reference():
    record = measured(tables={"reference_samples": [{"a": 1}]})
    assert not record.tables
    assert "reference_samples.csv" in record.unavailable


def test_every_label_belongs_to_a_built_in_metric():
    assert _LABELS.keys() <= METRICS.keys()
