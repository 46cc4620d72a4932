"""Measures one step in this process, and completes its record."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import torch

from gpuexp.findings.rules import explain
from gpuexp.hardware.cuda.device import describe_device
from gpuexp.measuring.drivers.base import Bench, driver_class
from gpuexp.measuring.environment import now
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.placing.on_device import on_device
from gpuexp.measuring.recording import add_measured, raw_data, with_resolved
from gpuexp.measuring.stages import run_stages
from gpuexp.measuring.user_code import add_code_hashes
from gpuexp.results.explained import EXPLAINS_TABLES
from gpuexp.results.metrics.derived import add_rates
from gpuexp.results.metrics.metric import name_of
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.metrics.throughput import per_unit_metrics
from gpuexp.results.record import RawData, Record
from gpuexp.results.tables import add_table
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
    rest: Callable[[], None] = lambda: None,
) -> RawData:
    """Fills in the record, and returns the samples behind it. Monitors may write to the folder."""
    config, device_info = record.config, record.environment["device"]
    driver = driver_class(config)(Bench(config, device, device_info, folder, group))
    with ExitStack() as stack:
        sm_count = stack.enter_context(on_device(config["placement"], device))
        stack.callback(driver.tear_down)
        style, why_not_alone = driver.policy.style, driver.why_not_alone
        monitors = Monitors.from_config(config["monitor"], device_info, style, why_not_alone)
        step = driver.set_up(build())
        if step.tear_down:
            stack.callback(step.tear_down)
        # At once, so that a point which fails later still says on which sizes.
        record.config = with_resolved(config, step.resolved)
        rest()
        measured = run_stages(driver, monitors, step, sm_count)
        add_measured(record, measured)
        add_code_hashes(record, folder and folder.parent, driver.code)
        raw = raw_data(measured)
        if gathered := driver.gather(record, step, raw):
            step, raw = gathered
            conclude(record, step, driver.report)
    return raw


def conclude(
    record: Record, step: Step, drivers_report: Callable[[Record], None] | None = None
) -> None:
    """Adds what follows from the final time: the rates, the step's own figures, and findings."""
    add_rates(record)
    # What a step or a plugin reports under such a name stays.
    taken = {*map(name_of, step.metrics), *record.metrics}
    per_unit = per_unit_metrics(record.metrics, step.tokens, step.items).items()
    add_own_metrics(record, {metric: v for metric, v in per_unit if metric.name not in taken})
    add_own_metrics(record, step.metrics)
    for report in filter(None, [drivers_report, step.report]):
        report(record)
    for name, table in step.tables.items():
        if "explain" in record.method and name in EXPLAINS_TABLES:
            name = f"{name}_of_step"
        add_table(record, name, table)
    record.findings = explain(record, step.findings)
