import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.referee import interleaved
from gpuexp.referee.judging import accuracy, tolerance
from gpuexp.referee.judging.accuracy import ExactResult, RelError
from gpuexp.referee.judging.diagnosis import error_locations, likely_cause
from harness.refereed import assert_passed, assert_rejected

SHAPES = st.lists(st.integers(1, 7), max_size=3)


@given(SHAPES, st.integers(0, 100), st.sampled_from([7, 2**24]))
def test_norm_is_the_relative_error_however_the_result_is_cut_up(shape, seed, piece):
    truth = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    result = truth.bfloat16()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accuracy, "_CHUNK_ELEMENTS", piece)
        found, errors = (
            ExactResult(truth).error_of(result),
            ExactResult(truth).element_errors(result),
        )
    assert found.norm == pytest.approx(float((result - truth).norm() / truth.norm()))
    assert (found.worst, errors.shape) == (pytest.approx(float(errors.max())), truth.shape)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_one_value_that_is_not_finite_is_infinitely_far(value):
    truth = torch.tensor([1.0, 2.0, -math.inf], dtype=torch.float64)
    assert ExactResult(truth).error_of(truth.float()) == RelError(0, 0)
    assert ExactResult(truth).error_of(torch.tensor([1, value, -math.inf])).norm == math.inf
    assert ExactResult(truth).error_of(torch.tensor([1, 2, value])).norm == math.inf


@pytest.mark.parametrize("name", ["FP32", "FP16", "BF16", "FP8"])
def test_each_precisions_rounding_is_what_torch_gives(name):
    precision, values = getattr(tolerance, name), torch.randn(20_000, dtype=torch.float64)
    found = ExactResult(values).error_of(values.to(precision.dtype))
    assert found.norm == pytest.approx(precision.rounding, rel=0.1)


def test_every_precision_that_fits_an_error_is_named():
    truth = torch.randn(1000, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    got = (3 * truth).half().double() / 3

    def damped(precision):  # as in a function that is flat in its inputs
        return precision.rounding / 8

    hint = likely_cause(got, ExactResult(truth), got != truth, tolerance.FP32, False, damped, bool)
    assert "error that fp16 or bf16 causes" in hint


@pytest.mark.parametrize(
    ("name", "lower"),
    [("FP64", "FP32"), ("FP32", "FP16"), ("TF32", "BF16"), ("FP16", "BF16"), ("BF16", "FP8")],
)
def test_tolerance_lies_between_a_precision_and_the_next_lower(name, lower):
    precision, lower = getattr(tolerance, name), getattr(tolerance, lower)
    for own in (0, precision.rounding, 2 * precision.rounding):
        limit = tolerance.limits_for(precision, RelError(own, own), 10**6).norm
        assert 3 * precision.rounding < limit < 0.75 * lower.rounding


@pytest.mark.parametrize(
    ("shape", "place", "text"),
    [
        ((9, 9), (4,), "in row 4:"),
        (
            (9, 9),
            (slice(None), -1),
            "in the last column (8), as from a wrong mask on the last tile",
        ),
        ((9, 9), (slice(None), slice(None, None, 2)), "in one column in 2, from 0 on"),
        ((2, 3, 8), (1, slice(None), slice(2, 5)), "positions 2 to 4 of dimension 2"),
        ((100,), (slice(96, None),), "in the last 4 elements (96 to 99)"),
        ((9, 9), (), "everywhere: 81 of 81"),
    ],
)
def test_errors_are_placed(shape, place, text):
    is_wrong = torch.zeros(shape, dtype=torch.bool)
    is_wrong[place] = True
    assert text in error_locations(is_wrong)


def test_timed_calls_with_large_results_are_checked_in_part(monkeypatch):
    monkeypatch.setitem(interleaved._CHECKED_ELEMENTS, "cpu", 1000)
    assert_rejected("idle_once_timed", "cpu")
    assert_rejected("spoils_its_input_once_timed", "cpu")
    assert_passed("quantizes_by_the_reciprocal", "cpu")
