"""Launches the kernels of kernels.ptx on torch's current stream."""

import ctypes
from functools import cache

import torch

from gpuexp.hardware.cuda.driver import DriverKernel, check, driver, load_kernels

_WATCH_S = 0.3
# Switching to another context and back takes longer than this.
_MIN_GAP_S = 5e-5
# A single gap proves nothing: it may be a change of the card's clocks.
_MIN_GAPS = 2
_WORD_BYTES, _BYTES_TO_READ, _MAX_PASSES = 16, 2**23, 8


@cache
def _module(device_index: int) -> ctypes.c_void_p:
    with torch.cuda.device(device_index):
        # Any runtime call makes torch's context current, and the module loads into that.
        torch.cuda.synchronize()
        return load_kernels()


class Kernel(DriverKernel):
    def __init__(self, name: str, device: torch.device, blocks: int = 1, threads: int = 1) -> None:
        super().__init__(name, _module(device.index), blocks, threads)
        self._device = device

    def __call__(self, *arguments: int) -> None:
        self.launch(torch.cuda.current_stream(self._device).cuda_stream, *arguments)


@cache
def _on_all_sms(name: str, device: torch.device) -> Kernel:
    return Kernel(
        name, device, 4 * torch.cuda.get_device_properties(device).multi_processor_count, 256
    )


def copy_streaming(target: torch.Tensor, source: torch.Tensor) -> None:
    """Copies between flat tensors, and leaves L2 nearly as it was."""
    words = 0 if source.data_ptr() % _WORD_BYTES else source.nbytes // _WORD_BYTES
    _on_all_sms("gpuexp_stream_copy", target.device)(target.data_ptr(), source.data_ptr(), words)
    if (copied := words * _WORD_BYTES // source.element_size()) < len(source):
        target[copied:] = source[copied:]
    else:  # either way it counts as one write, as copy_ does
        torch.autograd.graph.increment_version(target)


def read_into_l2(tensor: torch.Tensor) -> None:
    """A small tensor is read from several SMs, so that both halves of a large GPU's L2 hold it.

    That saves a kernel some latency, which matters only if it has few bytes to read.
    """
    passes = min(max(1, _BYTES_TO_READ // max(1, tensor.nbytes)), _MAX_PASSES)
    _on_all_sms("gpuexp_read", tensor.device)(
        tensor.data_ptr(), tensor.nbytes // _WORD_BYTES, passes
    )


def upload_graph(graph: torch.cuda.CUDAGraph) -> None:
    """Moves a graph to the GPU without running it; otherwise its first replay pays for that."""
    stream = torch.cuda.current_stream().cuda_stream
    check(driver().cuGraphUpload(graph.raw_cuda_graph_exec(), stream))


def gpu_taken_share(device: torch.device) -> float:
    """The share of the GPU's time that other processes take, measured without NVML.

    A kernel reads the GPU's clock in a loop, and adds up the gaps in which it did not run.
    """
    counters = torch.zeros(3, dtype=torch.int64, device=device)
    watch = Kernel("gpuexp_watch", device)
    watch(counters.data_ptr(), round(_WATCH_S * 1e9), round(_MIN_GAP_S * 1e9))
    gaps, taken_ns, watched_ns = counters.tolist()
    return float(taken_ns / watched_ns) if gaps >= _MIN_GAPS else 0.0
