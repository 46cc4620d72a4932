"""This process's place among the ranks that torchrun started."""

import os
from dataclasses import dataclass

from gpuexp.errors import ConfigError

_TORCHRUN_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")
# Rank 0 may start later than the others, and writes to MLflow between points.
_FOLLOWER_PATIENCE_S = 600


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
