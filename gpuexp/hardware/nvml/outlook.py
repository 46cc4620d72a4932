"""Which device a point is likely to get, for a process that does not import torch."""

import os
import re
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.nvml import session


def expected_gpu_name() -> str | None:
    """The first card's name, or None if points will run on the CPU. It does not import torch."""
    if are_gpus_hidden() or _torch_lacks_cuda():
        return None
    try:
        return next(iter(session.card_names()), None)
    except UnsupportedError:
        return None


def expected_gpu_count() -> int:
    if expected_gpu_name() is None:
        return 0
    count, listed = len(session.card_names()), os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return count
    # CUDA reads the list up to its first entry that names no card.
    names = (name.strip() for name in listed.split(","))
    valid = takewhile(
        lambda n: int(n) < count if n.isdecimal() else n[:4] in ("GPU-", "MIG-"), names
    )
    return min(count, len(list(valid)))


def are_gpus_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def _torch_lacks_cuda() -> bool:
    """Reads torch's version.py as text, since importing torch takes seconds."""
    spec = find_spec("torch")
    path = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    text = path.read_text(errors="replace") if path and path.is_file() else ""
    return bool(re.search(r"^cuda\b.*= None$", text, re.MULTILINE))
