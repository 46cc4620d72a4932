"""Seeds the generators that a user's code may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy
import torch


def seed_generators(seed: int, device: torch.device) -> None:
    """Seeds Python, NumPy and torch. torch.manual_seed would spend 1 ms on unused devices."""
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    for generator in torch_generators(device):
        generator.manual_seed(seed)


@contextmanager
def generators_restored(device: torch.device) -> Iterator[None]:
    states = [(generator, generator.get_state()) for generator in torch_generators(device)]
    of_python, of_numpy = random.getstate(), numpy.random.get_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        numpy.random.set_state(of_numpy)
        for generator, state in states:
            generator.set_state(state)


def torch_generators(device: torch.device) -> list[torch.Generator]:
    if device.type != "cuda":
        return [torch.default_generator]
    torch.cuda.init()
    return [torch.default_generator, torch.cuda.default_generators[device.index]]
