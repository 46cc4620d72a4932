"""An error keeps its reason, in the record and in the one line that a table shows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.errors import UserCodeError
from gpuexp.measuring.point import status_of
from gpuexp.referee.loading.source import blamed_on
from gpuexp.support.words import gist

SOURCE = "".join(f"    x{number} = tl.load(pointer + {number})\n" for number in range(80))
TRITON = f"at 3:11:\ndef kernel(x):\n{SOURCE}           ^\n"
BUILD_LOG = "[1/3] nvcc -c mine.cu -o mine.o -O3\n" * 40


def raised_from(cause, error):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (RuntimeError(f"{TRITON}arange's range must be a power of 2"), "must be a power of 2"),
        (RuntimeError("at 3:11:\n    y = f(x)\n    ^\nNameError('f is not defined')"), "f is not"),
        (raised_from(ValueError("Cannot broadcast"), RuntimeError(TRITON)), "Cannot broadcast"),
        (
            RuntimeError(f"Error building 'm':\n{BUILD_LOG}mine.cu(7): error: no z\n{BUILD_LOG}"),
            "mine.cu(7): error: no z",
        ),
        (
            RuntimeError("backend='inductor' raised:\nKeyError: 'a'\n\nSet A=1\nor B=1"),
            "KeyError: 'a'",
        ),
        (
            RuntimeError("CUDA error: an illegal address\nIt may\nbe\nreported late"),
            "illegal address",
        ),
        (ValueError("Bad config.\nheads must divide the width"), "heads must divide"),
    ],
    ids=range(7),
)
def test_reason_survives(error, reason):
    status, stored = status_of(error)
    assert (status, reason in gist(stored)) == ("failed", True), gist(stored)
    assert len(stored) < 1500
    assert len(gist(stored)) < 500


@given(st.text())
def test_gist_is_one_line(text):
    assert len(gist(text).splitlines()) <= 1


def test_a_candidates_cuda_error_is_given_once_and_without_torchs_advice():
    text = (
        "CUDA error: an illegal memory access was encountered\n"
        "Search for `cudaErrorIllegalAddress' in the documentation for more information.\n"
        "CUDA kernel errors might be asynchronously reported at some other API call.\n"
        "For debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
        "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
    )
    with pytest.raises(UserCodeError) as raised, blamed_on("mine.py", "in a trial"):
        raise RuntimeError(text)
    expected = f"mine.py failed in a trial: RuntimeError: {text.splitlines()[0]}"
    assert status_of(raised.value) == ("failed", expected)
