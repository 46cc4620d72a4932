"""Numbers as people read them."""

import math
import re


def significant(value: float, digits: int = 3) -> str:
    """Plain notation with about this many significant digits."""
    if value == 0:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:.{max(decimals, 0)}f}"


def without_trailing_zeros(text: str) -> str:
    """Turns "1.50 ms" into "1.5 ms", for an exact number such as a bound or an axis tick."""
    return re.sub(r"(\.\d*[1-9])0+(?!\d)|\.0+(?!\d)", r"\1", text)


def _with_prefix(value: float, unit: str, digits: int) -> str:
    for prefix, scale in (("", 1.0), ("m", 1e-3), ("µ", 1e-6)):
        if value >= scale:
            return f"{significant(value / scale, digits)} {prefix}{unit}"
    return f"{significant(value / 1e-9, digits)} n{unit}"


def format_seconds(seconds: float, digits: int = 3) -> str:
    return _with_prefix(seconds, "s", digits)


def format_joules(joules: float, digits: int = 3) -> str:
    return _with_prefix(joules, "J", digits)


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
