"""A history in sentences and tables, for the terminal, the report and Markdown."""

import re
import shlex
from collections import Counter
from dataclasses import replace

from gpuexp.analysis.comparing.pairs import TIME, ratio_of, verdict_words
from gpuexp.analysis.history.changes import Change, History, PointHistory
from gpuexp.analysis.history.levels import MIN_LEVEL_RUNS, MIN_RUNS
from gpuexp.analysis.history.series import Failure, Skipped
from gpuexp.reporting.blocks import (
    Block,
    Columns,
    Items,
    Table,
    cells_of,
    first_few,
    percent_text,
    printable,
)
from gpuexp.reporting.markup import to_markdown
from gpuexp.support.units import counted, significant
from gpuexp.support.words import listed

_MAX_NAMED, _MAX_FACTS = 5, 5
_SHORT_NAMES = {
    "git.commit": "commit",
    "git.dirty": "uncommitted edits",
    "device.driver": "driver",
    "device.uuid": "GPU",
    "host.name": "host",
}
# Commits and UUIDs are shortened to their first characters.
_LONG_ID = re.compile(r"\b([0-9a-f]{10})[0-9a-f]{30,}|\b(GPU-[0-9a-f]{8})-[0-9a-f-]{27}")


def size_text(ratio: float | None) -> str:
    """Formats a ratio as a change, such as "+3.1%"."""
    if ratio is None:
        return "from 0"
    return f"{ratio - 1:+.1%}" if ratio < 10 else f"{ratio:.0f}×"


def context_of(history: History) -> list[str]:
    cards = dict.fromkeys(printable(point.series.card.name) for point in history.points)
    span = " to ".join(dict.fromkeys(history.sweeps[end].name for end in (0, -1)))
    metric = history.metric
    by = [] if metric is TIME else [f"by {metric.name}, of which {metric.better} is better"]
    return [listed(list(cards)), f"{counted(len(history.sweeps), 'sweep')}, {printable(span)}", *by]


def worst_first(history: History) -> list[PointHistory]:
    return sorted(
        history.points,
        key=lambda p: (not p.series.failure, not p.is_worse, -(p.slowdown or 0), not p.changes),
    )


def headline(history: History) -> str:
    points, worse = history.points, verdict_words(history.metric.name)["worse"]
    states = Counter(map(state_text, points)) + Counter(broke=len(history.never_succeeded))
    verbs = {worse: f"got {worse}", "broke": "broke", "erratic": "{} erratic"}
    verbs["too noisy"] = "{} too noisy to tell"
    if parts := [
        f"{count} {verb.format('is' if count == 1 else 'are')}"
        for state, verb in verbs.items()
        if (count := states[state])
    ]:
        return f"Of {counted(states.total(), 'point')}, {listed(parts)}."
    if not (judged := sum(point.is_long_enough for point in points)):
        return f"It is too early to tell: a point needs {MIN_RUNS} sweeps."
    of = f"Of {counted(judged, 'point')}{' with enough sweeps' if judged < len(points) else ''}"
    if latest := sum(point.is_latest_run_worse for point in points):
        return f"{of}, {latest} {'was' if latest == 1 else 'were'} {worse} in the latest sweep."
    if any(point.changes for point in points):
        return f"{of}, none is {worse} than it was before."
    return f"{of}, none has changed."


def failure_sentence(name: str, failure: Failure) -> str:
    return f"{name} {failure.event} in {failure.sweep.name}: {failure.cause}".rstrip(": ")


def sentences(history: History) -> list[str]:
    """A sentence for each point that needs attention."""
    lines = [failure_sentence(one.label, one) for one in history.never_succeeded]
    text, worse = history.metric.text, verdict_words(history.metric.name)["worse"]
    for point in worst_first(history):
        if failure := point.series.failure:
            lines.append(failure_sentence(point.name, failure))
        elif point.levels.erratic_ratio:
            lines.append(
                f"{point.name} switches between two values: in some sweeps it is "
                f"{significant(point.levels.erratic_ratio)}× {worse} than in the others."
            )
        elif since := point.worse_since:
            size = size_text(ratio_of(point.value, since.before.value))
            lines.append(
                f"{point.name} is now {text(point.value, 4)} ({size}). Before {since.sweep} it was "
                f"{text(since.before.value, 4)}."
            )
        elif point.is_too_noisy:
            lines.append(
                f"{point.name} varies by {percent_text(point.levels.noise)} between sweeps, which "
                "hides changes. Use repeats=auto, a quieter machine, or a larger --threshold."
            )
    return list(map(printable, first_few(lines, _MAX_NAMED, "The table has {} more.")))


def caveats(history: History) -> list[str]:
    lines = []
    outliers = [(p, latest) for p in history.points if (latest := p.latest_outlier) is not None]
    if names := [f"{p.name} ({size_text(ratio_of(latest, p.value))})" for p, latest in outliers]:
        lines.append(
            f"The latest run is an outlier for {listed(names)}. It counts as a change once "
            f"it has lasted {MIN_LEVEL_RUNS} sweeps."
        )
    for key, (old, new) in history.successions.items():
        lines.append(
            f"{old.name} was replaced by {new.name}. To make them one series, add --ignore "
            f"{shlex.quote(key)}."
        )
    return list(map(printable, lines))


def skipped_sentence(skipped: Skipped) -> str:
    return printable(f"Skipped {skipped.sweep.name}. {skipped.problem}")


def changed_text(change: Change, most: int = _MAX_FACTS) -> str:
    facts = []
    for name, (old, new) in change.changed.items():
        short = [_LONG_ID.sub(r"\1\2", value) for value in (old, new)]
        title = _SHORT_NAMES.get(name, name.removeprefix("versions."))
        facts.append(f"{title} {' → '.join(short if short[0] != short[1] else (old, new))}")
    return printable("; ".join(first_few(facts, most, "{} more"))) or "nothing recorded"


def changes_table(history: History, most_facts: int = _MAX_FACTS) -> Table | None:
    """The latest change comes first."""
    indices = {sweep.name: index for index, sweep in enumerate(history.sweeps)}
    rows = [(point, change) for point in history.points for change in point.changes]
    if not rows:
        return None
    rows.sort(key=lambda row: -indices[row[1].sweep])
    text, changes = history.metric.text, [change for _, change in rows]
    unsure = [" (about)" if len(set(change.sweep_range)) > 1 else "" for change in changes]
    labels = {
        "point": [printable(point.name) for point, _ in rows],
        "first sweep": [printable(c.sweep) + note for c, note in zip(changes, unsure, strict=True)],
    }
    numbers = {
        "before": [text(change.before.value, 4) for change in changes],
        "after": [text(change.after.value, 4) for change in changes],
        "change": [size_text(change.ratio) for change in changes],
    }
    trailing = {"what else changed": [changed_text(change, most_facts) for change in changes]}
    caption = "(about): given the noise, the change may have begun in a nearby sweep."
    return Table("Changes", labels, numbers, trailing, caption if any(unsure) else "")


def state_text(point: PointHistory) -> str:
    if point.series.failure:
        return "broke"
    if point.levels.erratic_ratio:
        return "erratic"
    words = verdict_words(point.metric.name)
    if point.is_worse:
        return words["worse"]
    if not point.is_long_enough:
        return "too few sweeps"
    if point.is_too_noisy:
        return "too noisy"
    if point.is_latest_run_worse:
        return f"{words['worse']} in the latest sweep"
    if not point.changes:
        return "steady"
    last = point.changes[-1]
    return "changed" if point.is_worsening(last.before.value, last.after.value) else words["better"]


def points_table(history: History) -> Table:
    points = worst_first(history)
    columns: Columns[PointHistory] = {
        "sweeps": lambda point: str(len(point.series.runs)),
        "latest level": lambda point: history.metric.text(point.value, 4),
        "noise": lambda point: percent_text(point.levels.noise),
        "outliers": lambda point: str(len(point.levels.outliers) or "-"),
    }
    labels = {"point": [printable(point.name) for point in points]}
    states = {"status": list(map(state_text, points))}
    return Table("Points", labels, cells_of(points, columns), states)


def history_markdown(history: History) -> str:
    blocks: list[Block] = [
        " · ".join(context_of(history)),
        Items("", [*sentences(history), *caveats(history)]),
        changes_table(history) or "",
        replace(points_table(history), title="Every point", is_detail=True),
        Items("", list(map(skipped_sentence, reversed(history.skipped)))),
    ]
    return to_markdown(f"gpuexp history: {headline(history)}", blocks)
