"""The host's part in a GPU's idle time, percentiles, and the files of CUPTI's library."""

import json
import logging
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.errors import UnsupportedError
from gpuexp.measuring.drivers.program_steps import Reports
from gpuexp.traces import cupti
from gpuexp.traces.capture import collect
from gpuexp.traces.events import Event, event_table
from gpuexp.traces.files import read_trace
from gpuexp.traces.injected.gpuexp_capture import step_log
from gpuexp.traces.injected.gpuexp_capture.host_samples import _describe as describe
from gpuexp.traces.injected.gpuexp_capture.host_samples import _of_line
from gpuexp.traces.operators.losses import losses_of
from gpuexp.traces.operators.profile import Peaks
from gpuexp.traces.operators.steps import gaps_between, traced_steps
from gpuexp.traces.summary import summarize_files
from harness.made_traces import event, kernel, traffic
from harness.paths import DATA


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


def test_sample_names_the_line_and_not_a_print_around_it():
    def get_batch():
        return describe(sys._getframe())

    def step():
        return describe(sys._getframe())

    class Handler(logging.Handler):
        def emit(self, record):
            seen.append(describe(sys._getframe(1)))

    seen, line = [get_batch()], get_batch.__code__.co_firstlineno + 1
    print(seen.append(step()))
    logger = logging.Logger("own")
    logger.addHandler(Handler())
    logger.error("loss")
    assert seen[0] == ("loader", f"test_any_program.py:{line}")
    assert [activity for activity, _ in seen[1:]] == ["other", "logging"]


def test_step_on_a_gpu_ends_when_its_stream_gets_there(tmp_path, monkeypatch):
    """The host queues 30 ms of work in 1 ms, and waits 10 or 50 ms for each batch."""
    clock = SimpleNamespace(host_s=1.0, gpu_s=1.0)

    class Event:
        def __init__(self, enable_timing): ...

        def record(self, stream):
            self.at_s = clock.gpu_s = max(clock.gpu_s, clock.host_s)

        def query(self):
            return self.at_s <= clock.host_s

        def elapsed_time(self, later):
            assert later.query()
            return 1e3 * (later.at_s - self.at_s)

    def synchronize(_):
        clock.host_s = max(clock.host_s, clock.gpu_s)

    Event.synchronize = synchronize
    monkeypatch.setattr(step_log, "_Event", Event)
    cuda = Mock(synchronize=synchronize, device_count=lambda: 1)
    cuda.memory_allocated = cuda.max_memory_allocated = lambda _: 1
    cuda.is_current_stream_capturing = lambda: False
    monkeypatch.setattr(step_log.torch, "cuda", cuda)
    monkeypatch.setattr(step_log, "time", SimpleNamespace(monotonic=lambda: clock.host_s))
    log, reports = step_log.StepLog(tmp_path), Reports(tmp_path)
    for load_s in [0.05] * 10 + [0.01] * 10:
        step, began = step_log.Step(), log.now()
        clock.host_s += load_s
        step.waits.append((began, log.now()))
        clock.host_s, clock.gpu_s = clock.host_s + 0.001, max(clock.gpu_s, clock.host_s) + 0.03
        log.add(step, "optimizer", True)
    log.close()
    reports.update()
    steps = reports.steps_to_time(False)
    assert (steps[5].time_s, steps[5].data_wait_s) == pytest.approx((0.051, 0.021))
    assert (steps[19].time_s, steps[19].data_wait_s) == pytest.approx((0.03, 0))


def test_binarys_kernels_and_bytes_are_exact_as_recorded():
    summary = summarize_files(DATA / "h100_programs/round_trip.json.gz")
    assert (summary["by_kernel"][0]["name"], summary["kernels"]["count"]) == (
        "scale(float const*, float*)",
        2100,
    )
    assert traffic(summary["copies"]) == dict.fromkeys(["HtoD", "DtoH"], (2100, 2100 * 709 * 4))


def test_programs_steps_and_its_sleep_are_found_as_recorded():
    steps = traced_steps(read_trace(DATA / "h100_programs/tidying.json.gz"), {}, True, True)
    profile = steps.profile(0.118, Peaks())
    assert (
        sum(call.work.flops or 0 for call in profile.calls) == steps.steps * 23 * 2 * 8192 * 4096**2
    )
    host, sync, *_ = losses_of(profile, steps.waits)
    assert (host["code"], host["names"]) == ("slow_host_code", ["train.py:9"])
    assert host["time_s"] == pytest.approx(0.1, rel=0.1)
    assert sync["names"][0] == "aten::item at train.py:17"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (
            "/opt/torch/lib/python3.12/site-packages/transformers/trainer.py",
            ("other", "trainer.py:1"),
        ),
        ("/usr/lib/python3/dist-packages/torch/optim/adam.py", ("other", "")),
        ("/venv/lib/python3.12/site-packages/tqdm/std.py", ("logging", "")),
        ("/home/rich/torch/trä in.py", ("other", "tr__in.py:1")),
    ],
)
def test_libraries_are_told_by_where_they_are_installed(path, expected):
    assert _of_line(path, "run", 1, False) == expected


def test_a_forked_child_never_frees_an_event():
    script = """
import os, weakref, torch
torch.cuda.Event = type("Event", (), {})
from gpuexp.traces.injected.gpuexp_capture.step_log import _Event
event, left_at_exit = _Event(enable_timing=True), _Event(enable_timing=True)
freed = weakref.ref(event, lambda _: print("freed by", who))
who = "parent" if os.fork() and os.wait() else "child"
del event
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("freed by parent\n", "")
