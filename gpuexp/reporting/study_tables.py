"""A study's own tables, with the published figures beside the measured ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gpuexp.analysis.points import (
    PooledPoint,
    TooLittleDataError,
    records_of,
    require_same_units,
    selected_by,
)
from gpuexp.reporting.answer import departures
from gpuexp.reporting.blocks import Table
from gpuexp.reporting.markup import table_latex, table_markdown
from gpuexp.results.folder.sweep import TABLES_DIR
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.registry import describe
from gpuexp.studies.study import Labels, Study, TableSpec, key_label, value_label
from gpuexp.support.units import significant, without_trailing_zeros
from gpuexp.support.words import listed

_EMPTY = "-"
# A row's or a column's value of each of its keys.
Heading = tuple[str, ...]


@dataclass(frozen=True)
class Pivot:
    """Rows and columns are grouped by their first key, with values in the plan's order."""

    rows: list[Heading]
    columns: list[Heading]
    cells: dict[tuple[Heading, Heading], PooledPoint]


def pivot(points: Sequence[PooledPoint], rows: Sequence[str], columns: Sequence[str]) -> Pivot:
    cells: dict[tuple[Heading, Heading], PooledPoint] = {}
    for point in points:
        place = heading_of(point, rows), heading_of(point, columns)
        if (first := cells.setdefault(place, point)) is not point:
            raise TooLittleDataError(
                f"{first.label} and {point.label} fall into one cell. Narrow 'where', or add the "
                "key in which they differ to 'rows' or 'columns'."
            )
    return Pivot(_ordered([row for row, _ in cells]), _ordered([col for _, col in cells]), cells)


def _ordered(headings: Sequence[Heading]) -> list[Heading]:
    orders = [list(dict.fromkeys(values)) for values in zip(*headings, strict=True)]
    return sorted(set(headings), key=lambda heading: list(map(list.index, orders, heading)))


def heading_of(point: PooledPoint, keys: Sequence[str]) -> Heading:
    return tuple(map(point.text_of, keys))


@dataclass(frozen=True)
class StudyTable:
    number: int
    title: str
    table: Table | None
    # If there is no table, this says why.
    problem: str = ""


def study_tables(study: Study | None, points: Sequence[PooledPoint]) -> list[StudyTable]:
    if study is None:
        return []
    planned = {point.arm for point in points}
    # The arms that follow an arm which this run left out.
    after_gaps = {arm for before, arm in pairwise(study.arms) if before not in planned}
    tables = []
    for number, spec in enumerate(study.tables, start=1):
        selected = [point for point in points if point.is_in(spec.where)]
        metrics = [describe(name, records_of(selected)) for name in spec.values]
        title = spec.title or listed([metric.label for metric in metrics])
        try:
            table = _table(spec, title, metrics, selected, study, after_gaps)
            tables.append(StudyTable(number, title, table))
        except TooLittleDataError as error:
            tables.append(StudyTable(number, title, None, str(error)))
    return tables


def table_files(tables: Sequence[StudyTable]) -> dict[str, str]:
    files = {}
    for one in tables:
        if one.table:
            stem = f"{TABLES_DIR}/{one.number}"
            files[f"{stem}.md"] = table_markdown(one.table) + "\n"
            files[f"{stem}.tex"] = table_latex(one.table)
    return files


def _table(
    spec: TableSpec,
    title: str,
    metrics: Sequence[Metric],
    points: Sequence[PooledPoint],
    study: Study,
    after_gaps: set[str],
) -> Table:
    points = selected_by(spec.where, points)
    require_same_units(spec.values, points)
    grid = pivot(points, spec.rows, spec.columns)
    labels = {
        key_label(study.labels, key, spec.rows): [
            value_label(study.labels, key, row[place]) for row in grid.rows
        ]
        for place, key in enumerate(spec.rows)
    }
    numbers: dict[str, list[str]] = {}
    for column in grid.columns:
        lead = _column_text(study.labels, spec.columns, column)
        for what, cells in _columns(spec, metrics, grid, column, after_gaps).items():
            numbers[", ".join(filter(None, [lead, what]))] = cells
    devices = dict.fromkeys(point.device["name"] for point in points if point.device)
    sentences = [f"{_heading(metrics[0])}."] if spec.columns and len(metrics) == 1 else []
    if devices:
        sentences.append(f"Measured on {listed(list(devices))}.")
    # An exported table is read without the report, so it carries the caveats itself.
    sentences += departures(study)
    if spec.published and study.departure:
        sentences.append("The published figures belong to the study as written.")
    return Table(title, labels, numbers, caption=" ".join(sentences))


def _column_text(labels: Labels, keys: Sequence[str], column: Heading) -> str:
    """A word is clear without its key, but a number or a boolean is not."""
    parts = []
    for key, text in zip(keys, column, strict=True):
        is_word = text[:1].isalpha() and text not in ("true", "false", "null")
        plain = text if is_word else f"{key_label(labels, key, keys)}={text}"
        parts.append(labels.get(f"{key}={text}") or plain)
    return " ".join(parts)


def _heading(metric: Metric) -> str:
    return ", ".join(filter(None, [metric.label, metric.fixed_unit]))


def _columns(
    spec: TableSpec, metrics: Sequence[Metric], grid: Pivot, column: Heading, after_gaps: set[str]
) -> dict[str, list[str]]:
    """The columns for one combination of values of the `columns` keys."""
    points = [grid.cells.get((row, column)) for row in grid.rows]
    first, *others = metrics
    is_in_caption = spec.columns and not others
    columns = {"" if is_in_caption else _heading(first): [_cell(p, first) for p in points]}
    published = [spec.published_at((*row, *column)) for row in grid.rows]
    if any(figure is not None for figure in published):
        columns["published"] = [_published_text(figure, first) for figure in published]
    if spec.gains:
        values = [
            p.shown_value(first.name) if p and not p.flaw(first.name) else None for p in points
        ]
        gains = [_EMPTY, *(_gain(*pair, first) for pair in pairwise(values))]
        # After a missing arm, the gain over the previous row would be that of several arms.
        columns["gain"] = [
            _EMPTY if [*spec.rows] == ["arm"] and row[0] in after_gaps else gain
            for row, gain in zip(grid.rows, gains, strict=True)
        ]
        columns["in all"] = [_EMPTY, *(_gain(values[0], value, first) for value in values[1:])]
    for metric in others:
        heading = _heading(metric)
        columns[metric.name if heading in columns else heading] = [_cell(p, metric) for p in points]
    return columns


def _cell(point: PooledPoint | None, metric: Metric) -> str:
    if point is None or not point.finished:
        return _EMPTY
    if not point.records:
        return point.finished[0].record.status
    if point.flaw(metric.name):  # an exported table does not show the findings
        return "invalid"
    value = point.shown_value(metric.name)
    return _EMPTY if value is None else metric.text(value, with_unit=False)


def _gain(before: float | None, after: float | None, metric: Metric) -> str:
    if not (before and after):
        return _EMPTY
    return f"{significant(before / after if metric.better == 'lower' else after / before)}×"


def _published_text(figure: float | str | None, metric: Metric) -> str:
    if figure is None or isinstance(figure, str):
        return figure or _EMPTY
    return without_trailing_zeros(metric.text(figure, 6, with_unit=False))
