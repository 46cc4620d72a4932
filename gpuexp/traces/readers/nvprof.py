"""Reads the table of `nvprof --print-gpu-trace`, as text or CSV, even amid other output."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.traces.events import NVPROF, Event, ForeignFileError, Trace, event_table
from gpuexp.traces.names import COPY, MEMSET, UNKNOWN, classify_kernel, copy_direction
from gpuexp.traces.readers.blocks import MAX_PIECE_BYTES

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
# nvprof's KB, MB and so on are powers of 1024.
_BYTES = {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40}
_BANNER = re.compile(r"==\d+== (NVPROF|Profiling)|Time\(%\)")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_EMPTY = ("", "-")
# A row, by heading. Times and sizes include their units, as in "1.12us".
_Cells = dict[str, str]
# Lines or rows, each with its line number.
_Lines = list[tuple[int, str]]
_Rows = Iterator[tuple[int, _Cells]]
_NUMBER = r"\d+(?:\.\d*)?(?:[eE][-+]?\d{1,2})?"
_QUANTITY = re.compile(rf"({_NUMBER})([A-Za-z]+)")
_TIME = rf"{_NUMBER}[num]?s"
_DEVICE = r"-|[A-Za-z].{0,40}?"
_LAUNCH_SHAPE = r"-|\(\d+ \d+ \d+\)"
# Pasting a table collapses the spaces that align it, so each column is found by a pattern.
_FORMS = {
    "Start": _TIME,
    "Duration": rf"-|{_TIME}",
    **dict.fromkeys(("Grid Size", "Block Size"), _LAUNCH_SHAPE),
    **dict.fromkeys(("Device", "Src Dev", "Dst Dev"), _DEVICE),
    **dict.fromkeys(("Context", "Stream", "Src Ctx", "Dst Ctx"), r"-|\d+"),
    "Unified Memory": r"(?:PC )?\S+",
    "Virtual Address": r"\S+",
    "Name": r"[^-\d\s].*",
}
_HEADING = re.compile("|".join([*(name for name in _FORMS if " " in name), r"\S+"]))
_TEXT_HEADER = re.compile(r"\bStart Duration .*\bName$")
_CSV_HEADER = re.compile(r'"?Start"?([,;\t]) *"?Duration"?\1.*\bName\b.*')
# A start and a duration, and then a grid or a size, unless the row was wrapped or cut there.
_TEXT_ROW_START = re.compile(
    rf"{_TIME} (-|{_TIME})($| \(| (-|[\d.]+[KMGT]?B)( |$)| [\d.]+[KMGT]?$)"
)
_CUT_TEXT_ROW = re.compile(r"\d[\d.]*([num]?s?|[num]?s [\d.]*[num]?)")
_MAX_WRAPPED_LINES = 50


def read_nvprof(path: Path, blocks: Iterable[bytes]) -> Trace:
    # nvprof prints one table for each process.
    tables: list[tuple[re.Match[str], _Lines]] = []
    has_banner, events = False, list[Event]()
    for number, raw_line in enumerate(_lines(blocks), start=1):
        text = raw_line.decode(errors="replace").replace("\r", "\n").replace("\xa0", " ")
        line = _COLOUR_CODE.sub("", text)
        has_banner = has_banner or bool(_BANNER.search(line))
        if "Duration" in line and (
            header := _CSV_HEADER.search(line) or _TEXT_HEADER.search(" ".join(line.split()))
        ):
            tables.append((header, []))
        elif tables:
            tables[-1][1].append((number, line))
    for process, (header, body) in enumerate(tables, start=1):
        rows = (_csv_rows if header.re is _CSV_HEADER else _text_rows)(header, body)
        found = [event for row in rows if (event := _event(*row, f"process {process}"))]
        _join_unnumbered_devices(found)
        events += found
    if events:
        return Trace(path, NVPROF, event_table(events))
    if tables or has_banner:
        raise ConfigError(
            "it is nvprof's output, but has no GPU trace rows. It may be a summary, be truncated, "
            "or have edited headings. Record with nvprof --print-gpu-trace."
        )
    raise ForeignFileError(
        "it is not a PyTorch profiler trace, an Nsight Systems SQLite export or an nvprof trace."
    )


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Lines keep their endings, since a missing one shows that the file was cut off."""
    rest = b""
    for block in blocks:
        *lines, rest = (rest + block).splitlines(keepends=True) or [b""]
        if len(rest) > MAX_PIECE_BYTES:
            raise ForeignFileError(
                f"it has a line over the limit of {MAX_PIECE_BYTES >> 20} MiB, so it is no trace."
            )
        yield from lines
    yield rest


def _event(line_number: int, cells: _Cells, process: str) -> Event | None:
    name = re.sub(r" \[\d+\]$", "", cells.get("Name", ""))
    if re.match(r"\[(CUDA|Unified Memory) memcpy", name, re.IGNORECASE):
        kind, op = COPY, copy_direction(name)
        if name.startswith("[Unified") and op == "DtoD":  # a migration to another GPU
            op = "PtoP"
    elif name.startswith("[CUDA memset"):
        kind, op = MEMSET, ""
    elif cells.get("Grid Size", cells.get("Grid X", "")) not in _EMPTY:
        kind, op = classify_kernel(name)
    elif cells.get("Size", "") not in _EMPTY:
        kind, op = COPY, UNKNOWN
    else:  # an API call, a marker or a page fault
        return None
    start_ns, duration_ns = (
        _scaled(cells.get(key, ""), _NANOSECONDS) for key in ("Start", "Duration")
    )
    if start_ns is None or duration_ns is None:
        raise ConfigError(f"line {line_number} has no readable start and duration.")
    size = cells.get("Unified Memory" if name.startswith("[Unified") else "Size", "")
    size_bytes = _scaled(size, _BYTES) if kind == COPY else None
    event = Event(kind, name, start_ns, duration_ns, _device(cells), process, op, size_bytes)
    event.stream = int(stream) if (stream := cells.get("Stream", "")).isdecimal() else None
    return event


def _scaled(text: str, units: dict[str, int]) -> int | None:
    found = _QUANTITY.fullmatch(text)
    if not found or found[2] not in units:
        return None
    value = float(found[1]) * units[found[2]]
    return round(value) if value < 2**62 else None


def _device(cells: _Cells) -> str:
    """Names a row's GPU. If the text table cut off the GPU's number, the context is added."""
    name, context = cells.get("Device", "GPU"), cells.get("Context", "")
    numbered = re.search(r"\(\d+\)$", name)
    return name if numbered or context in _EMPTY else f"{name}, context {context}"


def _join_unnumbered_devices(events: list[Event]) -> None:
    """Assigns migrations, which have no context, to the GPU of that name if there is only one."""
    devices = {event.device for event in events}
    named = {name: [d for d in devices if d.startswith(f"{name}, context ")] for name in devices}
    for event in events:
        if len(named[event.device]) == 1:
            [event.device] = named[event.device]


def _bad_row(number: int) -> ConfigError:
    return ConfigError(
        f"line {number} is not a whole row of nvprof's table, so the file is truncated or "
        "garbled. Record it again with --log-file."
    )


def _csv_rows(header: re.Match[str], body: _Lines) -> _Rows:
    def split(line: str) -> list[str]:
        [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
        return [cell.strip() for cell in cells]

    delimiter = header[1]
    headings, units = split(header[0].strip()), None
    row_start = re.compile(rf'\s*"?\d[\d.,eE+-]*"?{delimiter} *"?[\d.,eE+-]*"?{delimiter}')

    def is_row(line: str) -> bool:
        """The program may print numbers too, but rarely so many, or right after a row."""
        if in_table and not line.endswith("\n"):
            return bool(row_start.match(line) or re.fullmatch(r"\d[\d.,]*", line))
        return bool(row_start.match(line)) and line.count(delimiter) >= len(headings) // 2

    in_table = True
    for number, line in body:
        if units is None and re.match(rf'\s*"?[num]?s"?{delimiter}', line):
            units, in_table = dict(zip(headings, split(line.strip()), strict=False)), True
        elif in_table := is_row(line):
            if units is None:
                raise ConfigError("the row of units under its headings is missing. Put it back.")
            try:
                cells = dict(zip(headings, split(line.strip(" \r\n")), strict=True))
            except (ValueError, csv.Error) as error:
                raise _bad_row(number) from error
            name_ended = headings[-1] != "Name" or line.endswith(("\n", '"', "]"))
            if not (cells.get("Name") and name_ended):
                raise _bad_row(number)
            for name in cells.keys() & {"Start", "Duration", "Size", "Unified Memory"}:
                if cells[name]:  # nvprof has no digit groups, so a comma is a decimal mark
                    cells[name] = cells[name].replace(",", ".") + units.get(name, "")
            yield number, cells


def _text_rows(header: re.Match[str], body: _Lines) -> _Rows:
    headings = _HEADING.findall(header[0])
    pattern = re.compile(" ".join(f"({_FORMS.get(name, r'[^ ]+')})" for name in headings))
    lines = [" ".join(line.split()) for _, line in body]
    for index, (number, raw_line) in enumerate(body):
        in_table = index == 0 or lines[index - 1].endswith("]")
        if _TEXT_ROW_START.match(lines[index]):
            text = _unwrapped(lines[index : index + _MAX_WRAPPED_LINES])
            found = pattern.fullmatch(text)
            if not found or not (text.endswith("]") or body[-1][1].endswith("\n")):
                raise _bad_row(number)
            yield number, dict(zip(headings, found.groups(), strict=True))
        elif in_table and _CUT_TEXT_ROW.fullmatch(lines[index]) and not raw_line.endswith("\n"):
            raise _bad_row(number)


def _unwrapped(lines: list[str]) -> str:
    """Joins the lines of a wrapped row, which ends at the first line that ends with "]"."""
    text = lines[0]
    for line in lines[1:]:
        if text.endswith("]") or _TEXT_ROW_START.match(line):
            break
        # A browser also breaks a line before a parenthesis, where there was no space.
        unspaced = not line or (line.startswith("(") and not re.match(r"\(\d", line))
        text += line if unspaced else f" {line}"
    return text if text.endswith("]") else lines[0]
