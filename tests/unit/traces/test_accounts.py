from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuexp.traces.events import Intervals
from gpuexp.traces.host import Span, SpanIndex
from gpuexp.traces.summary import summarize_files
from harness.made_traces import (
    SEND_RECV,
    all_reduce,
    codes,
    described,
    event,
    kernel,
    write_pytorch,
)

SPANS = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 15)), max_size=10)
SINCE_1970_NS = 1_800_000_000 * 10**9


def intervals(spans):
    rows = [(SINCE_1970_NS + start, SINCE_1970_NS + start + length) for start, length in spans]
    return Intervals.of(pd.DataFrame(rows, columns=["start_ns", "end_ns"], dtype=np.int64))


def instants(spans):
    return {time for start, length in spans for time in range(start, start + length)}


def summarize_ranks(folder, *ranks):
    paths = [write_pytorch(folder / f"{n}.json", events, n) for n, events in enumerate(ranks)]
    return summarize_files(*paths)


def waits_us(summary):
    return [round(1e6 * rank["waiting_s"]) for rank in summary["ranks"]]


@given(SPANS, SPANS)
def test_unions_and_overlaps_agree_with_counting(a, b):
    assert intervals(a).total_ns == len(instants(a))
    assert intervals(a).overlap_ns(intervals(b)) == len(instants(a) & instants(b))


@given(SPANS, st.integers(0, 80))
def test_innermost_span_is_the_last_to_open(spans, time):
    found = SpanIndex(Span(1, start, start + n, (-start, n)) for start, n in spans).innermost(
        1, time
    )
    around = [(-start, n) for start, n in spans if start <= time <= start + n]
    assert (found and found.value) == min(around, default=None)


def test_busy_and_exposed_time_are_per_gpu_and_count_overlaps_once(tmp_path):
    events = [
        kernel("a", 0, 30),
        kernel("b", 10, 30),
        all_reduce(30, 30),
        event("gpu_memcpy", "Memcpy PtoP", 50, 20, bytes=1),
        kernel("elsewhere", 40, 60, device=1),
    ]
    summary = summarize_files(write_pytorch(tmp_path / "t", events))
    assert [rank["gpu_busy"] for rank in summary["ranks"]] == pytest.approx([0.7, 0.6])
    assert summary["gpu_busy"] == pytest.approx(0.65)
    assert (summary["communication_s"], summary["exposed_communication_s"]) == (30e-6, 20e-6)
    assert "no_peer_copies" not in codes(summary)


@settings(max_examples=15)
@given(
    arrivals=st.lists(st.tuples(*[st.integers(0, 90)] * 3), min_size=1, max_size=4),
    skews=st.tuples(*[st.integers(0, 10**6)] * 3),
)
def test_waiting_is_the_time_until_the_last_arrival_on_any_clocks(
    tmp_path_factory, arrivals, skews
):
    ranks = [
        [
            all_reduce(skew + 200 * call + at[rank], max(at) - at[rank] + 10, ranks=3)
            for call, at in enumerate(arrivals)
        ]
        for rank, skew in enumerate(skews)
    ]
    summary = summarize_ranks(tmp_path_factory.mktemp("ranks"), *ranks)
    assert waits_us(summary) == [sum(max(at) - at[rank] for at in arrivals) for rank in range(3)]
    in_transfer = summary["collectives"]["all_reduce"]["transfer_busbw_gb_s"]
    assert in_transfer == pytest.approx(1000 / 10e3 * 4 / 3)


def test_windows_that_cut_different_calls_are_matched_by_time(tmp_path):
    early = [all_reduce(0, 90), all_reduce(100, 50), all_reduce(200, 40)]
    late = [all_reduce(140, 10), all_reduce(230, 10), all_reduce(330, 10), all_reduce(430, 10)]
    summary = summarize_ranks(tmp_path, early, late)
    assert (summary["matched_count"], waits_us(summary)) == (4, [70, 0])
    assert summary["straggler"] == {"name": "rank 1", "rank": 1, "caused_waiting_s": 70e-6}


def test_windows_of_equal_length_that_begin_with_different_calls(tmp_path):
    ends = np.cumsum([200 + 7 * (call % 5) for call in range(21)]).tolist()
    first, second = (
        [all_reduce(end - dur, dur) for end, dur in zip(ends, cycle(durations))]
        for durations in ((10, 90), (90, 10))
    )
    summary = summarize_ranks(tmp_path, first[:-1], second[1:])
    assert (summary["matched_count"], summary["transfer_s"]) == (38, pytest.approx(38 * 10e-6))


def test_gpu_that_was_only_copied_to_does_not_dilute_the_busy_share(tmp_path):
    events = [kernel("a", 0, 50), event("gpu_memcpy", "Memcpy HtoD", 99, 1, bytes=1, device=1)]
    assert summarize_files(write_pytorch(tmp_path / "t", events))["gpu_busy"] == 0.5


def test_each_group_is_matched_apart(tmp_path):
    calls = [("a", 50), ("a", 40), ("b", 7), ("b", 10)]
    summary = summarize_ranks(tmp_path, *([all_reduce(0, dur, group=g)] for g, dur in calls))
    assert waits_us(summary) == [10, 0, 0, 3]


def test_ranks_that_take_turns_have_no_straggler(tmp_path):
    a, b = [all_reduce(0, 50), all_reduce(140, 10)], [all_reduce(40, 10), all_reduce(100, 50)]
    summary = summarize_ranks(tmp_path, a, b)
    assert (waits_us(summary), summary["straggler"]) == ([40, 40], None)


def test_missing_ranks_are_pointed_out(tmp_path):
    assert "ranks_missing" in codes(summarize_ranks(tmp_path, *[[all_reduce(0, 5, ranks=8)]] * 2))


def test_root_of_a_broadcast_is_not_called_late(tmp_path):
    ranks = [[kernel(SEND_RECV, 0, dur, **described("broadcast", 9, 9))] for dur in (1, 90)]
    summary = summarize_ranks(tmp_path, *ranks)
    assert (summary["waiting_s"], summary["straggler"]) == (None, None)


def test_two_runs_of_one_rank_are_summed_but_not_matched(tmp_path):
    paths = [write_pytorch(tmp_path / name, [all_reduce(0, 5)], rank=0) for name in "ab"]
    summary = summarize_files(*paths, tmp_path)
    assert (summary["collectives"]["all_reduce"]["bytes"], summary["waiting_s"]) == (2000, None)
    assert len({rank["name"] for rank in summary["ranks"]}) == 2
