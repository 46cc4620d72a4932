"""Confines a process to some of a GPU's SMs.

torch's own wrapper differs between releases, and does not say how many SMs it was granted.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import Structure, byref, c_int, c_ubyte, c_uint, c_void_p

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.driver import check, device_handle, driver

_RESOURCE_TYPE_SM, _WITH_DEFAULT_STREAM, _NON_BLOCKING = 1, 1, 1


class _Resource(Structure):
    """cuda.h's CUdevResource."""

    _fields_ = (
        ("type", c_int),
        ("_internal", c_ubyte * 92),
        ("sm_count", c_uint),
        ("_rest_of_union", c_ubyte * 44),
    )


@contextmanager
def limited_sms(device: torch.device, wanted: int | None) -> Iterator[int]:
    """Confines the process to about `wanted` SMs, and yields the number granted.

    Enter it before torch makes a stream, because an older stream would not be limited.
    """
    total = torch.cuda.get_device_properties(device).multi_processor_count
    if wanted is None or wanted == total:
        yield total
        return
    if wanted > total:
        raise UnsupportedError(f"placement.sms={wanted}: this GPU has {total}. Ask for fewer.")
    if not hasattr(driver(), "cuGreenCtxStreamCreate"):
        raise UnsupportedError("placement.sms needs green contexts, from driver 555 on.")
    torch.cuda.synchronize(device)  # creates torch's context, which a green one is part of
    try:
        context, stream, granted = _create(device.index, wanted)
    except RuntimeError as error:
        raise UnsupportedError(
            f"The driver grants no green context of {wanted} of {total} SMs ({error}). "
            "Try a multiple of 8 for placement.sms."
        ) from error
    # Setting the context is not enough: autograd's threads keep torch's context, and compiled code
    # switches back to it. Both stay on the current stream, so the stream enforces the limit.
    check(driver().cuCtxSetCurrent(context))
    torch.cuda.set_stream(torch.cuda.ExternalStream(stream, device))
    torch.cuda.Stream(device)  # makes torch's pool of streams, which graphs use, in this context
    yield granted
    if not all(map(_is_limited, (torch.cuda.current_stream(device), torch.cuda.Stream(device)))):
        raise UnsupportedError(
            "The step left the streams of the green context, so it may have used every SM. "
            "With placement.sms, it must not switch to the default stream."
        )


def _is_limited(stream: torch.cuda.Stream) -> bool:
    green = c_void_p()
    check(driver().cuStreamGetGreenCtx(c_void_p(stream.cuda_stream), byref(green)))
    return green.value is not None


def _create(device_index: int, wanted: int) -> tuple[c_void_p, int, int]:
    """Returns a green context, a stream in it, and its SM count."""
    cuda, whole, part, parts = driver(), _Resource(), _Resource(), c_uint(1)
    handle = device_handle(device_index)
    description, green, context, stream = c_void_p(), c_void_p(), c_void_p(), c_void_p()
    check(cuda.cuDeviceGetDevResource(handle, byref(whole), _RESOURCE_TYPE_SM))
    check(
        cuda.cuDevSmResourceSplitByCount(byref(part), byref(parts), byref(whole), None, 0, wanted)
    )
    check(cuda.cuDevResourceGenerateDesc(byref(description), byref(part), parts))
    check(cuda.cuGreenCtxCreate(byref(green), description, handle, _WITH_DEFAULT_STREAM))
    check(cuda.cuGreenCtxGetDevResource(green, byref(part), _RESOURCE_TYPE_SM))
    check(cuda.cuCtxFromGreenCtx(byref(context), green))
    check(cuda.cuGreenCtxStreamCreate(byref(stream), green, _NON_BLOCKING, 0))
    assert stream.value is not None
    return context, stream.value, part.sm_count
