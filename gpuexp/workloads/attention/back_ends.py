"""Holds torch's attention to one of its back ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.nn.attention import SDPBackend, sdpa_kernel

from gpuexp.errors import UnsupportedError

_BACK_ENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}
_NO_BACK_END = ("No available kernel", "No viable backend")


@contextmanager
def attention_by(back_end: str, key: str = "workload.attention") -> Iterator[None]:
    """A name that is none of torch's changes nothing. `key` is where the user chose it."""
    if back_end not in _BACK_ENDS:
        yield
        return
    try:
        with sdpa_kernel(_BACK_ENDS[back_end]):
            yield
    except RuntimeError as error:
        if not any(sign in str(error) for sign in _NO_BACK_END):
            raise
        raise UnsupportedError(
            f"torch's {back_end} attention cannot take this call on this device: its dtype, its "
            f"mask, its dropout or its width. Use {key}=auto."
        ) from None
