"""Limits on single keys. A check returns what the value must be, or None if it is."""

import math
import re
from collections.abc import MutableSequence
from typing import Any

from gpuexp.hardware.gpu import listed_gpus
from gpuexp.hardware.host.locality import RELATIVE_NODES, named_cpus
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.repeats import AUTO

_MAX_NAME_BYTES = 100


def sweep_name(value: str) -> str | None:
    valid = re.fullmatch(r"\w[\w .+=@-]*", value) and len(value.encode()) <= _MAX_NAME_BYTES
    if value.startswith(("mlflow.db", "mlartifacts")) or value in (PLAN_FILE, "history.html"):
        return "a name that none of gpuexp's own files has"
    if valid:
        return None
    return f"a name for a folder: up to {_MAX_NAME_BYTES} letters, digits, '_', '-' and '.'"


def repeats(value: Any) -> str | None:
    is_count = type(value) in (int, float) and 0 < value < math.inf and value == int(value)
    is_count |= isinstance(value, str) and value.isdecimal() and int(value) > 0
    return None if is_count or value == AUTO else f"a whole number greater than 0, or {AUTO}"


def device_name(value: str) -> str | None:
    valid = re.fullmatch(r"auto|cpu|cuda|(cuda:)?[0-9]+", value)
    return None if valid else "auto, cpu, cuda, cuda:N or a GPU's number"


def gpu_list(value: Any) -> str | None:
    try:
        listed_gpus(list(value) if isinstance(value, MutableSequence) else value, count=0)
    except ValueError:
        return "all, or GPUs' numbers such as 0-3 or [0,2], each of them once"
    return None


def numa_node(value: Any) -> str | None:
    valid = value in RELATIVE_NODES or (type(value) is int and value >= 0)
    return None if valid else "local, remote or a node's number"


def cpu_ids(value: Any) -> str | None:
    try:
        named_cpus(value)
    except ValueError:
        return "CPU ids such as 3, 0-3 or [0,2], or last"
    return None
