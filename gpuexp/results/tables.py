"""Tables that a step, a monitor or `explain` adds to a record. Each is also a CSV file."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from numbers import Integral, Real

from gpuexp.results.metrics.metric import Metric
from gpuexp.results.record import RAW_TABLES, Record
from gpuexp.results.stored import Cell

MAX_ROWS = 10_000
# Rows by column name, or a function that gives them.
Table = Iterable[Mapping[str, object]] | Callable[[], Iterable[Mapping[str, object]]]
# The tables that `explain` adds to a record.
EXPLAIN_TABLES = ("operators", "operator_shapes", "operator_groups", "counters", "percentiles")
OPERATORS, SHAPES, GROUPS, COUNTERS, PERCENTILES = EXPLAIN_TABLES
IDLE_ROW = "(idle)"
DRAM_BYTES = Metric(
    "dram_bytes",
    "What a step reads from and writes to DRAM, by Nsight Compute",
    unit="B",
    title="DRAM traffic",
    heading="DRAM",
)


def add_table(record: Record, name: str, table: Table) -> None:
    """If the table fails, the point keeps its metrics, and `unavailable` gets the reason."""
    try:
        if name in RAW_TABLES or not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
            raise ValueError(f"name it with letters, digits and '_', and none of {RAW_TABLES}")
        rows = list(islice(table() if callable(table) else table, MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            raise ValueError(f"it has over {MAX_ROWS:,} rows")
        stored = [{str(column): _cell(value) for column, value in row.items()} for row in rows]
    except Exception as error:
        reason = f"The table was left out ({type(error).__name__}: {error})."
        record.unavailable[f"{name}.csv"] = reason
    else:
        record.method.setdefault("tables", {})[name] = stored


def _cell(value: object) -> Cell:
    """Converts a value to one that JSON can hold."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else None
    return str(value)


def is_explained(record: Record) -> bool:
    """Whether `explain` wrote the tables, since a step may have its own of the same names."""
    return "explain" in record.method and OPERATORS in record.tables
