"""A process that competes for the GPU's time."""

from collections.abc import Callable
from ctypes import byref, c_void_p

from gpuexp.disturbances.base import Victim
from gpuexp.hardware.cuda.driver import DriverKernel, check, device_handle, driver, load_kernels

_KERNEL_NS = 1_000_000


class GpuProcess:
    """Launches kernels through the CUDA driver, since importing torch would take seconds."""

    needs_gpu = True

    def open(self, victim: Victim) -> Callable[[], object]:
        cuda, context = driver(), c_void_p()
        check(cuda.cuInit(0))
        check(cuda.cuDevicePrimaryCtxRetain(byref(context), device_handle(victim.device["index"])))
        check(cuda.cuCtxSetCurrent(context))
        spin = DriverKernel("gpuexp_spin", load_kernels())

        def run() -> None:
            spin.launch(0, _KERNEL_NS)
            check(cuda.cuCtxSynchronize())

        return run
