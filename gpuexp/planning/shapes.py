"""Turns a shape option into final sizes: one shape, or one for each entry of a list or a sample."""

import math
import random
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.sizes import own_size_names, parse_bytes
from gpuexp.results.stored import Option
from gpuexp.workloads.spec import Size

_ENTRY_KEYS = ("m", "n", "k", "size", "batch", "bytes")


def expand_shape(shape: Option, declared: Mapping[str, Size | None]) -> list[Option]:
    """A size that the user gave wins over the list or the sample, and those over a default."""
    defaults = {name: size and size.default for name, size in declared.items()}
    return [
        one | {name: default for name, default in defaults.items() if one.get(name) is None}
        for one in _shapes(shape)
    ]


def _shapes(shape: Option) -> list[Option]:
    if "index" not in shape:
        return [_finished(shape)]
    entries = _entries(shape)
    if shape["index"] is not None and shape["index"] >= len(entries):
        raise ConfigError(
            f"shape.index={shape['index']}: there are {len(entries)} shapes, counted from 0."
        )
    given = {key: value for key, value in _finished(shape).items() if value is not None}
    given.pop("shapes", None)  # every record would repeat the list
    indices = range(len(entries)) if shape["index"] is None else [shape["index"]]
    blank = dict.fromkeys(_entry_keys(shape))
    return [blank | _finished(entries[index]) | given | {"index": index} for index in indices]


def _entry_keys(shape: Option) -> list[str]:
    return [*_ENTRY_KEYS, *own_size_names(shape)]


def _finished(shape: Option) -> Option:
    sizes = {name: shape.get(name) or shape.get("size") for name in "mnk"}
    if shape.get("bytes") is not None:
        sizes["bytes"] = parse_bytes(str(shape["bytes"]))
    return shape | sizes


def _entries(shape: Option) -> list[Option]:
    if "shapes" not in shape:
        if shape["low"] > shape["high"] or shape["multiple"] > shape["high"]:
            raise ConfigError("shape.low and shape.multiple must not be above shape.high.")
        keys = ("distribution", "count", "low", "high", "multiple", "seed")
        return sample_shapes(*(shape[key] for key in keys))
    if not shape["shapes"]:
        raise ConfigError("shape=list needs shapes, as in 'shape.shapes=[[64,64,64],[128,64,32]]'.")
    return [_listed(entry, _entry_keys(shape)) for entry in shape["shapes"]]


def _listed(entry: Any, keys: list[str]) -> Option:
    sizes = entry
    if isinstance(entry, list) and len(entry) == 3:
        sizes = dict(zip("mnk", entry, strict=True))
    valid = isinstance(sizes, dict) and sizes and sizes.keys() <= set(keys)
    if not valid or not all(_is_count(size) for name, size in sizes.items() if name != "bytes"):
        raise ConfigError(
            f"shape.shapes holds {entry}. Write each shape as [m, n, k] or as a mapping of "
            f"{', '.join(keys)}, with whole numbers above 0."
        )
    return {name: size if name == "bytes" else int(size) for name, size in sizes.items()}


def _is_count(size: Any) -> bool:
    return type(size) in (int, float) and 0 < size < math.inf and size == int(size)


@lru_cache(maxsize=8)
def sample_shapes(
    distribution: str, count: int, low: int, high: int, multiple: int, seed: int
) -> list[Option]:
    """Draws m, k and n in that order from Python's generator, as published scripts do."""
    generator = random.Random(seed)

    def draw() -> int:
        if distribution == "uniform":
            size = generator.randint(low, high)
        else:
            size = int(2 ** generator.uniform(math.log2(low), math.log2(high)))
        return max(multiple, max(size, low) // multiple * multiple)

    return [{name: draw() for name in "mkn"} for _ in range(count)]
