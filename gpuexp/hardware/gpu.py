"""A GPU, for the processes that must not ask CUDA themselves."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    # As in placement.device. It differs between processes, by CUDA_VISIBLE_DEVICES.
    device: str
    uuid: str
    name: str
