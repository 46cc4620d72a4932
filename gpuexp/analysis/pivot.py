"""Lays points out in rows and columns, by the values of some of their keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpuexp.analysis.points import PooledPoint, TooLittleDataError

# The value of each key, as text.
Heading = tuple[str, ...]


@dataclass(frozen=True)
class Pivot:
    """Rows and columns are grouped by their first key, with values in the plan's order."""

    rows: list[Heading]
    columns: list[Heading]
    cells: dict[tuple[Heading, Heading], PooledPoint]


def pivot(points: Sequence[PooledPoint], rows: Sequence[str], columns: Sequence[str]) -> Pivot:
    cells: dict[tuple[Heading, Heading], PooledPoint] = {}
    for point in points:
        place = heading_of(point, rows), heading_of(point, columns)
        if (first := cells.setdefault(place, point)) is not point:
            raise TooLittleDataError(
                f"{first.label} and {point.label} fall into one cell. Narrow 'where', or add the "
                "key in which they differ to 'rows' or 'columns'."
            )
    return Pivot(_grouped([row for row, _ in cells]), _grouped([col for _, col in cells]), cells)


def _grouped(headings: Sequence[Heading]) -> list[Heading]:
    orders = [list(dict.fromkeys(values)) for values in zip(*headings, strict=True)]
    return sorted(set(headings), key=lambda heading: list(map(list.index, orders, heading)))


def heading_of(point: PooledPoint, keys: Sequence[str]) -> Heading:
    return tuple(map(point.text_of, keys))
