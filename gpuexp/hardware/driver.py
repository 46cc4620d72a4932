"""The CUDA driver's library, for what torch does not offer."""

import ctypes
from functools import cache

from gpuexp.errors import UnsupportedError


@cache
def driver() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnsupportedError(f"NVIDIA's driver library cannot be loaded: {error}") from error
    pointer = ctypes.c_void_p
    library.cuLaunchKernel.argtypes = [pointer, *[ctypes.c_uint] * 7, pointer, pointer, pointer]
    library.cuGraphUpload.argtypes = [pointer, pointer]
    return library


def check(status: int) -> None:
    if status != 0:
        text = ctypes.c_char_p()
        driver().cuGetErrorString(status, ctypes.byref(text))
        raise RuntimeError(f"CUDA error: {(text.value or b'unknown').decode()} ({status})")
