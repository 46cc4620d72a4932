"""Reads the table of `ncu --csv --page raw --print-units base`."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

from gpuexp.traces.operators.kinds import short_kernel_name

_TIME = "gpu__time_duration.sum"
# By column, what is summed over a kernel's launches. GB202 uses the second name of each pair, and
# ncu ignores a name that the chip lacks.
_BYTES = {
    "dram_read_bytes": ("dram__bytes_read.sum", "dram__bytes_op_read.sum"),
    "dram_written_bytes": ("dram__bytes_write.sum", "dram__bytes_op_write.sum"),
}
# And what is averaged over them, weighted by time.
_SHARES = {
    "tensor_share": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "dram_share": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "memory_share": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
}
# A kernel that moves its data by TMA has no such accesses, and ncu then prints 0.
_COALESCING = {
    "load_coalescing": "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct",
    "store_coalescing": "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct",
}
# ncu collects these in one pass.
DRAM_METRICS = (_TIME, *chain(*_BYTES.values()))
METRICS = (*DRAM_METRICS, *_SHARES.values(), *_COALESCING.values())
# Separators depend on the locale. A fraction has at most two digits, and a digit group three.
_NUMBER = re.compile(r"(\d+(?:\D\d{2,3})*?)(?:[.,](\d\d?))?")
_Launch = dict[str, str]
CounterRow = dict[str, Any]


def counter_rows(text: str) -> list[CounterRow]:
    """Returns a row for each kernel and grid, longest first."""
    by_kernel = defaultdict(list)
    for launch in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        if _number(launch, _TIME):  # the first row holds the units
            by_kernel[launch.get("Kernel Name") or "", launch.get("Grid Size") or ""].append(launch)
    rows = [_row(kernel, grid, launches) for (kernel, grid), launches in by_kernel.items()]
    return sorted(rows, key=lambda row: -row["time_s"])


def _row(kernel: str, grid: str, launches: Sequence[_Launch]) -> CounterRow:
    return {
        "kernel": short_kernel_name(kernel),
        "grid": grid,
        "launches": len(launches),
        "time_s": (_total(launches, _TIME) or 0) / 1e9,
        **{column: _total(launches, *names) for column, names in _BYTES.items()},
        **{column: _share(launches, name) for column, name in _SHARES.items()},
        **{column: _share(launches, name) or None for column, name in _COALESCING.items()},
    }


def _number(launch: _Launch, *names: str) -> float | None:
    """Parses the first of these metrics that has a value. A missing counter reads "n/a"."""
    for name in names:
        if found := _NUMBER.fullmatch((launch.get(name) or "").strip()):
            return float(re.sub(r"\D", "", found[1]) + "." + (found[2] or "0"))
    return None


def _total(launches: Sequence[_Launch], *names: str) -> float | None:
    numbers = [_number(launch, *names) for launch in launches]
    return None if None in numbers else sum(filter(None, numbers))


def _share(launches: Sequence[_Launch], metric: str) -> float | None:
    if _total(launches, metric) is None:
        return None
    weighted = sum((_number(one, metric) or 0) * (_number(one, _TIME) or 0) for one in launches)
    return weighted / (_total(launches, _TIME) or 1) / 100
