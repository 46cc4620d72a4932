"""The host's part in a GPU's idle time, percentiles, and the files of CUPTI's library."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.errors import UnsupportedError
from gpuexp.traces import cupti
from gpuexp.traces.capture import collect
from gpuexp.traces.events import Event, event_table
from gpuexp.traces.files import read_trace
from gpuexp.traces.operators.idle import gaps_between
from gpuexp.traces.operators.losses import losses_of
from gpuexp.traces.operators.profile import Peaks
from gpuexp.traces.operators.steps import traced_steps
from gpuexp.traces.summary import summarize_files
from harness.made_traces import event, kernel


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9))),
    st.integers(0, 30),
    st.integers(30, 70),
)
def test_gaps_are_the_moments_without_work(spans, start, end):
    work = event_table([Event("compute", "k", *span, "GPU 0") for span in spans])
    gaps = gaps_between(work, [(start, end)])
    idle = [t for t in range(start, end) if not any(a <= t < a + length for a, length in spans)]
    assert [
        t for gap in zip(gaps.starts_ns, gaps.ends_ns, strict=True) for t in range(*gap)
    ] == idle


def test_idle_time_is_put_down_to_the_hosts_lines(tmp_path):
    """A step of 100 ms loads for 40, computes for 20, logs for 10, and tidies up for 30."""
    events, samples = [], []
    for step in range(4):
        at = 10**6 + step * 100_000
        events += [
            event("user_annotation", "gpuexp: between steps", at, 0),
            event("user_annotation", "enumerate(DataLoader)#next", at + 1, 40_000),
            event("cpu_op", "aten::item", at + 40_002, 19_999),
            event("cuda_runtime", "cudaLaunchKernel", at + 40_003, 1, correlation=step),
            event("cuda_runtime", "cudaStreamSynchronize", at + 40_010, 19_990, correlation=9),
            kernel("work", at + 40_005, 19_995, correlation=step),
        ]
        doing = {0: ("loader", 1), 40: ("other", 2), 60: ("logging", 3), 70: ("other", 4)}
        samples += [[1000 * at + ms * 10**6, what, f"t.py:{n}"] for ms, (what, n) in doing.items()]
    path = tmp_path / "trace.json"
    path.write_text(
        json.dumps({"traceEvents": events[:4] + events[5:], "gpuexpHostSamples": samples})
    )
    steps = traced_steps(read_trace(path), {}, True, True)
    losses = {one["code"]: one for one in losses_of(steps.profile(0.1, Peaks()), steps.waits)}
    assert {code: one["names"] for code, one in losses.items()} == {
        "data_starved": ["t.py:1"],
        "sync_in_step": ["aten::item at t.py:2"],
        "slow_logging": ["t.py:3"],
        "slow_host_code": ["t.py:4"],
    }
    totals = {one["code"]: round(one["time_s"], 3) for one in summarize_files(path)["losses"]}
    totals.pop("unfused_chains", None)
    assert totals == {
        "data_starved": 0.12,
        "slow_host_code": 0.09,
        "sync_in_step": 0.06,
        "slow_logging": 0.03,
    }


def test_killed_programs_file_is_read_and_its_rare_slow_copy_shows(tmp_path):
    events = []
    for n in range(200):
        events += [
            event("cuda_runtime", "cudaMemcpy", 1000 * n + 1, 900 if n == 50 else 8, correlation=n),
            event("gpu_memcpy", "Memcpy HtoD", 1000 * n + 5, 2, correlation=n, bytes=2836),
        ]
    lines = "".join(f"{json.dumps(one)},\n" for one in events)
    (tmp_path / "p.cupti").write_text(
        f'{{"gpuexpCupti":true,"traceEvents":[\n{lines}{{"ph":"X","ca'
    )
    state = {"state": "recording", "note": "", "pid": 1, "rank": None, "used_gpu": True}
    (tmp_path / "p.state").write_text(json.dumps(state | {"exiting": False, "trace": "p.json"}))
    paths, problems = collect(tmp_path)
    summary = summarize_files(*paths)
    assert (problems, summary["files"][0]["format"]) == ([], "cupti")
    keys = "name", "bytes", "count", "p50_s", "p99_s", "max_s"
    assert [[row[key] for key in keys] for row in summary["percentiles"]] == [
        ["cudaMemcpy HtoD", 2836, 200, 8e-6, 8e-6, 900e-6],
        ["HtoD", 2836, 200, 2e-6, 2e-6, 2e-6],
    ]


def test_library_is_built_once_and_a_missing_compiler_is_named(tmp_path, monkeypatch):
    if not list(Path("/usr/local/cuda").glob("**/cupti_activity.h")):
        pytest.skip("needs CUPTI")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setenv("CC", "no-such-compiler")
        with pytest.raises(UnsupportedError, match="needs a C compiler"):
            cupti.variables(tmp_path, 0, 1)
    built = cupti.variables(tmp_path, 0, 1)
    assert b"InitializeInjection" in Path(built["CUDA_INJECTION64_PATH"]).read_bytes()
    monkeypatch.setenv("CC", "no-such-compiler")
    assert cupti.variables(tmp_path, 0, 1) == built
