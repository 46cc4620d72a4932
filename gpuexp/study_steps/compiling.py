"""A model's forward pass, and the steps after which compiling it has paid. For compile_pays."""

from dataclasses import replace
from typing import Any

import torch
from torch.utils.benchmark import Timer

from gpuexp.referee.judging.tolerance import precision_of
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.record import Record
from gpuexp.workloads.base import Context, Step
from gpuexp.workloads.inputs import Normal
from gpuexp.workloads.model import Model

_BREAK_EVEN = Metric("break_even_steps", title="Steps until it has paid", heading="pays after")


def make(device: torch.device, dtype: torch.dtype, mode: str, tokens: int, **keys: Any) -> Step:
    shape = {"batch": 1, "tokens": tokens}
    context = Context(device, dtype, precision_of(dtype).name, Normal(), shape)
    step: Step = Model(**keys).build(context)
    if mode == "eager":
        return step
    eager_s = Timer("step()", globals={"step": step}).blocked_autorange(min_run_time=2).median
    del step  # so that two models need not fit
    torch.compiler.config.force_disable_caches = True
    compiled: Step = Model(execution="compile", compile_mode=mode, **keys).build(context)

    def report(record: Record) -> None:
        assert compiled.report
        compiled.report(record)
        if (saved_s := eager_s - record.metrics["time_s"]) > 0:
            add_own_metrics(record, {_BREAK_EVEN: record.metrics["compile_time_s"] / saved_s})
        else:
            record.unavailable[_BREAK_EVEN.name] = "It never pays, since it is no faster."

    return replace(compiled, report=report)
