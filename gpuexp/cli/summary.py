"""Prints a sweep: a line per point as it goes, then one table and what explains it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Literal

from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from gpuexp.config.plan import value_text
from gpuexp.results.folder import FinishedPoint
from gpuexp.results.metrics import METRICS
from gpuexp.results.record import Record
from gpuexp.runner.sweep import Progress
from gpuexp.units import format_bytes, format_seconds

_MAX_NOTES_PER_CODE = 3
_VARIANT_KEYS = ("op", "pipeline", "mode")
_Cells = dict[str, list[str]]


def print_progress(console: Console, progress: Progress) -> None:
    record = progress.record
    result = format_seconds(record.metrics["time_s"]) if record.status == "ok" else record.status
    line = f"[{progress.done}/{progress.total}] {record.point}: {result}"
    if progress.done < progress.total:
        line += f", about {timedelta(seconds=round(progress.time_left_s))} left"
    console.print(line, style="dim", soft_wrap=True)


def print_summary(console: Console, points: Sequence[FinishedPoint], swept: Sequence[str]) -> None:
    if not points:
        return
    records = [point.record for point in points]
    labels = {
        key: [value_text(point.swept[key]) if key in point.swept else "" for point in points]
        for key in swept
    }
    if any(record.repeat for record in records):
        labels["repeat"] = [str(record.repeat) for record in records]
    if any(record.status != "ok" for record in records):
        labels["status"] = [record.status for record in records]
    shared, varying = _conditions(records, swept)
    codes = [", ".join(record.finding_codes) for record in records]
    findings = {"findings": codes} if any(codes) else {}
    metrics = _metric_cells(records)

    console.print("\n" + " · ".join(shared), style="bold")
    table = _table(console, labels | varying, metrics, findings)
    if findings and (table.width or 0) > console.width:  # wrapped rows are hard to read
        console.print(_table(console, labels | varying, metrics, {}), crop=False)
        console.print()
        table = _table(console, labels, {}, findings)
    console.print(table, crop=False)
    _print_notes(console, records)


def _shape(record: Record) -> str | None:
    shape, used = record.config["shape"], record.method.get("shape_keys", [])
    if "bytes" in used:
        return format_bytes(shape["bytes"])
    if "m" not in used:
        return None
    batch = f"{shape['batch']} of " if shape["batch"] > 1 else ""
    return batch + "×".join(str(shape[name]) for name in "mnk")


def _variant(record: Record) -> str | None:
    workload = record.config["workload"]
    return next((str(workload[key]) for key in _VARIANT_KEYS if workload.get(key)), None)


def _duty_cycle(record: Record) -> str | None:
    duty_cycle = record.config["policy"].get("duty_cycle", 1)
    return f"{duty_cycle:g}" if duty_cycle < 1 else None


# How the numbers were taken: above the table if all points agree, and else in a column.
_CONDITIONS: dict[str, tuple[str, Callable[[Record], str | None]]] = {
    "device": ("{}", lambda record: record.environment.get("device", {}).get("name")),
    "workload": ("{}", lambda record: record.config["workload"]["name"]),
    "variant": ("{}", _variant),
    "sizes": ("{}", _shape),
    "dtype": ("{}", lambda record: record.config["dtype"]["name"]),
    "policy": ("policy {}", lambda record: record.config["policy"]["name"]),
    "policy.duty_cycle": ("duty cycle {}", _duty_cycle),
    "policy.cache": ("{} cache", lambda record: record.config["policy"].get("cache")),
    "timed by": ("timer {}", lambda record: record.method.get("timer")),
}


def _conditions(records: Sequence[Record], swept: Sequence[str]) -> tuple[list[str], _Cells]:
    shared, varying = [], {}
    for heading, (phrase, read) in _CONDITIONS.items():
        values = [read(record) for record in records]
        known = set(filter(None, values))
        shown = [f"workload.{key}" for key in _VARIANT_KEYS] if heading == "variant" else [heading]
        if set(shown) & set(swept) or not known:
            continue
        measured = [value for value, r in zip(values, records, strict=True) if r.status == "ok"]
        if len(known) == 1 and all(measured):
            shared.append(phrase.format(*known))
        else:
            varying[heading] = [value or "" for value in values]
    return shared, varying


def _metric_cells(records: Sequence[Record]) -> _Cells:
    columns = {name: metric.column for name, metric in METRICS.items() if metric.column}
    formats = {name: (column.heading, column.format) for name, column in columns.items()}
    if any("busy_but_empty" in record.finding_codes for record in records):
        formats.update({name: (name, "{:.1%}".format) for name in ("gpu_busy", "sm_active")})
    if any("launch_bound" in record.finding_codes for record in records):
        formats["device_time_s"] = "on GPU", format_seconds
        formats["call_time_s"] = "eager call", format_seconds
    return {
        heading: [text(r.metrics[name]) if name in r.metrics else "-" for r in records]
        for name, (heading, text) in formats.items()
        if any(name in record.metrics for record in records)
    }


def _table(console: Console, labels: _Cells, metrics: _Cells, trailing: _Cells) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    sections: list[tuple[_Cells, Literal["left", "right"]]]
    sections = [(labels, "left"), (metrics, "right"), (trailing, "left")]
    for cells, justify in sections:
        for heading in cells:
            table.add_column(Text(heading), justify=justify, no_wrap=True)
    for row in zip(*(column for cells, _ in sections for column in cells.values()), strict=True):
        table.add_row(*map(Text, row))
    # A narrow terminal may wrap the lines, but no digit is cut off.
    table.width = Measurement.get(console, console.options.update_width(10_000), table).maximum
    return table


def _print_notes(console: Console, records: Sequence[Record]) -> None:
    notes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        if record.error:
            notes[record.status][record.error.partition("\n")[0]].append(record.point)
        for finding in record.findings:
            notes[finding["code"]][finding["message"]].append(record.point)
        if "tflops" in record.metrics and "mfu" in record.unavailable:
            notes["no MFU"][record.unavailable["mfu"]].append(record.point)
        elif "factory" in record.config["workload"] and "flops" in record.unavailable:
            notes["no TFLOP/s"][record.unavailable["flops"]].append(record.point)
        if (
            record.environment.get("device", {}).get("type") == "cuda"
            and "power_w" in record.unavailable
        ):
            notes["no watts"][record.unavailable["power_w"]].append(record.point)
    if notes:
        console.print()
    for code, messages in notes.items():
        for message, points in list(messages.items())[:_MAX_NOTES_PER_CODE]:
            first, *others = dict.fromkeys(points)
            where = f"{first} and {len(others)} more" if others else first
            console.print(Text.assemble((code, "yellow"), f" ({where}): {message}"))
        if (left := len(messages) - _MAX_NOTES_PER_CODE) > 0:
            console.print(
                Text.assemble((code, "yellow"), f": {left} more in the result.json files")
            )
