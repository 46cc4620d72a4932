"""Names for points and their folders."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from gpuexp.results.metrics.registry import describe
from gpuexp.results.sizes import sizes_of
from gpuexp.results.stored import Settings, StoredPoint
from gpuexp.support.credentials import redact

_MAX_FOLDER_LABEL = 80
_INDEX = "shape.index"


def point_label(swept: Settings, arm: str | None = None) -> str:
    values = [f"{key}={value_text(value)}" for key, value in swept.items()]
    return " ".join([arm, *values] if arm else values)


def value_text(value: Any) -> str:
    """A value as it is typed in an override."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def setting_text(key: str, value: Any) -> str:
    """Like value_text, with a round number of bytes in its unit."""
    if describe(key).unit == "B" and isinstance(value, int):
        for unit, unit_bytes in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
            if value % unit_bytes == 0:
                return f"{value // unit_bytes}{unit}"
    return value_text(value)


def short_key(key: str, keys: Collection[str]) -> str:
    """The shortest end of a dotted key that none of the other keys has."""
    parts, others = key.split("."), [f".{other}" for other in keys if other != key]
    ends = (".".join(parts[start:]) for start in reversed(range(len(parts))))
    return next((end for end in ends if not any(o.endswith(f".{end}") for o in others)), key)


def short_settings(points: Sequence[StoredPoint]) -> list[dict[str, str]]:
    """For each point, by swept key, a brief KEY=VALUE for figures and names."""
    texts = [{key: setting_text(key, value) for key, value in p["swept"].items()} for p in points]
    keys = dict.fromkeys(key for own in texts for key in own)
    names = {key: short_key(key, keys) for key in keys}
    cuts = {key: _shared_start({own[key] for own in texts if key in own}) for key in keys}
    short = [{key: f"{names[key]}={t[cuts[key] :]}" for key, t in own.items()} for own in texts]
    # Show a shape's sizes in place of its index, unless two shapes have the same sizes.
    indexed = [(p, own) for p, own in zip(points, short, strict=True) if _INDEX in own]
    sizes = {p["swept"][_INDEX]: _sizes_text(p) for p, _ in indexed}
    if all(sizes.values()) and len(set(sizes.values())) == len(sizes):
        for point, own in indexed:
            own[_INDEX] = _sizes_text(point)
    return short


def _shared_start(values: Collection[str]) -> int:
    """The length of the module or folder prefix that all these values share."""
    first, *others = values
    starts = (first[: found.end()] for found in re.finditer("[./]", first))
    shared = [start for start in starts if others and all(o.startswith(start) for o in others)]
    usable = (s for s in shared if all(_starts_a_name(value[len(s) :], s) for value in values))
    return max(map(len, usable), default=0)


def _starts_a_name(rest: str, start: str) -> bool:
    """The dot in 2.10 or v1.5 ends no prefix, but a file name may start with a digit."""
    return rest[:1].isalpha() or (start.endswith("/") and rest.endswith(".py"))


def _sizes_text(point: StoredPoint) -> str:
    sizes = sizes_of(point["config"]["shape"])
    sizes = {name: size for name, size in sizes.items() if f"shape.{name}" not in point["swept"]}
    parts = ["×".join(str(sizes.pop(name)) for name in "mnk")] if {*"mnk"} <= {*sizes} else []
    parts += [f"{name}={setting_text(f'shape.{name}', size)}" for name, size in sizes.items()]
    return " ".join(parts)


def file_name(label: str) -> str:
    """A safe file name, in which nothing looks like a secret's NAME=VALUE and would be masked."""
    name = re.sub(r"[^A-Za-z0-9._=-]+", "_", redact(label))[:_MAX_FOLDER_LABEL]
    return name if redact(f"{name}_r0") == f"{name}_r0" else name.replace("=", "-")
