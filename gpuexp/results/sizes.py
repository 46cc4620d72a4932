"""Tells the sizes in a point's `shape` from the keys that only choose them."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from gpuexp.errors import ConfigError

STANDARD_SIZES = ("m", "n", "k", "batch", "bytes")
# `size` has filled in m, n and k by the time that a point has its shape.
_NOT_SIZES = ("name", "size")
# These pick one shape from a list or a sample, whose options have the key `index`.
_CHOOSING = ("index", "shapes", "distribution", "count", "low", "high", "multiple", "seed")
_SIZE = re.compile(r"(\d+\.?\d*(?:e\+?\d{1,2})?) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


def parse_bytes(text: str) -> int:
    """4096, 4KiB or 1GB. As in SI, a KB is 1000 bytes."""
    found = _SIZE.fullmatch(text.strip())
    size = Decimal(0)
    if found and not (found[2] and not found[3] and not text.strip().lower().endswith("b")):
        power = "kmgt".index(found[2].lower()) + 1 if found[2] else 0
        size = Decimal(found[1]) * (1024 if found[3] else 1000) ** power
    if size < 1 or size != int(size):
        raise ConfigError(
            f"shape.bytes={text}: it must be a whole number of bytes above 0, "
            "such as 4096, 4KiB or 1GB."
        )
    return int(size)


def own_size_names(shape: Mapping[str, Any]) -> list[str]:
    """The names of the sizes added by a workload's spec, a user's shape option or +shape.NAME."""
    others = (*STANDARD_SIZES, *_NOT_SIZES, *(_CHOOSING if "index" in shape else ()))
    return [name for name in shape if name not in others]


def sizes_of(shape: Mapping[str, Any]) -> dict[str, Any]:
    """Every size that has a value."""
    names = (*STANDARD_SIZES, *own_size_names(shape))
    return {name: shape[name] for name in names if shape.get(name) is not None}


def is_larger(config: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether the configs differ only in sizes, and no size is smaller in the first."""
    sizes, others = sizes_of(config["shape"]), sizes_of(other["shape"])
    if sizes == others or sizes.keys() != others.keys():
        return False
    pairs = ((size, others[name]) for name, size in sizes.items() if size != others[name])
    are_larger = all(type(a) is type(b) is int and a > b for a, b in pairs)
    return are_larger and {**config, "shape": None} == {**other, "shape": None}
