"""Chooses the torch device of a point, and describes it."""

import warnings
from contextlib import suppress
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.accelerators import available_other_backend, other_backend
from gpuexp.hardware.architectures import why_no_kernels
from gpuexp.hardware.gpu import DeviceInfo, Gpu
from gpuexp.hardware.host import system
from gpuexp.hardware.nvml import inventory
from gpuexp.hardware.nvml.inventory import are_gpus_hidden
from gpuexp.support.units import format_bytes

_OR_USE_CPU = "or measure the CPU with placement.device=cpu."


def select_device(name: str) -> torch.device:
    """Resolves placement.device. `auto` is the CPU if there is no GPU, not if one is unusable."""
    if name == "cpu":
        return torch.device("cpu")
    if reason := why_no_gpu():
        if unseen := _gpus_with_old_driver():
            raise UnsupportedError(unseen[0].obstacle)
        if name == "auto" and (kind := available_other_backend()):
            raise UnsupportedError(
                f"This machine's accelerator runs on {kind}, and gpuexp measures only NVIDIA's. "
                "With placement.device=cpu it times a step on the host's clock, and waits for "
                "any work that the step puts on the accelerator."
            )
        if name == "auto":
            return torch.device("cpu")
        raise UnsupportedError(f"placement.device={name} needs an NVIDIA GPU, but {reason}.")
    gpus, is_named = list_gpus(), name not in ("auto", "cuda")
    index = int(name.removeprefix("cuda:")) if is_named else torch.cuda.current_device()
    if index >= len(gpus):
        raise UnsupportedError(f"placement.device={name}: the GPUs here are 0 to {len(gpus) - 1}.")
    if obstacle := gpus[index].obstacle:
        raise UnsupportedError(obstacle)
    return torch.device("cuda", index)


def visible_gpus(name: str) -> list[int]:
    """The indices from the GPU that `name` selects to the last one. Empty for the CPU."""
    first = select_device(name)
    return list(range(first.index, torch.cuda.device_count())) if first.type == "cuda" else []


def list_gpus() -> list[Gpu]:
    if why_no_gpu():
        return _gpus_with_old_driver()
    with warnings.catch_warnings(action="ignore"):  # torch warns of what `obstacle` reports
        cards = list(map(torch.cuda.get_device_properties, range(torch.cuda.device_count())))
    gpus = []
    for index, card in enumerate(cards):
        lack = why_no_kernels(torch.cuda.get_arch_list(), (card.major, card.minor))
        obstacle = lack and f"{_torch_build()} cannot use the {card.name}: it {lack}, {_OR_USE_CPU}"
        capability = capability_of(torch.device("cuda", index))
        gpus.append(Gpu(f"cuda:{index}", f"GPU-{card.uuid}", card.name, obstacle, capability))
    return gpus


def capability_of(device: torch.device) -> int:
    major, minor = torch.cuda.get_device_capability(device)
    return 10 * major + minor


def gpus_behind(device: torch.device) -> list[Gpu]:
    """The device as a list of one GPU, or an empty list for the CPU."""
    return [list_gpus()[device.index]] if device.type == "cuda" else []


def why_no_gpu() -> str | None:
    """Why torch offers no NVIDIA GPU, or None if it offers one."""
    if torch.version.cuda is None:
        if kind := other_backend():
            return f"torch {torch.__version__} was built for {kind}, and gpuexp supports only CUDA"
        return f"torch {torch.__version__} was built without CUDA"
    with warnings.catch_warnings(action="ignore"):  # torch warns if the driver is too old
        if torch.cuda.is_available():
            return None
    if are_gpus_hidden():
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    try:
        torch.cuda.init()  # its error gives the cause
    except (RuntimeError, AssertionError) as error:
        return f"torch sees none ({_cuda_error_cause(str(error))})"
    return "torch sees none (check the driver and CUDA_VISIBLE_DEVICES)"


def _cuda_error_cause(cuda_error: str) -> str:
    """CUDA's own words if torch quotes them, such as "Error 802: ...", or the first sentence."""
    line = cuda_error.partition("\n")[0]
    return line[line.index("Error ") :] if "? Error " in line else line.partition(". ")[0]


def _torch_build() -> str:
    return f"torch {torch.__version__}, built for CUDA {torch.version.cuda},"


def _gpus_with_old_driver() -> list[Gpu]:
    """The cards that torch cannot see because it needs a driver for a later major CUDA version."""
    if torch.version.cuda is None or are_gpus_hidden():
        return []
    with suppress(UnsupportedError):  # without NVML, nothing says that there is a card
        major, minor = inventory.newest_cuda_of_driver()
        if major < (needed := int(torch.version.cuda.partition(".")[0])):
            fix = (
                f"the driver is too old, and runs CUDA only up to {major}.{minor}. Update it to "
                f"one for CUDA {needed}, install a build of torch for CUDA {major} from "
                f"https://pytorch.org/get-started/locally/, {_OR_USE_CPU}"
            )
            return [
                Gpu(f"cuda:{i}", s.uuid, s.name, f"{_torch_build()} cannot use the {s.name}: {fix}")
                for i, s in enumerate(inventory.gpu_slots())
            ]
    return []


def describe_device(device: torch.device) -> DeviceInfo:
    if device.type == "cpu":
        return {"type": "cpu", "name": system.cpu_name(), "threads": torch.get_num_threads()}
    properties = torch.cuda.get_device_properties(device)
    uuid = f"GPU-{properties.uuid}"
    return {
        "type": "cuda",
        "name": properties.name,
        "index": device.index,
        "uuid": uuid,
        "compute_capability": [properties.major, properties.minor],
        "sm_count": properties.multi_processor_count,
        "l2_bytes": properties.L2_cache_size,
        "memory_bytes": properties.total_memory,
        **inventory.card_facts(uuid),
    }


def pci_address(device: torch.device) -> str:
    card: Any = torch.cuda.get_device_properties(device)
    return inventory.address_text(card.pci_domain_id, card.pci_bus_id, card.pci_device_id)


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return system.available_memory_bytes()


def require_memory(
    device: torch.device,
    needed_bytes: int,
    what: str = "This shape needs",
    remedy: str = "Use a smaller shape or a narrower dtype.",
) -> None:
    """Raises MemoryError if the device has less than this free.

    Call it before allocating, since a host overcommits its memory and then swaps or kills.
    """
    if needed_bytes > (free := free_bytes(device)):
        raise MemoryError(
            f"{what} {format_bytes(needed_bytes)}, and {device} has "
            f"{format_bytes(free)} free. {remedy}"
        )
