"""Which GPUs and ranks a point uses, and which GPUs a sweep spreads over, by CUDA's numbers."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.hardware.gpu import Gpu, listed_gpus
from gpuexp.results.stored import Config, disturbance_of
from gpuexp.workloads.lookup import ranks_of, workload_of

ANY_GPU = ("auto", "cuda")
_TORCHRUN_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")
# Rank 0 may start later than the others, and writes to MLflow between points.
_FOLLOWER_PATIENCE_S = 600
MIN_RANKS = 2


def gpus_to_spread_over(listed: Any, gpus: Sequence[Gpu]) -> list[Gpu]:
    numbers = listed_gpus(listed, len(gpus))
    if not gpus or max(numbers) >= len(gpus):
        here = f"the GPUs here are 0 to {len(gpus) - 1}" if gpus else "torch sees no GPU here"
        raise ConfigError(f"placement.devices={listed}: {here}. Use placement.devices=null.")
    chosen = [gpus[number] for number in numbers]
    if len(names := dict.fromkeys(gpu.name for gpu in chosen)) > 1:
        raise ConfigError(
            f"placement.devices={listed} mixes {' and '.join(names)}, so points could not be "
            "compared. List GPUs of one model, or sweep placement.device to compare them."
        )
    return chosen


def gpus_of_point(config: Config, count: int) -> list[int]:
    name, workload = config["placement"]["device"], config["workload"]
    if name == "cpu":
        return []
    first = 0 if name in ANY_GPU else int(name.removeprefix("cuda:"))
    onwards = list(range(first, count))
    if ranks := ranks_of(config):
        position = torchrun_position()
        return onwards[: position.local_size if position else ranks.count]
    if onwards and (peer := workload_of(workload).peer_gpu(first, count)) is not None:
        return sorted({first, peer} & set(range(count)))
    return onwards[:1]


def require_spreadable(config: Config) -> None:
    placement, workload = config["placement"], config["workload"]
    takes_several = has_ranks(config) or workload_of(workload).peer_gpu(0, 2) is not None
    binds_cpus = placement.get("cpus") is not None or placement.get("l3") is not None
    device = placement["device"]
    obstacles = {
        f"placement.device={device} names the device": device not in ANY_GPU,
        f"workload={workload['name']} takes several GPUs here": takes_several,
        "they would all be bound to the same CPUs": binds_cpus,
        "one's disturbance would reach the others": disturbance_of(config) is not None,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise ConfigError(
                f"placement.devices runs points side by side, one on each GPU, but {obstacle}. "
                "Run such points without it."
            )


@dataclass(frozen=True)
class RankPosition:
    """A rank's number and the number of ranks: overall, and on its own host."""

    rank: int
    size: int
    local_rank: int
    local_size: int

    def time_limit_s(self, timeout_s: float) -> float:
        """Under torchrun, rank 0 decides when a point has timed out, so the others wait longer."""
        return timeout_s if self.rank == 0 else timeout_s + _FOLLOWER_PATIENCE_S


def has_ranks(config: Config) -> bool:
    return ranks_of(config) is not None


def torchrun_position() -> RankPosition | None:
    if not all(os.environ.get(name) for name in _TORCHRUN_VARIABLES):
        return None
    try:
        rank, size, local_rank = (int(os.environ[name]) for name in _TORCHRUN_VARIABLES[:3])
        local_size = int(os.environ.get("LOCAL_WORLD_SIZE", local_rank + 1))
        return RankPosition(rank, size, local_rank, local_size)
    except ValueError as error:
        raise ConfigError(
            f"RANK, WORLD_SIZE, LOCAL_RANK and LOCAL_WORLD_SIZE must be numbers ({error}). "
            "Unset them to run without torchrun."
        ) from error


def position_in_sweep(configs: Iterable[Config]) -> RankPosition | None:
    """Under torchrun, every process runs the same points, as one rank of each."""
    configs = list(configs)
    if not any(map(has_ranks, configs)) or (position := torchrun_position()) is None:
        return None
    for config in configs:
        workload, ranks = config["workload"], ranks_of(config)
        if ranks is None:
            raise ConfigError(
                f"Under torchrun every point needs all ranks, and workload={workload['name']} has "
                "one. Run it apart, without torchrun."
            )
        if ranks.count not in (None, position.size):
            raise ConfigError(
                f"workload.ranks={ranks.count}, but torchrun started {position.size}. "
                "Use workload.ranks=null."
            )
    return position
