"""A study's own tables, with the published figures beside the measured ones."""

from collections.abc import Sequence
from itertools import pairwise

from gpuexp.analysis.points import Points, PooledPoint, TooLittleDataError
from gpuexp.reporting.answer import departures
from gpuexp.reporting.blocks import Cells, Table
from gpuexp.reporting.markup import table_latex, table_markdown
from gpuexp.results.folder.sweep import TABLES_DIR
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.study import Labels, Setting, Study, TableSpec, key_label
from gpuexp.support.units import significant, without_trailing_zeros
from gpuexp.support.words import listed

_EMPTY = "-"
# A row's or a column's value of each of its keys.
Heading = tuple[Setting, ...]


class Pivot:
    """Rows and columns are grouped by their first key, with values in the plan's order."""

    def __init__(self, points: Points, rows: Sequence[str], columns: Sequence[str]) -> None:
        self.cells: dict[tuple[Heading, Heading], PooledPoint] = {}
        for point in points:
            place = tuple(map(point.setting, rows)), tuple(map(point.setting, columns))
            if (first := self.cells.setdefault(place, point)) is not point:
                raise TooLittleDataError(
                    f"{first.label} and {point.label} fall into one cell. Narrow 'where', or add "
                    "the key in which they differ to 'rows' or 'columns'."
                )
        self.rows, self.columns = map(_ordered, zip(*self.cells, strict=True))


def _ordered(headings: Sequence[Heading]) -> list[Heading]:
    orders = [list(dict.fromkeys(values)) for values in zip(*headings, strict=True)]
    return sorted(set(headings), key=lambda heading: list(map(list.index, orders, heading)))


class StudyTable:
    def __init__(self, number: int, spec: TableSpec, study: Study, points: Points) -> None:
        self.number, self._spec, self._study = number, spec, study
        self._metrics = [*map(points.having(lambda p: p.is_in(spec.where)).metric, spec.values)]
        self.title = spec.title or listed([metric.label for metric in self._metrics])
        planned = {point.arm for point in points}
        # The rows of arms that follow an arm which this run left out.
        arms = pairwise(study.arms if spec.rows == ["arm"] else ())
        self._after_gaps = {arm for before, arm in arms if before not in planned}
        self.table: Table | None
        try:
            self.table, self.problem = self._laid_out(points.selected(spec.where)), ""
        except TooLittleDataError as error:
            self.table, self.problem = None, str(error)

    def files(self) -> dict[str, str]:
        if not self.table:
            return {}
        stem, markdown = f"{TABLES_DIR}/{self.number}", table_markdown(self.table)
        return {f"{stem}.md": markdown + "\n", f"{stem}.tex": table_latex(self.table)}

    def _laid_out(self, points: Points) -> Table:
        spec, study, words = self._spec, self._study, self._study.labels
        points.require_same_units(*spec.values)
        grid = Pivot(points, spec.rows, spec.columns)
        labels = {
            key_label(words, key, spec.rows): [one.label(words) or one.text for one in settings]
            for key, settings in zip(spec.rows, zip(*grid.rows, strict=True), strict=True)
        }
        numbers = {
            ", ".join(filter(None, [_column_text(words, spec.columns, column), what])): cells
            for column in grid.columns
            for what, cells in self._columns(grid, column).items()
        }
        first, *others = self._metrics
        sentences = [f"{_heading(first)}."] if spec.columns and not others else []
        if points.device_names:
            sentences.append(f"Measured on {listed(points.device_names)}.")
        # An exported table is read without the report, so it carries the caveats itself.
        sentences += departures(study)
        if spec.published and study.departure:
            sentences.append("The published figures belong to the study as written.")
        return Table(self.title, labels, numbers, caption=" ".join(sentences))

    def _columns(self, grid: Pivot, column: Heading) -> Cells:
        """The columns for one combination of values of the `columns` keys."""
        points = [grid.cells.get((row, column)) for row in grid.rows]
        spec, (first, *others) = self._spec, self._metrics
        is_in_caption = spec.columns and not others
        cells = {"" if is_in_caption else _heading(first): [_cell(p, first) for p in points]}
        published = [spec.published_at((*row, *column)) for row in grid.rows]
        if any(figure is not None for figure in published):
            cells["published"] = [_published_text(figure, first) for figure in published]
        if spec.gains:
            # After a missing arm, the gain over the previous row would be that of several arms.
            has_gap = (row[0].text in self._after_gaps for row in grid.rows)
            steps = zip(has_gap, [None, *points], points, strict=False)
            cells["gain"] = [_EMPTY if gap else _gain(a, b, first) for gap, a, b in steps]
            cells["in all"] = [_EMPTY, *(_gain(points[0], point, first) for point in points[1:])]
        for one in others:
            heading = _heading(one)
            cells[one.name if heading in cells else heading] = [_cell(p, one) for p in points]
        return cells


def study_tables(study: Study | None, points: Points) -> list[StudyTable]:
    if study is None:
        return []
    return [StudyTable(n, spec, study, points) for n, spec in enumerate(study.tables, start=1)]


def _column_text(labels: Labels, keys: Sequence[str], column: Heading) -> str:
    """A word is clear without its key, but a number or a boolean is not."""
    parts = []
    for setting in column:
        key, text = setting.key, setting.text
        is_word = text[:1].isalpha() and text not in ("true", "false", "null")
        plain = text if is_word else f"{key_label(labels, key, keys)}={text}"
        parts.append(setting.label(labels) or plain)
    return " ".join(parts)


def _heading(metric: Metric) -> str:
    return ", ".join(filter(None, [metric.label, metric.fixed_unit]))


def _cell(point: PooledPoint | None, metric: Metric) -> str:
    if point is None or not point.finished:
        return _EMPTY
    if not point.records:
        return point.status
    if point.flaw(metric.name):  # an exported table does not show the findings
        return "invalid"
    value = point.shown_value(metric.name)
    return _EMPTY if value is None else metric.text(value, with_unit=False)


def _gain(old: PooledPoint | None, new: PooledPoint | None, metric: Metric) -> str:
    name = metric.name
    before, after = (p.shown_value(name) if p and not p.flaw(name) else None for p in (old, new))
    if not (before and after):
        return _EMPTY
    return f"{significant(before / after if metric.better == 'lower' else after / before)}×"


def _published_text(figure: float | str | None, metric: Metric) -> str:
    if figure is None or isinstance(figure, str):
        return figure or _EMPTY
    return without_trailing_zeros(metric.text(figure, 6, with_unit=False))
