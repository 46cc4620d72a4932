"""Replays calls that were traced on an H100."""

import json
from dataclasses import replace

import pytest

from gpuexp.policies.paired import paired_ratio
from gpuexp.referee.timers import RESOLUTION_S, charged_times_s, traced_call
from gpuexp.timers.activity import HOST, Activity, Bracket
from harness.host_work import HOST_WORK
from harness.paths import ROOT

RECORDED = json.loads((ROOT / "tests/data/traced_calls.json").read_text())


def bracket(begin, work, end):
    return Bracket(Activity(**begin), [Activity(**one) for one in work], Activity(**end))


def recorded(name):
    call, reading, *times_s = RECORDED[name]
    return bracket(**call), bracket(**reading), *times_s


@pytest.mark.parametrize("name", HOST_WORK)
def test_only_work_on_the_host_is_charged_the_whole_call(name):
    call = traced_call(*recorded(name))
    assert call.host_work == HOST_WORK[name][1]
    assert call.charged_s > 20e-6 if call.host_work else 1e-6 < call.charged_s < 4e-6


def test_a_kernel_that_another_thread_launches_afterwards_is_charged():
    call, reading, *times_s = recorded("plain")
    [kernel] = (one for one in call.work if one.device != HOST)
    late = replace(
        kernel, thread=kernel.thread + 1, start_ns=kernel.end_ns, end_ns=kernel.end_ns + 10**6
    )
    traced = traced_call(call, replace(reading, work=[*reading.work, late]), *times_s)
    assert (traced.host_work, traced.charged_s > 1e-3) == ("leaves work to another thread", True)


def test_a_slow_host_is_not_blamed_on_the_candidate():
    call, reading, *_ = recorded("plain")
    assert traced_call(call, reading, 1.5e-3, 0, usual_idle_s=0).host_work
    assert not traced_call(call, reading, 1.5e-3, 0, usual_idle_s=1.4e-3).host_work


def test_the_references_sync_counts_only_if_the_candidate_has_one():
    plain, waits = (traced_call(*recorded(name)) for name in ("plain", "waits"))
    assert charged_times_s(plain, waits) == (plain.busy_s, waits.busy_s)
    assert charged_times_s(waits, plain) == (waits.call_s, plain.busy_s)
    assert charged_times_s(waits, waits) == (waits.call_s, waits.call_s)


def test_one_step_of_the_gpus_clock_is_no_speed_up():
    assert paired_ratio([(1.216e-6, 1.248e-6)] * 40, RESOLUTION_S).interval.low < 1
    assert paired_ratio([(1.216e-6, 1.248e-6)] * 40).interval.low > 1
