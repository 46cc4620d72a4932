"""Traces as profilers really write them."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuexp.errors import ConfigError
from gpuexp.traces.readers.json_repair import repaired
from gpuexp.traces.summary import summarize_files
from harness.made_traces import (
    ALL_REDUCE,
    NsightExport,
    all_reduce,
    codes,
    event,
    kernel,
    pytorch_text,
    write_pytorch,
)

LABELS = [
    'load "train" split',
    'table = Registry("shapes", "v2")\n(1): <module>',
    '5" disk',
    '{"lr": 0.1, "betas": [0.9, "x"]}',
    "ends with a backslash\\",
    'C:\\users\\"me"',
    '"}, {"',
]
UPTIME_US = 5e9


def written_raw(label):
    """As torch's profiler prints a trace: with nothing escaped."""
    events = [
        kernel("a", 1000, 100),
        event("user_annotation", "LABEL", 900, 5),
        kernel("b", 1200, 50),
    ]
    return pytorch_text(events).replace("LABEL", label)


def summary_of(folder, *events, **frame):
    path = folder / "trace.json"
    path.write_text(json.dumps({"schemaVersion": 1, **frame, "traceEvents": events}))
    return summarize_files(path)


@pytest.mark.parametrize("label", LABELS)
def test_label_with_quotes_is_read(tmp_path, label):
    (tmp_path / "t.json.gz").write_bytes(gzip.compress(written_raw(label).encode()))
    assert summarize_files(tmp_path)["kernels"] == {"count": 2, "time_s": 150e-6}


@settings(max_examples=200)
@given(st.text('ab"\\{}[],: \n', max_size=12), st.integers(20, 400))
def test_mending_keeps_the_other_events_whatever_the_label(label, block_bytes):
    text = written_raw(label).encode()
    blocks = (text[at : at + block_bytes] for at in range(0, len(text), block_bytes))
    events = json.loads(b"".join(repaired(blocks)))["traceEvents"]
    assert [(one["ts"], one["dur"]) for one in events] == [(1000, 100), (900, 5), (1200, 50)]


def test_quotes_in_a_kernel_and_in_the_metadata_are_read(tmp_path):
    text = pytorch_text([kernel("NAME", 0, 5), kernel("b", 9, 5)]).replace("NAME", 'k<"x">')
    (tmp_path / "t.json").write_text(text.replace("{", '{"note": "a 5" disk", ', 1))
    assert {one["name"] for one in summarize_files(tmp_path)["by_kernel"]} == {'k<"x">', "b"}


def test_mending_does_not_hide_that_a_file_was_cut(tmp_path):
    (tmp_path / "t.json").write_text(written_raw(LABELS[0])[:-60])
    with pytest.raises(ConfigError, match="truncated"):
        summarize_files(tmp_path)


@pytest.mark.parametrize("base_ns", [0, 179 * 10**16])
@pytest.mark.parametrize(
    ("ts", "dur"),
    [(0, 0), (0, UPTIME_US + 150), (UPTIME_US, -UPTIME_US), (UPTIME_US, 2**64 / 1000), (9e12, 5)],
)
def test_kernel_without_a_usable_time_is_left_out_and_named(tmp_path, ts, dur, base_ns):
    good = [kernel("good", UPTIME_US + start, 100) for start in (0, 100)]
    summary = summary_of(tmp_path, *good, kernel("bad", ts, dur), baseTimeNanoseconds=base_ns)
    assert (summary["window_s"], summary["kernels"]["time_s"]) == (200e-6, 200e-6)
    assert codes(summary) == ["events_left_out"]
    assert "such as bad" in summary["findings"][0]["message"]


def test_trace_may_begin_at_zero_and_may_pause(tmp_path):
    summary = summary_of(tmp_path, *(kernel("a", start, 100) for start in (0, 500, 600e6)))
    assert (summary["kernels"]["count"], codes(summary)) == (3, [])


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (
            [
                kernel("a", 1000, 9, correlation=1),
                event("cuda_runtime", "go", 9000, 1, correlation=1),
            ],
            "before being launched",
        ),
        ([kernel("a", 10, 900, stream=7), kernel("b", 20, 900, stream=7)], "on the same stream"),
        ([event("gpu_memcpy", "Memcpy HtoD", 10, 2, bytes=10**9)], "copied faster"),
        ([all_reduce(10, 2, elements=10**9)], "communicated faster"),
    ],
)
def test_impossible_timings_get_a_finding(tmp_path, events, cause):
    finding = summary_of(tmp_path, *events)["findings"][0]
    assert finding["code"] == "impossible_timings"
    assert cause in finding["message"]


def test_kernels_that_may_overlap_are_not_doubted(tmp_path):
    graph = [kernel("a", at, 900, stream=7, correlation=1) for at in (10, 20)]
    assert codes(summary_of(tmp_path, *graph, kernel("b", 10, 900, stream=8))) == []
    early = [kernel("a", at, 900, stream=7, correlation=at) for at in (10, 800)]
    hopper = [{"id": 0, "name": "H100", "computeMajor": 9}]
    assert codes(summary_of(tmp_path, *early, deviceProperties=hopper)) == []


def write_cycles(folder, cycles_by_rank, skew_us=0, ranked=True):
    """Rank 1 joins each call 900 µs after rank 0."""
    for rank, cycles in enumerate(cycles_by_rank):
        for cycle in cycles:
            start_us = 1.8e15 + 100_000 * cycle + rank * (900 + skew_us)
            calls = [all_reduce(start_us, 1000 - 900 * rank)]
            write_pytorch(folder / f"{9 - cycle}.{rank}.json", calls, rank if ranked else None)
    return summarize_files(folder)


@pytest.mark.parametrize("skew_us", [0, 7000])
def test_cycles_of_a_rank_are_matched_and_summed(tmp_path, skew_us):
    summary = write_cycles(tmp_path, [(0, 1), (0, 1)], skew_us)
    assert (summary["matched_count"], summary["waiting_s"]) == (4, 1.8e-3)
    assert summary["straggler"] == {"name": "rank 1", "rank": 1, "caused_waiting_s": 1.8e-3}


@pytest.mark.parametrize("ranked", [True, False])
def test_cycle_that_one_rank_lacks_stays_unmatched(tmp_path, ranked):
    summary = write_cycles(tmp_path, [(0, 1, 2), (1, 2, 3)], ranked=ranked)
    assert (summary["matched_count"], summary["waiting_s"]) == (4, 1.8e-3)


def two_processes(folder, name, gpus=()):
    """Each calls its GPU 0, and is busy for its own half of the window."""
    export = NsightExport()
    for index, pid in enumerate((77, 78)):
        export.PROCESS = (1 << 48) + (pid << 24)
        export.kernel(name, 1000 + 500 * index, 1500 + 500 * index)
        if gpus:
            export.add("TARGET_INFO_CUDA_DEVICE", pid=pid, cudaId=0, gpuId=gpus[index])
            export.add("TARGET_INFO_GPU", id=gpus[index], name=f"card {gpus[index]}")
    export.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=179 * 10**16)
    return summarize_files(export.write(folder / "t.sqlite"))


@pytest.mark.parametrize(("gpus", "busy"), [((2, 5), 0.5), ((2, 2), 1)])
def test_nsight_numbers_gpus_within_each_process(tmp_path, gpus, busy):
    summary = two_processes(tmp_path, "scale", gpus)
    assert (summary["gpu_busy"], codes(summary)) == (busy, [])
    assert [rank["device"] for rank in summary["ranks"]] == [f"card {gpu}" for gpu in gpus]


def test_nsight_without_its_table_of_devices_keeps_nccl_ranks_apart(tmp_path):
    summary = two_processes(tmp_path, ALL_REDUCE)
    assert summary["gpu_busy"] == 0.5
    assert "gpus_assumed" not in codes(summary)


def test_nsight_without_its_table_of_devices_says_what_it_assumed(tmp_path):
    assert codes(two_processes(tmp_path, "scale")) == ["gpus_assumed"]
