"""Collects a model's FLOPs, memory and loss after the timing, and adds them to its record."""

import sys
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import torch

from gpuexp.counting.values import what_is_not_finite
from gpuexp.hardware.cuda.private_torch import compiler_counts
from gpuexp.results.metrics.own import PER_UNIT, add_own_metrics, declare
from gpuexp.results.record import Record
from gpuexp.workloads.base import Arithmetic
from gpuexp.workloads.model import MODES_WITH_GRAPHS
from gpuexp.workloads.model.arithmetic import count_model
from gpuexp.workloads.model.execution_modes import WARM_UP_CALLS, Compilation, Graph
from gpuexp.workloads.model.memory import bytes_with_graphs, memory_parts
from gpuexp.workloads.model.metrics import MEMORY_PARTS, OF_MODELS
from gpuexp.workloads.model.tasks import Generation, Task, Training

if TYPE_CHECKING:
    from gpuexp.counting.collectives import Collectives

_LIBRARIES = ("transformers", "timm", "torchvision", "triton", "flash_attn", "peft", "torchao")
_MAX_BREAK_REASONS = 5
_NO_PLAIN_MODEL = "It needs the whole plain model, which was too large to build, or did not run."


@dataclass
class ModelRecorder:
    task: Task
    # The metrics that are known before the record has its time.
    values: dict[str, float]
    # Set under one_rank.
    collectives: "Collectives | None" = None
    compilation: Compilation | None = None
    graph: Graph | None = None
    _unavailable: dict[str, str] = field(default_factory=dict)
    _bytes_with_graphs: int = 0
    _first_token_share: float | None = None
    # The FLOPs with attention's masked pairs, over those without.
    _unmasked_ratio: float | None = None

    def observe(self) -> Arithmetic:
        device = self.task.context.device
        if self.compilation:
            warm_up_graphs = self.compilation.counts.graphs
            self.values["recompilations"] = compiler_counts().graphs - warm_up_graphs
        if isinstance(self.task, Generation):
            self._first_token_share = self.task.first_token_share()
        non_finite = self._check_result()
        if device.type == "cuda" and (self.graph or self._compiler_has_graphs):
            self._bytes_with_graphs = bytes_with_graphs(device)
        if self.graph:
            self.graph.release()
        if self.collectives is not None:
            self.collectives.count(self.task)
        self._measure_memory()
        counted = count_model(self.task)
        if counted.flops:
            self._unmasked_ratio = (counted.flops + counted.masked_flops) / counted.flops
        if self.task.keys.is_training:  # under a loss scaler, gradients may overflow harmlessly
            return replace(counted, non_finite=non_finite)
        return replace(counted, non_finite=non_finite or counted.non_finite)

    @property
    def _compiler_has_graphs(self) -> bool:
        return self.task.keys.compile_mode in MODES_WITH_GRAPHS and self.task.context.on_gpu

    def _check_result(self) -> str | None:
        """Says what is not finite in the timed step, since counting takes another code path."""
        result = (self.graph or self.task)()
        if not isinstance(self.task, Training) or not isinstance(result, torch.Tensor):
            return what_is_not_finite(result)
        self.values["loss"] = loss = float(result)
        return what_is_not_finite(loss) and f"the loss is {loss}"

    def _measure_memory(self) -> None:
        try:
            self.values |= memory_parts(self.task)
        except torch.OutOfMemoryError:
            why = "The extra call that measures the parts of the memory ran out of memory."
            self._unavailable |= {part.name: why for part in MEMORY_PARTS}
        if self._compiler_has_graphs:
            self.values.pop("activations_bytes", None)
            self._unavailable["activations_bytes"] = (
                "torch.compile's CUDA graphs keep them in a private pool. peak_memory_bytes "
                "includes it, and workload.compile_mode=default shows them."
            )

    def report(self, record: Record) -> None:
        metrics, values, info = record.metrics, dict(self.values), self.task.loaded.info.copy()
        if self._unmasked_ratio and "flops" in metrics:
            values["unmasked_flops"] = round(metrics["flops"] * self._unmasked_ratio)
            if "mfu" in metrics:
                values["unmasked_mfu"] = metrics["mfu"] * self._unmasked_ratio
        if share := self._first_token_share:
            values["first_token_s"] = share * metrics["time_s"]
            if later := self.task.loaded.sizes["new_tokens"] - 1:
                values["token_time_s"] = (1 - share) * metrics["time_s"] / later
        if self.task.keys.quantize and "quantization_error" not in values:
            record.unavailable["quantization_error"] = _NO_PLAIN_MODEL
        if self.collectives is not None:
            self.collectives.add_to(record)
        if compilation := self.compilation:
            calls_s = WARM_UP_CALLS * metrics["call_time_s"]
            values["compile_time_s"] = max(0.0, compilation.spent_s - calls_s)
            values["graph_breaks"] = sum(compilation.counts.breaks.values())
            info["graph_break_reasons"] = list(compilation.counts.breaks)[:_MAX_BREAK_REASONS]
            info["graphs_from_cache"] = compilation.counts.cache_hits
        if isinstance(self.task, Training):
            info["loss"] = self.task.loaded.loss.name
            values["early_loss"] = float(self.task.first_losses[-1])
        if "peak_memory_bytes" in metrics:
            peak_bytes = metrics["peak_memory_bytes"]
            metrics["peak_memory_bytes"] = max(peak_bytes, self._bytes_with_graphs)
        own = {metric: values[name] for name, metric in OF_MODELS.items() if name in values}
        add_own_metrics(record, own)
        _choose_columns(record)
        record.unavailable |= self._unavailable
        record.method["model"] = info
        record.method["adjustable_sizes"] = dict(self.task.loaded.adjustable)
        record.environment["versions"].update(_versions(self.task.context.device))


def _choose_columns(record: Record) -> None:
    """Shows the energy per token, or else per item, and hides an unmasked MFU that equals MFU."""
    metrics = record.metrics
    unit = "token" if "energy_per_token_j" in metrics else "item"
    if (name := f"energy_per_{unit}_j") in metrics:
        declare(record, [replace(PER_UNIT[name], shown="always", heading=f"per {unit}")])
    if "unmasked_mfu" in metrics and metrics["unmasked_flops"] == metrics["flops"]:
        declare(record, [replace(OF_MODELS["unmasked_mfu"], shown="never")])


def _versions(device: torch.device) -> dict[str, str | None]:
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    if device.type == "cuda":
        versions["cudnn"] = torch.backends.cudnn.version()
    return {name: str(version) for name, version in versions.items() if version}
