"""Which points have several ranks, and whether torchrun started this process as one of them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Config
from gpuexp.workloads.lookup import ranks_of

_TORCHRUN_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")
# Rank 0 may start later than the others, and writes to MLflow between points.
_FOLLOWER_PATIENCE_S = 600
MIN_RANKS = 2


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
