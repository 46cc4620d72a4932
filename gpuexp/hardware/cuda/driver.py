"""The CUDA driver's library, for what torch does not offer."""

import ctypes
from ctypes import byref, c_int, c_uint, c_void_p
from functools import cache
from pathlib import Path

from gpuexp.errors import UnsupportedError

_NAME_BYTES = 256


@cache
def driver() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnsupportedError(f"NVIDIA's driver library cannot be loaded: {error}") from error
    pointer = c_void_p
    library.cuLaunchKernel.argtypes = [pointer, *[c_uint] * 7, pointer, pointer, pointer]
    library.cuGraphUpload.argtypes = [pointer, pointer]
    return library


def is_driver_started() -> bool:
    """Whether anything in this process has called cuInit. This check does not call it."""
    try:
        return bool(driver().cuDeviceGetCount(byref(c_int())) == 0)
    except UnsupportedError:
        return False


def check(status: int) -> None:
    """Raises RuntimeError unless a driver call returned success."""
    if status != 0:
        text = ctypes.c_char_p()
        driver().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"CUDA error: {(text.value or b'unknown').decode()} ({status})")


def load_kernels() -> c_void_p:
    """Loads kernels.ptx into the current context."""
    module = c_void_p()
    source = Path(__file__).with_name("kernels.ptx").read_bytes()
    check(driver().cuModuleLoadData(byref(module), source))
    return module


class DriverKernel:
    """A kernel whose arguments are all 64-bit unsigned integers."""

    def __init__(self, name: str, module: c_void_p, blocks: int = 1, threads: int = 1) -> None:
        self._grid = (blocks, 1, 1, threads, 1, 1)
        self._function = c_void_p()
        check(driver().cuModuleGetFunction(byref(self._function), module, name.encode()))
        self._values = (ctypes.c_uint64 * 3)()
        base = ctypes.addressof(self._values)
        self._addresses = (c_void_p * 3)(base, base + 8, base + 16)

    def launch(self, stream: int, *arguments: int) -> None:
        self._values[: len(arguments)] = list(arguments)
        launch = driver().cuLaunchKernel
        check(launch(self._function, *self._grid, 0, stream, self._addresses, None))


def reset_persisting_l2() -> None:
    """Turns the L2 cache's persisting lines back into normal ones."""
    driver().cuCtxResetPersistingL2Cache()  # before Ampere it fails, and no line can persist


def gpus_with_context() -> dict[int, str]:
    """The names, by index, of the GPUs on which any library in this process has a context."""
    if not is_driver_started():
        return {}
    cuda, count, names = driver(), c_int(), {}
    check(cuda.cuDeviceGetCount(byref(count)))
    for index in range(count.value):
        handle, is_active = device_handle(index), c_int()
        check(cuda.cuDevicePrimaryCtxGetState(handle, byref(c_uint()), byref(is_active)))
        if is_active:
            name = ctypes.create_string_buffer(_NAME_BYTES)
            check(cuda.cuDeviceGetName(name, _NAME_BYTES, handle))
            names[index] = name.value.decode()
    return names


def synchronize_gpu(index: int) -> None:
    """Waits for all work on a GPU, and leaves the thread's current context as it was."""
    cuda, handle, context = driver(), device_handle(index), c_void_p()
    check(cuda.cuDevicePrimaryCtxRetain(byref(context), handle))
    check(cuda.cuCtxPushCurrent_v2(context))
    try:
        check(cuda.cuCtxSynchronize())
    finally:
        cuda.cuCtxPopCurrent_v2(byref(context))
        cuda.cuDevicePrimaryCtxRelease_v2(handle)


def device_handle(index: int) -> c_int:
    handle = c_int()
    check(driver().cuDeviceGet(byref(handle), index))
    return handle
