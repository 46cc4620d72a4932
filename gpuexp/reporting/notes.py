"""The notes under a table: errors, findings and missing metrics, each once with its points."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from gpuexp.analysis.points import PooledPoint, grouped
from gpuexp.findings.losses import losses_in
from gpuexp.findings.rules import WITH_ONE_CAUSE
from gpuexp.results.record import Record
from gpuexp.support.words import gist, listed
from gpuexp.workloads.lookup import subjects_of

MAX_NOTES_PER_CODE = 5
_MAX_LISTED_POINTS = 4
_Entry = tuple[PooledPoint, Record, str]


class Note:
    def __init__(self, code: str, group: Sequence[_Entry], everyone: Sequence[PooledPoint]) -> None:
        latest = {entry[0]: entry for entry in group}.values()  # of each point
        causes = grouped(("" if code in WITH_ONE_CAUSE else _cause(e[2]), e) for e in latest)
        chosen = [_typical(code, entries) for entries in causes.values()][:MAX_NOTES_PER_CODE]
        self.points = name_points([point for point, *_ in chain(*causes.values())], everyone)
        # One for each cause. If the points' messages differ, each names the point that it is from.
        do_differ = len(latest) > 1 and len({text for *_, text in group}) > 1
        self.messages = [f"At {p.short_label()}: " * do_differ + text for p, _, text in chosen]
        # The whole error, if the message is shortened.
        error = chosen[0][1].error or ""
        self.detail = error if error.split() != gist(error).split() else ""


def notes_by_code(points: Sequence[PooledPoint]) -> dict[str, list[Note]]:
    """A finding has one note. Errors have one for each cause, and come first."""
    groups = defaultdict[tuple[str, str], list[_Entry]](list)
    for point in points:
        for record in (done.record for done in point.finished):
            for finding in record.findings:
                groups[finding["code"], ""].append((point, record, finding["message"]))
            for code, message in _problems(record):
                groups[code, _cause(message)].append((point, record, message))
    errors_first = sorted(groups.items(), key=lambda item: not item[1][0][1].error)
    return grouped((code, Note(code, group, points)) for (code, _), group in errors_first)


def _cause(message: str) -> str:
    """Removes the numbers, so that messages which differ only in those count as one."""
    return re.sub(r"(?<![\w.])\d[\d.,]*( ([KMGT]iB|[mµn]?s)\b)?", "", message)


def _typical(code: str, entries: Sequence[_Entry]) -> _Entry:
    """The worst case, or else the largest point, since the advice is often to try a larger one."""
    if all(code in losses_in(record) for _, record, _ in entries):
        return max(entries, key=lambda entry: losses_in(entry[1])[code]["time_s"])
    if code == "noisy":
        return max(entries, key=lambda entry: entry[1].metrics["time_ci"])
    largest = [entry for entry in entries if entry[1].method.get("is_largest")]
    return entries[0] if entries[0][1].error else (largest or entries)[-1]


def _problems(record: Record) -> Iterator[tuple[str, str]]:
    unavailable = record.unavailable
    missed = unavailable.keys() - record.display.get("omitted", ())
    if record.error:
        yield record.status, gist(record.error)
    if "tflops" in record.metrics and "mfu" in unavailable:
        yield "no MFU", unavailable["mfu"]
    elif "flops" in missed and subjects_of(record.config["workload"]):
        yield "no TFLOP/s", unavailable["flops"]
    is_on_gpu = record.environment.get("device", {}).get("type") == "cuda"
    if is_on_gpu and "power_w" in missed:
        yield "no watts", unavailable["power_w"]
    own_tables = [name for name in unavailable if name.endswith(".csv")]
    for name in (*record.method.get("metrics", {}), *own_tables):
        if name in unavailable:
            yield f"no {name}", unavailable[name]


def name_points(group: Sequence[PooledPoint], everyone: Sequence[PooledPoint]) -> str:
    """Names a group by the settings that only it has, or else lists its points."""
    group = list(dict.fromkeys(group))
    if len(group) == len(everyone) > 2:
        return f"all {len(group)} points"
    if len(group) == 1:
        return group[0].short_label()
    first = _settings(group[0])
    common = [text for text in first if all(text in _settings(point) for point in group)]
    telling = [text for text in common if not all(text in _settings(p) for p in everyone)]
    if telling and len(group) == sum({*telling} <= {*_settings(p)} for p in everyone):
        return f"{len(group)} points with {' '.join(telling)}"
    return listed([*dict.fromkeys(point.short_label() for point in group)], _MAX_LISTED_POINTS)


def _settings(point: PooledPoint) -> list[str]:
    return [*([f"arm={point.arm}"] if point.arm else []), *point.short_settings.values()]
