"""Reads the table of `ncu --csv --page raw --print-units base`."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

from gpuexp.traces.operators.kinds import short_kernel_name

_TIME = "gpu__time_duration.sum"
# GB202 uses the second name of each pair. ncu ignores a name that the chip lacks.
_READ = ("dram__bytes_read.sum", "dram__bytes_op_read.sum")
_WRITTEN = ("dram__bytes_write.sum", "dram__bytes_op_write.sum")
_OF_PEAK = "avg.pct_of_peak_sustained_elapsed"
_TENSOR = f"sm__pipe_tensor_cycles_active.{_OF_PEAK}"
_DRAM = f"gpu__dram_throughput.{_OF_PEAK}"
_MEMORY = f"gpu__compute_memory_throughput.{_OF_PEAK}"
_OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
_LOADS = "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct"
_STORES = "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct"
METRICS = (_TIME, *_READ, *_WRITTEN, _TENSOR, _DRAM, _MEMORY, _OCCUPANCY, _LOADS, _STORES)
# ncu collects these in one pass.
DRAM_METRICS = (_TIME, *_READ, *_WRITTEN)
# Separators depend on the locale. A fraction has at most two digits, and a digit group three.
_NUMBER = re.compile(r"(\d+(?:\D\d{2,3})*?)(?:[.,](\d\d?))?")
_Launch = dict[str, str]


class CounterRow(TypedDict):
    """Times and bytes are summed over the launches. Shares are averaged, weighted by time."""

    kernel: str
    grid: str
    launches: int
    time_s: float
    dram_read_bytes: float | None
    dram_written_bytes: float | None
    tensor_share: float | None
    dram_share: float | None
    memory_share: float | None
    occupancy: float | None
    load_coalescing: float | None
    store_coalescing: float | None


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
        "dram_read_bytes": _total(launches, *_READ),
        "dram_written_bytes": _total(launches, *_WRITTEN),
        "tensor_share": _share(launches, _TENSOR),
        "dram_share": _share(launches, _DRAM),
        "memory_share": _share(launches, _MEMORY),
        "occupancy": _share(launches, _OCCUPANCY),
        # A kernel that moves its data by TMA has no such accesses, and ncu then prints 0.
        "load_coalescing": _share(launches, _LOADS) or None,
        "store_coalescing": _share(launches, _STORES) or None,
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
