"""Formats numbers with their units, and parses them."""

import math
import re
from decimal import Decimal
from functools import partial
from typing import NamedTuple

_QUANTITY = re.compile(r"([-+]?(?:\d{1,18}\.?\d{0,18}|\.\d{1,18})(?:[eE][-+]?\d{1,2})?)\s*(\D.*)")
_PREFIXES = {"n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0}
_PREFIXES |= {"k": 3, "K": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_SMALL, _LARGE = ["n", "u", "µ", "μ", "m", ""], ["", "k", "K", "M", "G", "T", "P"]
SHARE, FACTOR = "share", "×"


def significant(value: float, digits: int = 3) -> str:
    """Plain notation with about this many significant digits."""
    if value == 0:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:.{max(decimals, 0)}f}"


def without_trailing_zeros(text: str) -> str:
    """Turns "1.50 ms" into "1.5 ms", for an exact number such as a bound or an axis tick."""
    return re.sub(r"(\.\d*[1-9])0+(?!\d)|\.0+(?!\d)", r"\1", text)


def _with_prefix(value: float, digits: int = 3, *, unit: str) -> str:
    for prefix, scale in (("", 1.0), ("m", 1e-3), ("µ", 1e-6)):
        if value >= scale:
            return f"{significant(value / scale, digits)} {prefix}{unit}"
    return f"{significant(value / 1e-9, digits)} n{unit}"


format_seconds = partial(_with_prefix, unit="s")
format_joules = partial(_with_prefix, unit="J")


def format_bytes(count: float) -> str:
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{significant(count / scale)} {unit}"
    return f"{count:.0f} B"


def plural(count: float, noun: str, irregular: str | None = None) -> str:
    return noun if count == 1 else irregular or f"{noun}s"


def counted(count: int, noun: str, irregular: str | None = None) -> str:
    """As in "1 point" and "1,000 points"."""
    return f"{count:,} {plural(count, noun, irregular)}"


def format_margin(share: float) -> str:
    """An interval's half-width. It is capped, since two samples can give any width."""
    return f"±{share:.1%}" if share < 10 else "over ±1000%"


def parse_percent(text: str) -> float | None:
    """The share that a text such as "2.5%" stands for, or None if it is no percentage."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d*)?|\.\d+) *%", text.strip())
    return float(found[1]) / 100 if found else None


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
