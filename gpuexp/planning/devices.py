"""Which GPUs and ranks a point uses, and which GPUs a sweep spreads over, by CUDA's numbers."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.hardware.gpu import Gpu, listed_gpus
from gpuexp.results.stored import Config, disturbance_of
from gpuexp.support.torchrun import RankPosition, torchrun_position
from gpuexp.workloads.lookup import ranks_of, workload_of, workload_spec

ANY_GPU = ("auto", "cuda")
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
    if name in ANY_GPU and workload_spec(workload).may_use_all_gpus:
        return onwards
    if ranks := ranks_of(config):
        position = torchrun_position()
        return onwards[: position.local_size if position else ranks.count]
    if onwards and (peer := workload_of(workload).peer_gpu(first, count)) is not None:
        return sorted({first, peer} & set(range(count)))
    return onwards[:1]


def require_spreadable(config: Config) -> None:
    placement, workload = config["placement"], config["workload"]
    takes_several = bool(ranks_of(config)) or workload_of(workload).peer_gpu(0, 2) is not None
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


def position_in_sweep(configs: Iterable[Config]) -> RankPosition | None:
    """Under torchrun, every process runs the same points, as one rank of each."""
    configs = list(configs)
    if not any(map(ranks_of, configs)) or (position := torchrun_position()) is None:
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
