"""The driver that runs a step on several ranks, and makes one record of them all."""

import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda import nccl
from gpuexp.hardware.host import system
from gpuexp.measuring.drivers.base import Driver
from gpuexp.measuring.point import finish
from gpuexp.measuring.ranks.pooling import RankResult, amounts_of, of_all_ranks, pool_ranks
from gpuexp.measuring.timing import TimerChoice, choose_timers
from gpuexp.results.folder.record_file import read_record
from gpuexp.results.folder.sweep import RESULT_FILE, STARTED_FILE
from gpuexp.results.record import RawData, Record
from gpuexp.workloads.base import Step
from gpuexp.workloads.lookup import ranks_of
from gpuexp.workloads.spec import Ranks

if TYPE_CHECKING:
    from gpuexp.measuring.ranks.group import RankGroup


class RanksDriver(Driver):
    """Each rank has one."""

    @staticmethod
    def launch(record: Record, folder: Path, run_here: Callable[[], None]) -> None:
        """Rank 0 writes the record if all goes well."""
        if not torch.distributed.is_available():
            raise UnsupportedError("This build of torch has no torch.distributed.")
        from gpuexp.measuring.ranks.rank import run_rank
        from gpuexp.measuring.ranks.supervisor import supervise

        failure = supervise(record, folder, partial(run_rank, record, folder))
        if (folder / RESULT_FILE).exists():
            return
        if (folder / STARTED_FILE).exists():
            record = read_record(folder / STARTED_FILE)
        # Without a failure, this is one of torchrun's other processes, whose folder is discarded.
        record.status, record.error = failure or ("ok", None)
        finish(record, folder)

    def choose_timers(self) -> TimerChoice:
        bench = self.bench
        return choose_timers(bench.config["timer"], self.policy, bench.device.type, True)

    def gather(self, record: Record, step: Step, raw: RawData) -> tuple[Step, RawData] | None:
        group, folder = cast("RankGroup", self.bench.group), cast(Path, self.bench.folder)
        record.environment["variables"] |= (ranks_of(record.config) or Ranks()).variables
        transports = nccl.transports(system.read_text(nccl.log_path(folder, group.rank)))
        host, amounts = platform.node(), amounts_of(record, step)
        own = RankResult(record, raw.times_s, host, transports, group.lined_up_share, amounts)
        results = group.collect(own)
        if group.rank:
            return None
        return of_all_ranks(step, results), pool_ranks(record, raw, results, group.backend)
