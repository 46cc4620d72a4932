"""Measures one step in this process, and completes its record."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from pathlib import Path

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.findings.rules import explain
from gpuexp.hardware.cuda.device import describe_device
from gpuexp.hardware.cuda.device_memory import wait_for_freed_memory
from gpuexp.hardware.cuda.global_state import read_flags
from gpuexp.hardware.cuda.kernels import gpu_taken_share
from gpuexp.measuring import recording
from gpuexp.measuring.drivers.base import Driver, driver_class
from gpuexp.measuring.environment import add_code_hashes, now, relevant_variables
from gpuexp.measuring.monitoring import Monitors, disturbed
from gpuexp.measuring.placement import achieved_placement, on_device
from gpuexp.measuring.task import check_step, make_task
from gpuexp.results.faults import keeping_fault
from gpuexp.results.latency import add_latency
from gpuexp.results.metrics.derived import add_rates
from gpuexp.results.metrics.metric import name_of
from gpuexp.results.metrics.own import add_own_metrics, declare, per_unit_metrics
from gpuexp.results.record import RawData, Record
from gpuexp.results.stored import AchievedPlacement, disturbance_of
from gpuexp.results.tables import EXPLAIN_TABLES, add_table
from gpuexp.workloads.base import Group, Step


def describe_process(record: Record, device: torch.device) -> None:
    environment = record.environment
    environment["started"], environment["device"] = now(), describe_device(device)
    environment["versions"].update(torch=str(torch.__version__), cuda=torch.version.cuda)


def measure_step(
    record: Record,
    device: torch.device,
    build: Callable[[], object],
    folder: Path | None = None,
    group: Group | None = None,
    before_timing: Callable[[], None] = lambda: None,
) -> RawData:
    """Fills in the record, and returns the samples behind it. Monitors may write to the folder."""
    config, device_info = record.config, record.environment["device"]
    if config["explain"] == "sanitizer" and "sanitizer" not in record.method:
        raise UnsupportedError("explain=sanitizer needs a point of a sweep, in a single process.")
    driver = driver_class(config)(config, device, folder, group)
    with keeping_fault(record), ExitStack() as stack:
        sm_count = stack.enter_context(on_device(config["placement"], device))
        stack.callback(driver.tear_down)
        style, why_not_alone = driver.policy.style, driver.why_not_alone
        monitors = Monitors.from_config(config["monitor"], device_info, style, why_not_alone)
        step = driver.set_up(build())
        if step.tear_down:
            stack.callback(step.tear_down)
        # Now, so that a point which fails later still records its sizes.
        record.config = recording.with_resolved(config, step.resolved)
        before_timing()
        raw = _run_stages(record, driver, monitors, step, sm_count)
        add_code_hashes(record, folder and folder.parent, driver.code)
        if gathered := driver.gather(record, step, raw):
            step, raw = gathered
            add_derived(record, step, driver.report)
    return raw


def _run_stages(
    record: Record, driver: Driver, monitors: Monitors, step: Step, sm_count: int | None
) -> RawData:
    config, device, group = driver.config, driver.device, driver.group
    task, is_first_rank = make_task(step, config, device, group), not (group and group.rank)
    option = disturbance_of(config) if is_first_rank else None
    wait_for_freed_memory(device)
    with disturbed(option, record.environment["device"]) if option else nullcontext() as bursts:
        timing = driver.sample(task, monitors)
        measurement = timing.measurement
        is_paced_on_gpu = measurement.steps and device.type == "cuda"
        taken_share = gpu_taken_share(device) if is_paced_on_gpu else None
    monitors.run_passes(task, driver.folder, timing.report)
    is_explained = config["explain"] in ("operators", "counters")
    operators = driver.explain(step, task, timing) if is_explained else None
    placement, flags = achieved_placement(device, step.buffers), read_flags()
    arithmetic, rel_error, tolerance = check_step(step, task, config)

    # The record is written only after the check, so that a failed point holds no figures.
    record.config = recording.with_resolved(record.config, step.resolved | measurement.resolved)
    record.environment["variables"] = relevant_variables()  # the user's code may have set some
    record.method["precision"] = flags
    record.method["placement"] = record.method.get("placement", AchievedPlacement()) | placement
    if task.accelerators:
        record.method["waited_for"] = [accelerator.name for accelerator in task.accelerators]
    declare(record, [*getattr(driver.policy, "metrics", ()), *monitors.declared])
    if step.route:
        recording.add_route(record, step.route)
    recording.add_timing(record, timing)
    recording.add_work(record, step, arithmetic)
    recording.add_check(record, step, rel_error, tolerance)
    recording.add_report(record, timing.report)
    if sm_count is not None:
        record.metrics["sm_count"] = sm_count
    if taken_share is not None:
        record.metrics["gpu_taken_share"] = taken_share
    if bursts:
        recording.add_disturbance(record, bursts, measurement.phases)
    if measurement.steps:
        add_latency(record, measurement.steps, bursts)
        record.display["lead"] = "time_s"
    if operators:
        operators.add_to(record)
    return recording.raw_data(timing, bursts)


def add_derived(
    record: Record, step: Step, drivers_report: Callable[[Record], None] | None = None
) -> None:
    """Adds what follows from the final time: the rates, the step's own figures, and findings."""
    add_rates(record)
    # A step's or a plugin's own metric of the same name takes precedence.
    taken = {*map(name_of, step.metrics), *record.metrics}
    per_unit = per_unit_metrics(record.metrics, step.tokens, step.items).items()
    add_own_metrics(record, {metric: v for metric, v in per_unit if metric.name not in taken})
    add_own_metrics(record, step.metrics)
    for report in filter(None, [drivers_report, step.report]):
        report(record)
    for name, table in step.tables.items():
        if "explain" in record.method and name in EXPLAIN_TABLES:
            name = f"{name}_of_step"
        add_table(record, name, table)
    record.findings = explain(record, step.findings)
