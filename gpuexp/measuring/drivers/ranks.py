"""The driver that runs a step on several ranks, and makes one record of them all."""

import copy
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, cast

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda import nccl
from gpuexp.hardware.host import system
from gpuexp.measuring.drivers.base import Driver
from gpuexp.measuring.measurement import add_derived
from gpuexp.measuring.monitoring import Monitors, pool_gpus
from gpuexp.measuring.point import finish
from gpuexp.measuring.task import CheckedTask
from gpuexp.measuring.timing import Timing
from gpuexp.results import bandwidth
from gpuexp.results.folder.sweep import RESULT_FILE, STARTED_FILE, read_record
from gpuexp.results.metrics.derived import add_time_metrics, crosses_link, is_one_collective
from gpuexp.results.metrics.metric import Metric, name_of
from gpuexp.results.metrics.own import THROUGHPUTS, add_own_metrics
from gpuexp.results.metrics.registry import METRICS, own_metrics
from gpuexp.results.record import RankSample, RawData, Record
from gpuexp.results.scaling import COMPUTE_TIME, EXPOSED_TIME
from gpuexp.results.statistics import Interval
from gpuexp.results.stored import RankInfo
from gpuexp.support.words import gist
from gpuexp.workloads.base import Step
from gpuexp.workloads.lookup import ranks_of
from gpuexp.workloads.spec import Ranks

if TYPE_CHECKING:
    from gpuexp.counting.collectives import Collectives
    from gpuexp.measuring.ranks.group import RankGroup

_KEPT_PER_RANK = ("time_s", "peak_memory_bytes", "power_w", "sm_clock_mhz")


@dataclass(frozen=True)
class RankResult:
    record: Record
    times_s: list[float]
    host: str
    transports: list[str]
    lined_up_share: float | None = None
    # This rank's tokens and items per call, and its values of the step's metrics that are pooled.
    amounts: dict[str, float] = field(default_factory=dict)


class RanksDriver(Driver):
    @staticmethod
    def launch(record: Record, folder: Path, run_here: Callable[[], None]) -> None:
        """Rank 0 writes the record if all goes well."""
        if not torch.distributed.is_available():
            raise UnsupportedError("This build of torch has no torch.distributed.")
        from gpuexp.measuring.ranks.processes import supervise

        failure = supervise(record, folder)
        if (folder / RESULT_FILE).exists():
            return
        if (folder / STARTED_FILE).exists():
            record = read_record(folder / STARTED_FILE)
        # Without a failure, this is one of torchrun's other processes, whose folder is discarded.
        record.status, record.error = failure or ("ok", None)
        finish(record, folder)

    def sample(self, task: CheckedTask, monitors: Monitors) -> Timing:
        self._task = task
        return super().sample(task, monitors)

    def gather(self, record: Record, step: Step, raw: RawData) -> tuple[Step, RawData] | None:
        group, folder = cast("RankGroup", self.group), cast(Path, self.folder)
        record.environment["variables"] |= (ranks_of(record.config) or Ranks()).variables
        transports = nccl.transports(system.read_text(nccl.log_path(folder, group.rank)))
        host, amounts = platform.node(), _amounts_of(record, step)
        own = RankResult(record, raw.times_s, host, transports, group.lined_up_share, amounts)
        results = group.collect(own)
        self._step = step
        if group.rank:
            self.report(record)
            return None
        return _of_all_ranks(step, results), pool_ranks(record, raw, results, group.backend)

    def report(self, record: Record) -> None:
        """Times each rank with nothing sent. That spoils the step's state, so it comes last."""
        if crosses_link(record) or (ranks_of(record.config) or Ranks()).op:
            return  # the step is its communication
        from gpuexp.counting.collectives import Collectives

        group, collectives = cast("RankGroup", self.group), Collectives()
        group.line_up()
        outcome: float | str
        try:
            with collectives.silenced():
                collectives.count(self._step.uncaptured or self._step.run)
                outcome = self._time_alone(record) if collectives else record.metrics["time_s"]
        except Exception as error:
            outcome = f"The step could not run with nothing sent: {gist(str(error))}"
        if outcomes := group.collect(outcome):
            _add_communication(record, collectives, outcomes)

    def _time_alone(self, record: Record) -> float:
        if self._step.uncaptured:
            raise UnsupportedError("a graph replays its collectives. Try workload.one_rank=true.")
        timer = self.timers.candidates[record.method["timer"]]
        return self.policy.measure(replace(self._task, agree=float), timer).time_s


def _add_communication(
    record: Record, collectives: "Collectives", outcomes: Sequence[float | str]
) -> None:
    """`outcomes` holds each rank's time with nothing sent, or why it has none."""
    if collectives:
        collectives.add_to(record)
    if reasons := [one for one in outcomes if isinstance(one, str)]:
        record.unavailable |= {one.name: reasons[0] for one in (COMPUTE_TIME, EXPOSED_TIME)}
    if reasons or not collectives:
        return
    times_s = list(map(float, outcomes))
    for rank, time_s in zip(record.method["collective"]["ranks"], times_s, strict=True):
        rank["compute_time_s"] = time_s
    exposed_s = max(0.0, record.metrics["time_s"] - max(times_s))
    values = {COMPUTE_TIME: max(times_s), EXPOSED_TIME: exposed_s}
    add_own_metrics(
        record, {m: value for m, value in values.items() if m.name not in record.metrics}
    )


def _amounts_of(record: Record, step: Step) -> dict[str, float]:
    """The tokens, items and own metrics of one rank, based on its own time."""
    counts = {"tokens": step.tokens, "items": step.items}
    amounts = {f"step.{name}": count for name, count in counts.items() if count}
    if pooled := _pooled_metrics(step):
        own = copy.deepcopy(record)
        add_derived(own, step)
        amounts |= {name: own.metrics[name] for name in pooled if name in own.metrics}
    return amounts


def _of_all_ranks(step: Step, results: Sequence[RankResult]) -> Step:
    """Rank 0's step, with the work of all."""

    def each(name: str) -> list[float]:
        return [result.amounts[name] for result in results if name in result.amounts]

    def pooled(metric: Metric, _: object) -> float:
        if len(values := each(metric.name)) < len(results):
            raise UnsupportedError("One of the ranks gave none.")
        return max(values) if metric.across_gpus == "max" else sum(values)

    metrics, described = {}, _pooled_metrics(step)
    for key, value in step.metrics.items():
        metric = described.get(name_of(key))
        metrics[metric or key] = partial(pooled, metric) if metric else value
    tokens, items = (sum(each(f"step.{name}")) or None for name in ("tokens", "items"))
    return replace(step, tokens=tokens, items=items, metrics=metrics)


def _pooled_metrics(step: Step) -> dict[str, Metric]:
    metrics = [key if isinstance(key, Metric) else Metric(key) for key in step.metrics]
    return {
        one.name: replace(one, interval_from="time_ci") if one.name in THROUGHPUTS else one
        for one in metrics
        if one.across_gpus != "first" or one.name in THROUGHPUTS
    }


def pool_ranks(
    record: Record, raw: RawData, results: Sequence[RankResult], backend: str
) -> RawData:
    """Changes rank 0's record. What is not pooled here stays that of rank 0."""
    each = [_describe(rank, result) for rank, result in enumerate(results)]
    gpus = {rank["uuid"]: result.record for rank, result in zip(each, results, strict=True)}
    gpus.pop(None, None)
    means_s = [fmean(column) for column in zip(*(r.times_s for r in results), strict=True)]
    _pool_times(record, [result.record for result in results], means_s)
    pool_gpus(record, [*gpus.values()], [*METRICS.values(), *own_metrics([*gpus.values()])])
    record.method["collective"] = {
        "backend": backend,
        "transports": sorted({name for result in results for name in result.transports}),
        "gpus": len(gpus),
        "ranks": each,
    }
    _add_bandwidths(record, len(results))
    if not is_one_collective(record):
        _pool_work(record, [result.record for result in results])
    return replace(
        raw,
        samples=[replace(sample, time_s=s) for sample, s in zip(raw.samples, means_s, strict=True)],
        rank_samples=[
            RankSample(rank, index, time_s)
            for rank, result in enumerate(results)
            for index, time_s in enumerate(result.times_s)
        ],
    )


def _describe(rank: int, result: RankResult) -> RankInfo:
    metrics, device = result.record.metrics, result.record.environment["device"]
    described = {
        "rank": rank,
        "host": result.host,
        "device": device["name"],
        "uuid": device.get("uuid"),
        **{name: metrics[name] for name in _KEPT_PER_RANK if name in metrics},
        "placement": result.record.method["placement"],
        "transports": result.transports,
        "lined_up_share": result.lined_up_share,
    }
    return cast(RankInfo, described)


def _pool_times(record: Record, ranks: Sequence[Record], means_s: list[float]) -> None:
    """As in nccl-tests, the time is the mean over ranks."""
    times_s = [rank.metrics["time_s"] for rank in ranks]
    time_s, interval = fmean(times_s), None
    # Ranks wait for each other, so averaging them does not narrow the interval.
    if widths := [rank.metrics["time_ci"] for rank in ranks if "time_ci" in rank.metrics]:
        interval = Interval(time_s / (1 + max(widths)), time_s * (1 + max(widths)))
    add_time_metrics(record, time_s, means_s, interval)
    record.metrics.update(
        timed_s=sum(means_s) * record.metrics["calls_per_sample"],
        rank_time_min_s=min(times_s),
        rank_time_max_s=max(times_s),
        rank_skew_s=max(times_s) - min(times_s),
    )


def _pool_work(record: Record, ranks: Sequence[Record]) -> None:
    """Bytes that cross a link are the size of one message, and are not summed."""
    for name in ["flops"] if crosses_link(record) else ["flops", "bytes"]:
        if total := sum(rank.metrics.get(name, 0) for rank in ranks):
            record.metrics[name] = total
            record.unavailable.pop(name, None)


def _add_bandwidths(record: Record, ranks: int) -> None:
    op, metrics = (ranks_of(record.config) or Ranks()).op, record.metrics
    if op and op in bandwidth.OPS and "bytes" in metrics:
        metrics["algbw_gb_s"] = bandwidth.algbw_gb_s(metrics["bytes"], metrics["time_s"])
        metrics["busbw_gb_s"] = bandwidth.busbw_gb_s(op, ranks, metrics["bytes"], metrics["time_s"])
