"""Starts this host's ranks of a point, and ends them all as soon as any rank fails."""

import math
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import visible_gpus
from gpuexp.hardware.cuda.stores import Store
from gpuexp.hardware.host.system import oom_kill_count
from gpuexp.measuring.placing.throwaway import in_child
from gpuexp.measuring.ranks.meeting import (
    Meeting,
    meet_under_torchrun,
    post_failure,
    posted_failure,
)
from gpuexp.planning.ranks import MIN_RANKS, RankPosition, torchrun_position
from gpuexp.policies.specs import policy_spec
from gpuexp.results.endings import describe_end, describe_timeout
from gpuexp.results.record import Record
from gpuexp.results.stored import Config
from gpuexp.support.components import build_component
from gpuexp.workloads.lookup import ranks_of
from gpuexp.workloads.spec import Ranks

_POLL_S, _NOTICE_S = 0.2, 1.0
_MAX_LOCAL_RANKS = 64
RunRank = Callable[[RankPosition, Meeting], None]


def supervise(record: Record, folder: Path, run_rank: RunRank) -> tuple[str, str] | None:
    """Returns the status and the error of the first rank that failed, on any host."""
    ranks = ranks_of(record.config) or Ranks()
    _require_support(record.config, ranks)
    if position := torchrun_position():
        timeout_s = record.config["timeout_s"] if position.rank == 0 else math.inf
        return _run([position], *meet_under_torchrun(record, position), run_rank, timeout_s)
    size = ranks.count or _default_ranks(record)
    if size > _MAX_LOCAL_RANKS:
        raise UnsupportedError(
            f"One host starts up to {_MAX_LOCAL_RANKS} ranks, not {size}. For more, use torchrun."
        )
    with tempfile.TemporaryDirectory(prefix=".ranks", dir=folder) as scratch:
        meeting = Meeting(timedelta(seconds=record.config["timeout_s"]), Path(scratch, "store"))
        positions = [RankPosition(rank, size, rank, size) for rank in range(size)]
        return _run(positions, meeting, meeting.open(), run_rank)


def _require_support(config: Config, ranks: Ranks) -> None:
    if not getattr(build_component(config["policy"], "cache"), "agrees", False):
        raise UnsupportedError(
            f"Under policy={config['policy']['name']}, ranks would not agree on when to stop. "
            "Use policy=sustained, burst or fixed."
        )
    if ranks.mode == "back_to_back" and not policy_spec(config["policy"]).runs_back_to_back():
        raise UnsupportedError(
            "This policy waits for each call, so the calls would not run back to back. Use "
            "policy=sustained, or policy=fixed policy.sync=end, with a hot cache."
        )
    if config["placement"].get("sms"):
        raise UnsupportedError("placement.sms does not limit NCCL. Set NCCL_MAX_CTAS instead.")


def _default_ranks(record: Record) -> int:
    """Every GPU from placement.device on, and two at the least."""
    gpus = in_child(visible_gpus, record.config["placement"]["device"])
    return max(len(gpus), MIN_RANKS)


def _run(
    positions: Sequence[RankPosition],
    meeting: Meeting,
    store: Store,
    run_rank: RunRank,
    timeout_s: float = math.inf,
) -> tuple[str, str] | None:
    # The other hosts must hear of a time-out before this process is killed for it.
    deadline_s = time.monotonic() + max(timeout_s - _NOTICE_S, timeout_s / 2)
    context, oom_kills_before = multiprocessing.get_context("fork"), oom_kill_count()
    running: dict[int, BaseProcess] = {}
    try:
        for position in positions:
            running[position.rank] = context.Process(target=run_rank, args=(position, meeting))
            running[position.rank].start()
        while running and not posted_failure(store):
            wait([process.sentinel for process in running.values()], _POLL_S)
            if time.monotonic() > deadline_s:
                post_failure(store, describe_timeout(timeout_s))
            for rank, process in list(running.items()):
                if (exit_code := process.exitcode) is not None:
                    del running[rank]
                if exit_code:
                    status, error = describe_end(exit_code, oom_kill_count() > oom_kills_before)
                    post_failure(store, (status, f"Rank {rank}: {error}"))
        if (failure := posted_failure(store)) and meeting.path is None:
            time.sleep(2 * _POLL_S)  # this process may host the store, and others have yet to look
        return failure
    finally:
        for process in running.values():
            process.kill()
            process.join()
