"""A study's own tables, heat maps and derived quantities."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.reporting.blocks import Table
from gpuexp.reporting.markup import table_latex
from gpuexp.reporting.study_tables import study_tables
from gpuexp.reporting.sweep_page import write_report
from harness.edited_sweeps import edited_sweep
from harness.kernel_sweeps import command, figure_texts

BY_SIZE_AND_DTYPE = {"rows": "shape.size", "columns": "dtype"}


def rates(settings, _):
    size, is_narrow = settings["shape.size"], settings["dtype"] == "bf16"
    if (size, is_narrow) == (300, False):
        return "oom"
    return {"tflops": size * (1 + is_narrow), "time_s": 0.6 / size, "time_ci": 0.01}


@pytest.fixture
def sweep_of(workdir):
    def sweep_of(*overrides, **sections):
        sweep = {"dtype": ["fp32", "bf16"], "shape.size": [100, 200, 300]}
        workdir.write("study.yaml", json.dumps({"question": "?", "sweep": sweep, **sections}))
        return LoadedSweep.of(edited_sweep(["experiment=study.yaml", *overrides], rates))

    return sweep_of


def only_table(sweep):
    [table] = study_tables(sweep.study, sweep.pooled)
    return table


def test_published_figures_stand_beside_the_measured_in_both_exports(sweep_of):
    published = {"100": {"BF16": "0.21 PFLOP/s"}, "200": {"bf16": "390 to 410"}}
    sweep = sweep_of(tables=[BY_SIZE_AND_DTYPE | {"values": "tflops", "published": published}])
    write_report(sweep)
    expected = [
        ["size", "fp32", "bf16", "bf16, published"],
        ["100", "100", "200", "210"],
        ["200", "200", "400", "390 to 410"],
        ["300", "oom", "600", "-"],
    ]
    markdown = re.findall(r"^\| (\w.*) \|$", (sweep.path / "tables/1.md").read_text(), re.M)
    latex = re.findall(r"^ +(.*) \\\\$", (sweep.path / "tables/1.tex").read_text(), re.M)
    assert [row.split(" | ") for row in markdown] == expected
    assert [row.split(" & ") for row in latex] == expected


@pytest.mark.parametrize(
    ("metric", "overrides", "is_marked"),
    [("tflops", [], True), ("time_s", [], False), ("tflops", ["inputs=zeros"], False)],
)
def test_bars_mark_a_tables_figures_where_they_compare(sweep_of, metric, overrides, is_marked):
    table = BY_SIZE_AND_DTYPE | {"values": "tflops", "published": {"100": {"bf16": 2000}}}
    sweep = sweep_of(*overrides, tables=[table], figures=[{"kind": "bars", "y": metric}])
    write_report(sweep)
    texts = figure_texts(sweep.path / "figures/1_bars.svg")
    assert ("published" in texts) == ("2000" in texts) == is_marked


def test_lines_spend_no_room_on_the_way_from_zero(sweep_of):
    sizes = {"dtype": "fp32", "shape.size": list(range(2000, 2120, 10))}
    sweep = sweep_of(sweep=sizes, figures=[{"kind": "lines", "x": "shape.size", "y": "time_s"}])
    write_report(sweep)
    assert "2060" in figure_texts(sweep.path / "figures/1_lines.svg")


@pytest.mark.parametrize("metric", ["time_s", "tflops"])
def test_gain_is_above_one_whichever_way_is_better(sweep_of, metric):
    table = {"rows": "shape.size", "values": metric, "where": {"dtype": "bf16"}, "gains": True}
    numbers = only_table(sweep_of(tables=[table])).table.numbers
    assert numbers["gain"] == ["-", "2.00×", "1.50×"]
    assert numbers["in all"] == ["-", "2.00×", "3.00×"]


def test_a_rung_is_not_credited_with_those_left_out_below_it(sweep_of, capsys):
    ladder = {name: {"shape.size": 100 * place} for place, name in enumerate("abcd", start=1)}
    table = {"rows": "arm", "values": "tflops", "gains": True}
    sweep = sweep_of("arm=a,b,d", sweep={"dtype": "bf16"}, ladder=ladder, tables=[table])
    numbers = only_table(sweep).table.numbers
    assert (numbers["gain"], numbers["in all"]) == (["-", "2.00×", "-"], ["-", "2.00×", "4.00×"])
    command(capsys, "report", sweep.path, "experiment=study.yaml", "--to", "again")
    assert "| d | 800 | - | 4.00× |" in Path("again/tables/1.md").read_text()


def test_only_a_changed_run_sets_its_published_figures_apart(sweep_of):
    tables = [BY_SIZE_AND_DTYPE | {"values": "tflops", "published": {"100": {"bf16": 210}}}]
    sweeps = (sweep_of(*overrides, tables=tables) for overrides in ([], ["inputs=zeros"]))
    assert ["as written" in only_table(one).table.caption for one in sweeps] == [False, True]


def test_table_of_a_changed_run_says_so(sweep_of):
    sweep = sweep_of("inputs=zeros", tables=[BY_SIZE_AND_DTYPE | {"values": "tflops"}])
    assert "were changed: inputs=zeros" in only_table(sweep).table.caption


def test_rows_are_grouped_by_their_first_key(sweep_of):
    table = only_table(sweep_of(tables=[{"rows": ["shape.size", "dtype"], "values": "tflops"}]))
    assert table.table.labels["size"] == ["100", "100", "200", "200", "300", "300"]


def test_terminal_shows_a_table_or_why_two_points_would_share_a_cell(sweep_of, capsys):
    tables = [{"rows": "dtype", "values": "tflops"}, BY_SIZE_AND_DTYPE | {"values": "tflops"}]
    sweep = sweep_of(tables=tables)
    printed = " ".join(command(capsys, "report", sweep.path)[1].split())
    assert "fall into one cell" in printed
    assert "200 200 400 300 oom 600" in printed
    assert [path.name for path in sweep.path.glob("tables/*.md")] == ["2.md"]


def test_derived_quantity_builds_on_earlier_ones_and_keeps_the_interval(sweep_of):
    derived = [
        {"name": "per_row", "multiply": ["tflops", 3], "divide": "shape.m"},
        {"name": "doubled", "multiply": [2, "per_row"], "unit": "J"},
    ]
    claim = {"name": "it", "metric": "doubled", "where": {"dtype": "bf16"}, "above": "11000 mJ"}
    sweep = sweep_of(derived=derived, claims=[claim])
    [judgement] = sweep.judgements
    assert (judgement.verdict, judgement.measured_text) == ("holds", "12.0 J")
    assert judgement.measured.interval == pytest.approx([12 / 1.01, 12 * 1.01])
    assert not any("doubled" in path.read_text() for path in sweep.path.glob("*/result.json"))


def test_heat_map_has_each_number_and_marks_a_failure(sweep_of):
    sweep = sweep_of(figures=[{"kind": "heatmap", "y": "tflops"} | BY_SIZE_AND_DTYPE])
    path = write_report(sweep).parent / "figures/1_heatmap.svg"
    assert "100 200 200 400 oom 600" in " ".join(figure_texts(path))
    assert "<image" not in path.read_text()


def test_figure_of_one_arm_has_its_own_axis_title_and_omits_the_arm(sweep_of):
    figure = {"kind": "lines", "x": "shape.size", "x_title": "Side", "y": "tflops"}
    sweep = sweep_of(arms={"only": {}}, figures=[figure])
    texts = figure_texts(write_report(sweep).parent / "figures/1_lines.svg")
    assert {"Side", "dtype=bf16"} <= set(texts)


def test_scatter_names_its_axis_and_its_metrics_alike_everywhere(sweep_of):
    figure = {"kind": "scatter", "x": "time_s", "x_title": "Wait", "y": ["mfu", "mbu"]}
    report = write_report(sweep_of(figures=[figure]))
    assert "Wait: 6.00 ms" in report.read_text()
    assert "MFU" in figure_texts(report.parent / "figures/1_scatter.svg")


@given(st.text("\\{}%$&#_^~[]* \nab", max_size=12))
def test_users_text_stays_text_in_latex(text):
    [row] = table_latex(Table("t", {"a": [text]}, {"b": ["1"]})).splitlines()[8:-3]
    escapes = r"\\text(backslash|asciitilde|asciicircum)\{\}|\\[&%$#_{}]|\{[][*]\}"
    assert re.fullmatch(r"[ab ]* & 1 \\\\", re.sub(escapes, "", row))
