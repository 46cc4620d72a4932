"""The opening sentences and the tables of a trace, for both the terminal and the report."""

from collections.abc import Collection
from dataclasses import replace

from gpuexp.analysis.points import grouped
from gpuexp.reporting.blocks import (
    Columns,
    Table,
    cells_of,
    name_text,
    percent_text,
    printable,
    time_text,
)
from gpuexp.reporting.operator_tables import group_sentences, operator_table, percentile_table
from gpuexp.support.units import counted, format_bytes
from gpuexp.traces import schema
from gpuexp.traces.names import function_name
from gpuexp.traces.operators.loss_messages import loss_message

# With the numbers before it, a kernel's row then fits in 100 columns.
_MAX_NAME_LENGTH = 62
_TRAFFIC: Columns[schema.Traffic] = {
    "count": "count",
    "bytes": lambda row: _size([row]),
    "size known": lambda row: percent_text(row["known_share"] % 1 or None),
    "time": "time_s",
}
_SPLIT: Columns[schema.WaitingSplit] = {"transfer": "transfer_s", "waiting": "waiting_s"}
_COLLECTIVES: Columns[schema.CollectiveTotals] = {
    **_TRAFFIC,
    "bus GB/s": "busbw_gb_s",
    **_SPLIT,
    "bus GB/s in transfer": "transfer_busbw_gb_s",
}
_COPIES: Columns[schema.CopyTotals] = {**_TRAFFIC, "GB/s": "bandwidth_gb_s"}


def _size(totals: Collection[schema.Traffic]) -> str:
    known = format_bytes(sum(total["known_bytes"] for total in totals))
    if all(total["bytes"] is not None for total in totals):
        return known
    return f"at least {known}" if any(a["known_bytes"] for a in totals) else "unknown"


def lead(summary: schema.Summary) -> list[str]:
    sentences = []
    if summary["busy_s"] is not None:
        kernels = summary["kernels"]
        sentences.append(
            f"{counted(kernels['count'], 'kernel')} ran for {time_text(kernels['time_s'])}, and "
            f"the GPU was busy {percent_text(summary['gpu_busy'])} of the time."
        )
    for totals, nouns in (
        (summary["collectives"].values(), ["collective call"]),
        (summary["copies"].values(), ["copy", "copies"]),
    ):
        if count := sum(total["count"] for total in totals):
            size = _size(totals).replace("unknown", "an unknown number of bytes")
            sentences.append(f"{counted(count, *nouns)} moved {size}.")
    if total_s := summary["communication_s"]:
        exposed_s = summary["exposed_communication_s"] or 0
        sentences.append(
            f"Communication took {time_text(total_s)}, and {time_text(exposed_s)} of it "
            f"({exposed_s / total_s:.0%}) was exposed: no compute overlapped it."
        )
    if summary["matched_count"]:
        sentences.append(
            f"Collectives spent {time_text(summary['transfer_s'])} on transfer, and "
            f"{time_text(summary['waiting_s'])} waiting for other ranks."
        )
    return sentences


def tables(summary: schema.Summary, max_kernels: int) -> list[Table]:
    calls, copies = summary["collectives"], summary["copies"]
    by_op = Table("Collectives", {"collective": [*calls]}, cells_of(calls.values(), _COLLECTIVES))
    caption = "Summed over ranks. Bytes and bus bandwidth are defined as in nccl-tests."
    found = [
        _operators(summary, max_kernels),
        replace(by_op, caption=caption),
        Table("Copies", {"copy": [*copies]}, cells_of(copies.values(), _COPIES)),
        _ranks(summary),
        _kernels(summary, max_kernels),
        percentile_table(summary["percentiles"], max_kernels // 2),
    ]
    return [table for table in found if table.numbers]


def _operators(summary: schema.Summary, most: int) -> Table:
    table = operator_table(summary["operators"], most)
    total_s = sum(row["time_s"] for row in summary["operators"])
    lines = [table.caption]
    if idle_s := (summary["window_s"] or 0) - (summary["busy_s"] or 0):
        lines.append(f"Shares exclude the {time_text(idle_s)} in which a GPU was idle.")
    lines += group_sentences(summary["operator_groups"])
    lines += [
        f"{loss['code']}: {printable(loss_message(loss, loss.get('of_s', total_s)))}"
        for loss in summary["losses"]
    ]
    return replace(table, caption="\n".join(filter(None, lines)))


def _ranks(summary: schema.Summary) -> Table:
    ranks, communicates = summary["ranks"], bool(summary["communication_s"])
    columns: Columns[schema.RankTotals] = {
        "traced": "window_s",
        "busy": "gpu_busy",
        "communication": lambda row: time_text(row["communication_s"] or None),
        "exposed": lambda row: time_text(row["exposed_communication_s"]) if communicates else "-",
        **_SPLIT,
        "caused waiting": "caused_waiting_s",
    }
    names = {"rank or GPU": [printable(rank["name"]) for rank in ranks]}
    return Table("Ranks", names, cells_of(ranks, columns))


def _kernels(summary: schema.Summary, most: int) -> Table:
    """The instances of a template share a row, since their names differ only near the end."""
    instances = grouped((function_name(kernel["name"]), kernel) for kernel in summary["by_kernel"])
    counts = {name: sum(one["count"] for one in each) for name, each in instances.items()}
    times_s = {name: sum(one["time_s"] for one in each) for name, each in instances.items()}
    names, total_s = sorted(times_s, key=lambda name: -times_s[name]), summary["kernels"]["time_s"]
    columns: Columns[str] = {
        "time": lambda name: time_text(times_s[name]),
        "share": lambda name: percent_text(times_s[name] / total_s if total_s else None),
        "count": lambda name: f"{counts[name]:,}",
        "mean": lambda name: time_text(times_s[name] / counts[name]),
    }
    shown, rest = names[:most], [times_s[name] for name in names[most:]]
    caption = f"{len(rest):,} more took {time_text(sum(rest))}. --json lists every kernel."
    trailing = {"kernel": [name_text(name, _MAX_NAME_LENGTH) for name in shown]}
    return Table("Kernels", {}, cells_of(shown, columns), trailing, caption if rest else "")
