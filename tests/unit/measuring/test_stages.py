import pytest
import torch

import gpuexp
from gpuexp import Step
from gpuexp.measuring.environment import host_environment, new_record
from gpuexp.measuring.measurement import describe_process, measure_step
from gpuexp.measuring.task import check_step, make_task
from gpuexp.planning.building import build_plan
from gpuexp.workloads.base import Arithmetic

CPU = torch.device("cpu")


def config_of(*overrides):
    [point] = build_plan(["monitor=none", *overrides]).points
    return point.config


def test_measuring_leaves_its_config_as_it_was():
    [point] = build_plan(["monitor=none", "policy.settle_s=0", "policy.window_s=0.01"]).points
    record = new_record(point, host_environment())
    describe_process(record, CPU)
    given = record.config
    measure_step(record, CPU, lambda: Step(lambda: None, resolved={"shape.m": 7}))
    assert (record.config["shape"]["m"], record.config["policy"]["sample_s"]) == (7, 0.01 / 50)
    assert given == point.config


def test_step_is_torn_down_even_if_it_fails():
    order = []
    step = Step(
        int, check=lambda: order.append("check") or 9.0, tear_down=lambda: order.append("end")
    )
    with pytest.raises(gpuexp.WrongResultError):
        gpuexp.measure(step, policy="fixed", device="cpu")
    assert order == ["check", "end"]


def test_check_sees_the_result_before_observe_calls_again():
    order = []
    step = Step(
        lambda: None,
        check=lambda: order.append("check") or 0,
        observe=lambda: order.append("observe") or Arithmetic("bf16"),
    )
    assert check_step(step, make_task(step, config_of(), CPU, None), config_of())[0].dtype == "bf16"
    assert order == ["check", "observe"]


def test_cold_cache_is_flushed_after_the_steps_own_prepare(monkeypatch):
    order = []
    monkeypatch.setattr(
        "gpuexp.measuring.task.make_cache_flush", lambda _: lambda: order.append("flush")
    )
    step = Step(lambda: order.append("run"), prepare=lambda: order.append("prepare"))
    make_task(step, config_of("policy.cache=cold"), CPU, None).run_untimed(1)
    assert order == ["prepare", "flush", "run"]
