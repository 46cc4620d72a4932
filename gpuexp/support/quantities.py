"""Reads a number with its unit, as in "0.3 ms", into the unit that metrics use."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

_QUANTITY = re.compile(r"([-+]?(?:\d{1,18}\.?\d{0,18}|\.\d{1,18})(?:[eE][-+]?\d{1,2})?)\s*(\D.*)")
_PREFIXES = {"n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0}
_PREFIXES |= {"k": 3, "K": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_SMALL, _LARGE = ["n", "u", "µ", "μ", "m", ""], ["", "k", "K", "M", "G", "T", "P"]
SHARE, FACTOR = "share", "×"


def _family(stem: str, prefixes: list[str], own: str = "") -> dict[str, tuple[Decimal, str]]:
    """A unit with each of these prefixes. `own` is the prefix that metrics use."""
    return {
        prefix + stem: (Decimal(10) ** (_PREFIXES[prefix] - _PREFIXES[own]), own + stem)
        for prefix in prefixes
    }


# For each spelling of a unit: its size in the unit that metrics use, and that unit.
_UNITS = {
    **_family("s", _SMALL),
    **_family("J", [*_SMALL, "k"]),
    **_family("W", ["m", "", "k"]),
    **_family("B", _LARGE),
    **_family("B/s", _LARGE, "G"),
    **_family("Hz", _LARGE, "M"),
    **_family("FLOP/s", _LARGE, "T"),
    **{f"{p}iB": (Decimal(1024**power), "B") for power, p in enumerate("KMGT", start=1)},
    "TFLOPS": (Decimal(1), "TFLOP/s"),
    "min": (Decimal(60), "s"),
    "h": (Decimal(3600), "s"),
    "%": (Decimal("0.01"), SHARE),
    "x": (Decimal(1), FACTOR),
}


class Quantity(NamedTuple):
    value: float
    unit: str

    def count_in(self, value: float) -> float:
        """How many of this quantity make `value`. Decimals keep 0.003 s at exactly 3 ms."""
        return float(Decimal(repr(value)) / Decimal(repr(self.value)))


def unit_quantity(unit: str) -> Quantity:
    """One of this unit, in the unit that metrics use: ms is 0.001 s."""
    factor, base = _UNITS.get(unit, (Decimal(1), unit))
    return Quantity(float(factor), base)


def parse_quantity(text: str) -> Quantity | None:
    """Converts text such as "0.3 ms" to the metrics' unit. None without a number and a unit."""
    found = _QUANTITY.fullmatch(text.strip())
    if not found or not re.fullmatch(r"%|×|°C|[^\W\d_]+(/[^\W\d_]+)?", found[2]):
        return None
    factor, unit = _UNITS.get(found[2], (Decimal(1), found[2]))
    value = float(Decimal(found[1]) * factor)
    return Quantity(value, unit) if math.isfinite(value) else None
