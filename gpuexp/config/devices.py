"""Which GPUs a point uses, and which a sweep spreads over, by the numbers that CUDA gives them."""

from typing import Any

from gpuexp.config.ranks import has_ranks, torchrun_seat
from gpuexp.errors import ConfigError
from gpuexp.hardware.id_lists import parse_ids

ANY_GPU = ("auto", "cuda")


def listed_gpus(value: Any, count: int) -> list[int]:
    """What placement.devices names, where there are this many. Raises ValueError."""
    if value == "all":
        return list(range(count))
    items = value if isinstance(value, list) else [value]
    numbers = [n for item in items for n in sorted(parse_ids(str(item).removeprefix("cuda:")))]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(value)
    return numbers


def gpus_of_point(config: dict[str, Any], count: int) -> list[int]:
    name, workload = config["placement"]["device"], config["workload"]
    if name == "cpu":
        return []
    first = 0 if name in ANY_GPU else int(name.removeprefix("cuda:"))
    onwards = list(range(first, count))
    if has_ranks(config):
        seat = torchrun_seat()
        return onwards[: seat.local_size if seat else workload["ranks"]]
    if onwards and workload.get("direction") == "peer":
        peer = (first + 1) % count if workload.get("peer") is None else workload["peer"]
        return sorted({first, peer} & set(range(count)))
    return onwards[:1]


def require_spreadable(config: dict[str, Any]) -> None:
    placement, workload = config["placement"], config["workload"]
    obstacles = {
        f"placement.device={placement['device']} names the device": (
            placement["device"] not in ANY_GPU
        ),
        f"workload={workload['name']} takes several GPUs here": (
            has_ranks(config) or workload.get("direction") == "peer"
        ),
        "they would all be bound to the same CPUs": (
            placement.get("cpus") is not None or placement.get("l3") is not None
        ),
        "one's disturbance would reach the others": (
            config.get("disturbance", {}).get("name", "none") != "none"
        ),
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise ConfigError(
                f"placement.devices runs points side by side, one on each GPU, but {obstacle}. "
                "Run such points without it."
            )
