"""The names under which `explain` adds to a record."""

from gpuexp.results.metrics.metric import Metric
from gpuexp.results.record import Record

# The tables that `explain` adds to a record.
EXPLAINS_TABLES = ("operators", "operator_shapes", "operator_groups", "counters")
OPERATORS, SHAPES, GROUPS, COUNTERS = EXPLAINS_TABLES
IDLE_ROW = "(idle)"
DRAM_BYTES = Metric(
    "dram_bytes",
    "What a step reads from and writes to DRAM, by Nsight Compute",
    unit="B",
    title="DRAM traffic",
    heading="DRAM",
)


def is_explained(record: Record) -> bool:
    """Whether `explain` wrote the tables, since a step may have its own of the same names."""
    return "explain" in record.method and OPERATORS in record.tables
