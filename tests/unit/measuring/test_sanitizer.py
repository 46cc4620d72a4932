"""explain=sanitizer, with a program in its place that prints what it printed on an H100."""

import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gpuexp
from gpuexp.errors import UnsupportedError, UserCodeError, WrongResultError
from gpuexp.measuring.explaining.sanitizer import first_error, sanitized
from gpuexp.planning.building import build_plan
from gpuexp.results.record import Record
from harness.paths import DATA, ROOT

GPU, KERNELS = torch.device("cuda:0"), ROOT / "tests/gpu/kernels"
RECORDED = {path.stem: path.read_text() for path in (DATA / "h100_sanitizer").glob("*.txt")}
STAND_IN = """#!/bin/bash
echo "$PYTORCH_NO_CUDA_MEMORY_CACHING $@" >>"$0.calls"
cat "$0.${1#--tool=}"
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.chdir(KERNELS)
    record = Record("point", build_plan(["explain=sanitizer", "timeout_s=2"]).points[0].config)

    def check(memcheck="no_errors", racecheck="no_hazards", ending="", measure=lambda: None):
        program = tmp_path / "compute-sanitizer"
        program.write_text(STAND_IN + ending)
        program.chmod(0o755)
        for tool, name in ("memcheck", memcheck), ("racecheck", racecheck):
            program.with_suffix(f".{tool}").write_text(RECORDED.get(name, name))
        with sanitized(record, GPU):
            measure()
        return program.with_suffix(".calls").read_text().splitlines()

    check.record = record
    return check


def test_a_sound_step_passes_both_checks_without_the_caching_allocator(check):
    memcheck, racecheck = check()
    assert check.record.method == {"sanitizer": ["memcheck", "racecheck"]}
    assert (memcheck[:2], "exclude" in memcheck) == ("1 ", False)
    excluded = [word.rpartition("=")[2] for word in racecheck.split() if "exclude" in word]
    for line in (line for line in RECORDED["libraries"].splitlines() if "access at" in line):
        assert any(name in line for name in excluded)


@pytest.mark.parametrize(
    ("tool", "recording", "start", "lines"),
    [
        ("memcheck", "overrun", "Invalid __global__ write of size 4 bytes", [10]),
        ("racecheck", "race", "A race in shared memory", [7, 9]),
    ],
)
def test_an_error_names_the_kernel_and_quotes_its_lines(check, tool, recording, start, lines):
    with pytest.raises(UserCodeError) as caught:
        check(**{tool: recording}, measure=pytest.fail)
    first, *quoted = str(caught.value).splitlines()
    source = (KERNELS / "planted.cu").read_text().splitlines()
    assert first.startswith(f"{start}, in the kernel doubled,")
    assert quoted == [f"planted.cu, line {n}: {source[n - 1].strip()}" for n in lines]
    fields = {"kind": tool, "kernel": "doubled", "source": "planted.cu", "line": lines[0]}
    assert check.record.method["fault"] == fields


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"memcheck": "========= Error: Device not supported\n"}, "Device not supported"),
        ({"ending": "echo 'RuntimeError: no capture'; exit 1"}, "no capture"),
        ({"racecheck": ""}, "racecheck printed nothing"),
        ({"ending": "sleep 60"}, "memcheck took over 1 s"),
    ],
)
def test_a_check_that_did_not_finish_is_no_pass(check, changes, reason):
    with pytest.raises(UnsupportedError, match=reason):
        check(**changes)


def test_a_step_that_fails_anyway_gives_its_own_error(check):
    def measure():
        raise WrongResultError("its own")

    with pytest.raises(WrongResultError, match="its own"):
        check(ending="exit 1", measure=measure)


def test_without_the_tool_or_a_gpu_or_a_sweep_one_message_says_so(check, monkeypatch):
    with pytest.raises(UnsupportedError, match="needs a GPU"):
        sanitized(check.record, torch.device("cpu")).__enter__()
    assert "a point of a sweep" in gpuexp.measure(int, "explain=sanitizer").error
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(UnsupportedError, match="Put its compute-sanitizer on PATH"):
        check()


@given(
    st.sampled_from(["k", "void ns::k<(int)4, float>", "<unnamed>::k"]),
    st.sampled_from(["", "()", "(const float *, int)", "(void (*)(int), float (&)[4])"]),
    st.none() | st.integers(1, 9999),
)
def test_any_kernels_place_is_read(kernel, parameters, line):
    place = f" in my file.cu:{line}" if line else ""
    report = f"Invalid __shared__ read\n    at {kernel}{parameters}+0x1e0{place}\n    by thread\n"
    fields = first_error("memcheck", report, KERNELS).fields
    assert fields["kernel"].startswith(kernel.removeprefix("void "))
    assert (fields["source"], fields["line"]) == ("my file.cu" if line else None, line)
