"""Reads and writes a large samples.csv through NumPy, without a Python object for each row."""

from dataclasses import fields
from itertools import pairwise
from pathlib import Path

import numpy

from gpuexp.errors import ConfigError
from gpuexp.results.folder.sweep import SAMPLES_FILE
from gpuexp.results.step_log import Floats, StepLog
from gpuexp.support.files import atomic_file

_ROWS_AT_ONCE = 10_000


def write_step_log(point_dir: Path, log: StepLog) -> None:
    """The first columns are those of any other policy's samples."""
    columns = {field.name: getattr(log, field.name) for field in fields(log)}
    # The clock counts nanoseconds. A time since boot needs all of its digits for that.
    formats = (
        "%.9f" if name == "start_s" else "%.9g" if name.endswith("_s") else "%d" for name in columns
    )
    row = ",".join(["0", "1", *formats]) + "\r\n"
    with atomic_file(point_dir / SAMPLES_FILE) as file:
        file.write((",".join(["block", "calls", *columns]) + "\r\n").encode())
        for start in range(0, len(log), _ROWS_AT_ONCE):
            parts = (column[start : start + _ROWS_AT_ONCE].tolist() for column in columns.values())
            text = "".join(row % values for values in zip(*parts, strict=True))
            file.write(text.replace("nan", "").encode())


def read_sample_columns(point_dir: Path, *names: str) -> dict[str, Floats]:
    """Columns that the file lacks are left out."""
    path = point_dir / SAMPLES_FILE
    if not path.exists():
        return {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            header = file.readline().strip().split(",")
            found = {name: header.index(name) for name in names if name in header}
            table = numpy.loadtxt(file, delimiter=",", usecols=list(found.values()), ndmin=2)
    except ValueError as error:
        raise ConfigError(f"Cannot read {path}: {error}") from error
    return dict(zip(found, table.T, strict=True)) if table.size else {}


def extremes(values: Floats, most: int) -> tuple[list[int], list[int]]:
    """Splits into at most `most` ranges. Returns indices of their minima and maxima."""
    edges = numpy.linspace(0, len(values), min(most, len(values)) + 1).astype(int)
    stretches = [(int(a), values[a:b]) for a, b in pairwise(edges)]
    return (
        [start + int(part.argmin()) for start, part in stretches],
        [start + int(part.argmax()) for start, part in stretches],
    )
