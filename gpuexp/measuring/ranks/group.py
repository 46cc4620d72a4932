"""Joins a rank to the others, and gives it the means to agree with them."""

import os
import platform
import time
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import torch
import torch.distributed as dist

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.stores import Store
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.host import system
from gpuexp.measuring.ranks.interfaces import GLOO_VARIABLE, LOOPBACK, variables_under_torchrun
from gpuexp.measuring.ranks.meeting import Meeting
from gpuexp.planning.ranks import RankPosition

_Value = TypeVar("_Value")
# How far ahead a common start is set: long enough for every rank to have left the barrier.
_FIRST_MARGIN_S, _MAX_MARGIN_S = 1e-3, 8e-3


class RankGroup:
    """The ranks of a point, as one of them sees them.

    The default process group carries the step. A Gloo group beside it carries the rest, so that
    agreeing puts no kernel on a GPU.
    """

    def __init__(
        self, position: RankPosition, store: Store, meeting: Meeting, device: DeviceInfo
    ) -> None:
        self.rank, self.size, self._on_gpu = position.rank, position.size, device["type"] == "cuda"
        self.backend = "nccl" if self._on_gpu else "gloo"
        # NCCL itself starts with the first collective.
        dist.init_process_group(
            self.backend,
            store=store,
            rank=position.rank,
            world_size=position.size,
            timeout=meeting.timeout,
        )
        self._control = dist.new_group(backend="gloo", timeout=meeting.timeout)
        own = (system.boot_id() or platform.node(), device.get("uuid"))
        places = Counter(self.gather(own))
        self.ranks_on_device, self.shares_a_device = places[own], len(places) < self.size
        self._shares_a_clock = len({boot for boot, _ in places}) == 1
        self._margin_s, self._on_time = _FIRST_MARGIN_S, list[bool]()

    def gather(self, value: _Value) -> list[_Value]:
        values = [value] * self.size
        dist.all_gather_object(values, value, self._control)
        return values

    def agree(self, value: float) -> float:
        largest = torch.tensor(value, dtype=torch.float64)
        dist.all_reduce(largest, dist.ReduceOp.MAX, self._control)
        return float(largest)

    def line_up(self) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()
        start_s = self.agree(time.monotonic() + self._margin_s)
        if not (self._on_gpu and self._shares_a_clock):
            return
        # Ranks leave a barrier further apart than a small collective on GPUs takes, so they spin
        # until the agreed time.
        self._on_time.append(time.monotonic() < start_s)
        if not self._on_time[-1]:
            self._margin_s = min(2 * self._margin_s, _MAX_MARGIN_S)
        while time.monotonic() < start_s:
            pass

    @property
    def lined_up_share(self) -> float | None:
        """The share of line-ups that this rank left at the agreed time."""
        return fmean(self._on_time) if self._on_time else None

    def collect(self, value: _Value) -> list[_Value]:
        """Every rank's value on rank 0, and nothing on the others."""
        values = [value] * self.size if self.rank == 0 else []
        dist.gather_object(value, values or None, dst=0, group=self._control)
        return values


def choose_interfaces(
    chosen: dict[str, str], meeting: Meeting, store: Store, position: RankPosition
) -> None:
    """It comes before `set_variables`, so that the config's choice wins."""
    os.environ.update({name: value for name, value in chosen.items() if name == GLOO_VARIABLE})
    os.environ.update(LOOPBACK if meeting.path else variables_under_torchrun(store, position))


def set_variables(chosen: dict[str, str], on_gpu: bool, nccl_log: Path) -> None:
    """Sets the environment for NCCL and Gloo, with the variables that the config chose."""
    if not on_gpu and (ignored := [name for name in chosen if "NCCL" in name]):
        raise UnsupportedError(f"On a CPU the ranks use Gloo, which ignores {ignored[0]}.")
    if on_gpu:  # only NCCL's log names the transport
        os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=str(nccl_log).replace("%", "%%"))
        os.environ.pop("NCCL_DEBUG_SUBSYS", None)  # some subsystems log every call
    os.environ.update(chosen)


def allow_sharing(group: RankGroup, share_gpu: bool) -> None:
    if group.backend != "nccl" or not group.shares_a_device:
        return
    if not share_gpu:
        raise UnsupportedError(
            f"{group.size} ranks need as many GPUs, and some would share one. "
            "To test without measuring an interconnect, use workload.share_gpu=true."
        )
    # NCCL refuses two ranks on a GPU, unless it takes them to be on different hosts.
    os.environ["NCCL_HOSTID"] = f"gpuexp-rank-{group.rank}"
