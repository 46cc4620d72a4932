"""Measures one point in the test's own process, which spares it a launch and its imports."""

import torch

from gpuexp.measuring.environment import host_environment, new_record
from gpuexp.measuring.measurement import describe_process, measure_step
from gpuexp.measuring.point import build_step, status_of
from gpuexp.planning.building import build_plan

BRIEF = ("policy=fixed", "policy.warmup=1", "policy.iterations=2", "monitor=none")


def measured(*overrides, device="cpu", folder=None, policy=BRIEF):
    [point] = build_plan([*policy, *overrides], [], multirun=False).points
    record, device = new_record(point, host_environment()), torch.device(device)
    describe_process(record, device)
    measure_step(record, device, lambda: build_step(record.config, device), folder)
    return record


def model(source, task, *overrides, **options):
    chosen = "workload=model", f"workload.source={source}", f"workload.task={task}"
    return measured(*chosen, *overrides, **options)


def refusal(source, task, *overrides):
    """The status and the error that the point's record would get."""
    try:
        model(source, task, *overrides)
    except Exception as error:
        return status_of(error)
    raise AssertionError("It ran.")


def config(**changes):
    return [f"workload.config.{name}={value}" for name, value in changes.items()]


def generated_logits(source, cache, *overrides, device="cpu"):
    """The twentieth token's, in each of two calls, since the second must start afresh."""
    chosen = "workload=model", f"workload.source={source}", "workload.task=generate"
    more = f"workload.cache={cache}", "shape.new_tokens=20", *overrides
    [point] = build_plan([*chosen, *more], [], multirun=False).points
    config = new_record(point, host_environment()).config
    step = build_step(config, torch.device(device))
    try:
        return torch.stack([step.run().logits.clone() for _ in range(2)])
    finally:
        step.tear_down()
