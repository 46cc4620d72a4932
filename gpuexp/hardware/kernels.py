"""Loads kernels.ptx through the CUDA driver and launches its kernels on torch's current stream."""

import ctypes
from functools import cache
from pathlib import Path

import torch

from gpuexp.hardware.driver import check, driver


@cache
def _module(device_index: int) -> ctypes.c_void_p:
    module = ctypes.c_void_p()
    source = Path(__file__).with_name("kernels.ptx").read_bytes()
    with torch.cuda.device(device_index):
        # Any runtime call makes torch's context current, and the module loads into that.
        torch.cuda.synchronize()
        check(driver().cuModuleLoadData(ctypes.byref(module), source))
    return module


class Kernel:
    """A one-thread kernel whose arguments are all 64-bit unsigned integers."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._device = device
        self._function = ctypes.c_void_p()
        module = _module(device.index)
        check(driver().cuModuleGetFunction(ctypes.byref(self._function), module, name.encode()))
        self._values = (ctypes.c_uint64 * 3)()
        base = ctypes.addressof(self._values)
        self._addresses = (ctypes.c_void_p * 3)(base, base + 8, base + 16)

    def __call__(self, *arguments: int) -> None:
        self._values[: len(arguments)] = list(arguments)
        stream = torch.cuda.current_stream(self._device).cuda_stream
        launch = driver().cuLaunchKernel
        check(launch(self._function, 1, 1, 1, 1, 1, 1, 0, stream, self._addresses, None))


def upload_graph(graph: torch.cuda.CUDAGraph) -> None:
    """Moves a graph to the GPU without running it; otherwise its first replay pays for that."""
    stream = torch.cuda.current_stream().cuda_stream
    check(driver().cuGraphUpload(graph.raw_cuda_graph_exec(), stream))
