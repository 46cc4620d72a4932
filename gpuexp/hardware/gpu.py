"""A GPU, for the processes that must not ask CUDA themselves."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    # As in placement.device. It differs between processes, by CUDA_VISIBLE_DEVICES.
    device: str
    uuid: str
    name: str


def peer_number(own: int, named: int | None, count: int) -> int:
    return (own + 1) % count if named is None else named
