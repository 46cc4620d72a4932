"""Detects each file's format from its content, and calls the reader for that format."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.traces.bad_times import check_times
from gpuexp.traces.events import ForeignFileError, Trace
from gpuexp.traces.lanes import Lane, split_into_lanes
from gpuexp.traces.readers.blocks import MAX_UNPACKED_BYTES, read_blocks
from gpuexp.traces.readers.json_batches import BrokenJsonError
from gpuexp.traces.readers.json_repair import repaired
from gpuexp.traces.readers.nsight import read_nsight
from gpuexp.traces.readers.nsight_database import SQLITE_MAGIC
from gpuexp.traces.readers.nvprof import read_nvprof
from gpuexp.traces.readers.pytorch import read_pytorch

_JSON_START = re.compile(rb'\s*(\{\s*("|\}|$)|\[\s*([{\[]|\]\s*$|$))')
_NVPROF_LINE = re.compile(rb'^(==\d+== | *"?Start"?[,; ]+"?Duration)', re.MULTILINE)
_TRACE_SUFFIXES = (".json", ".gz", ".sqlite", ".csv")


@dataclass(frozen=True)
class TraceSet:
    traces: list[Trace]
    lanes: list[Lane]
    # Files in a folder that are not traces.
    skipped: list[Path]


def read_paths(paths: Sequence[Path], max_bytes: int = MAX_UNPACKED_BYTES) -> TraceSet:
    traces: dict[Path, Trace] = {}
    skipped = []
    for path in paths:
        is_folder = path.is_dir()
        files = _files_in(path) if is_folder else [path]
        for file in files:
            try:
                if file.resolve() not in traces:  # a file named twice counts once
                    traces[file.resolve()] = read_trace(file, max_bytes)
            except ForeignFileError:
                if not is_folder:
                    raise
                skipped.append(file)
        if not any(file.resolve() in traces for file in files):
            raise ConfigError(f"{path} holds no trace. Name the files, or the folder they are in.")
    by_rank = sorted(traces.values(), key=lambda trace: trace.rank or 0)
    return TraceSet(by_rank, split_into_lanes(by_rank), skipped)


def _files_in(folder: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))
    except OSError as error:
        raise ConfigError(f"Cannot read {folder}: {error.strerror}.") from error


def read_trace(path: Path, max_bytes: int = MAX_UNPACKED_BYTES) -> Trace:
    try:
        return check_times(_read(path, max_bytes))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    except ConfigError as error:
        raise type(error)(f"Cannot read {path}: {error}") from error
    except (OverflowError, TypeError, UnicodeDecodeError, csv.Error) as error:
        raise ConfigError(f"Cannot read {path}: it holds a damaged value ({error}).") from error


def _read(path: Path, max_bytes: int) -> Trace:
    if path.exists() and not path.is_file():
        raise ConfigError("it is not a regular file. Save the trace to one.")
    with path.open("rb") as file:
        if file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC:
            return read_nsight(path)
    blocks = read_blocks(path, max_bytes)
    first = next(blocks, b"")
    if not first:
        # The empty trace of a rank that died while saving must not be skipped as a stray file.
        error = ConfigError if path.suffix in _TRACE_SUFFIXES else ForeignFileError
        raise error("the file is empty. Record it again.")
    if first.startswith(SQLITE_MAGIC):
        raise ConfigError("it is a gzipped database. Unpack it with gunzip first.")
    if path.suffix in (".nsys-rep", ".qdrep") and b"\0" in first:
        raise ForeignFileError(
            "only nsys can read this format. Convert it: nsys export --type sqlite FILE"
        )
    # A program may print JSON before nvprof prints its table.
    if not _JSON_START.match(first) or _NVPROF_LINE.search(first):
        return read_nvprof(path, chain([first], blocks))
    with suppress(BrokenJsonError, ForeignFileError):  # repair is slower, and rarely needed
        return read_pytorch(path, chain([first], blocks))
    return read_pytorch(path, repaired(read_blocks(path, max_bytes)))
