"""A study's own words for its arms, keys and values."""

import json
from pathlib import Path

import pytest

from gpuexp.errors import ConfigError
from gpuexp.reporting.sweep_page import write_report
from harness.edited_sweeps import edited_sweep
from harness.kernel_files import PROBLEM
from harness.kernel_sweeps import command, figure_texts

STUDY = """
question: Which is faster?
sweep: {dtype: [fp32, bf16], shape.size: [100, 200]}
arms: {plain: {inputs: normal}, blank: {inputs: zeros}}
tables:
  - {rows: [arm, shape.size], columns: dtype, values: tflops, published: {plain: {1e2: {bf16: 7}}}}
figures:
  - {kind: bars, y: tflops}
  - {kind: lines, x: shape.size, y: tflops}
  - {kind: scatter, x: shape.size, y: tflops, color: arm, marker: dtype}
  - {kind: heatmap, rows: [arm, dtype], columns: shape.size, y: tflops}
"""
LABELS = """
labels:
  plain: ""
  blank: all <zeros>
  dtype = BF16: brain & float
  shape.size=1e2: small
  shape.size: Side
"""


def sweep_with(workdir, labels):
    workdir.write("study.yaml", STUDY + labels)
    return edited_sweep(["experiment=study.yaml"], lambda s, _: {"tflops": s["shape.size"]})


def texts(folder, name):
    return set(figure_texts(folder / f"figures/{name}.svg"))


def test_figures_and_tables_take_the_labels_and_the_results_keep_their_names(workdir):
    report = write_report(sweep_with(workdir, LABELS))
    folder = report.parent
    assert {"dtype=fp32, size=200", "all <zeros>, brain & float, small"} <= texts(folder, "1_bars")
    assert {"brain & float", "all <zeros>, dtype=fp32"} <= texts(folder, "2_lines")
    assert {"plain", "all <zeros>", "fp32", "brain & float"} <= texts(folder, "3_scatter")
    assert {"Side", "small", "plain, brain & float"} <= texts(folder, "4_heatmap")
    table = (folder / "tables/1.tex").read_text()
    assert r"arm & Side & fp32 & brain \& float & brain \& float, published" in table
    assert "plain & small & 100 & 100 & 7 " in table
    assert "<zeros>" not in report.read_text()
    assert ">blank<" in report.read_text()


def test_label_of_a_key_titles_its_axis_unless_the_figure_has_a_title_for_it(workdir):
    own_title = "  - {kind: lines, x: shape.size, x_title: Rows, y: tflops}\n"
    folder = write_report(sweep_with(workdir, own_title + LABELS)).parent
    assert "Side" in texts(folder, "2_lines") & texts(folder, "3_scatter")
    assert texts(folder, "5_lines") & {"Side", "Rows"} == {"Rows"}


def test_speed_ups_take_the_labels(workdir):
    folder = write_report(sweep_with(workdir, LABELS + "baseline: plain")).parent
    assert "all <zeros>, brain & float, small" in texts(folder, "0_speedups")


@pytest.mark.slow
def test_figures_of_kernels_and_of_operators_take_the_labels(workdir):
    workdir.write("problem.py", PROBLEM)
    workdir.write(
        "study.yaml",
        """
        question: Is the reference as fast as itself?
        sweep:
          workload: {name: kernel, problem: problem.py, candidate: reference}
          policy.time_limit_s: 0.01
          placement.device: cpu
          explain: operators
        arms: {first: {}, second: {seed: 1}}
        labels: {first: The first run}
        """,
    )
    workdir.run("experiment=study.yaml")
    for figure in ("0_kernel_speedups", "0_kinds"):
        assert "The first run" in texts(workdir.sweep().path, figure)


def test_labels_can_be_added_after_the_run(workdir, capsys):
    sweep = sweep_with(workdir, "")
    workdir.write("study.yaml", STUDY + LABELS)
    printed = command(capsys, "report", sweep.path, "experiment=study.yaml", "--to", "again")[1]
    assert "brain & float" in texts(Path("again"), "2_lines")
    assert "settings are not" not in printed


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"plian": "x"}, "neither an arm nor a key.*plain"),
        ({"dtyp=bf16": "x"}, "dtype"),
        ({"shape.size=300": "x"}, "No point of the study has shape.size=300"),
        ({"dtype=fp32,bf16": "x"}, "several values"),
        ({"dtype": {"bf16": "x"}}, "must be text"),
        ({"plain": "", "blank": None}, "arm=plain and arm=blank would both read ''"),
        ({"dtype=fp32": "bf16"}, "would both read 'bf16'"),
        ({"dtype": "x", "arm": "x"}, "dtype and arm would both read 'x'"),
    ],
)
def test_mistake_in_the_labels_is_named(workdir, labels, expected):
    with pytest.raises(ConfigError, match=f"labels.*{expected}"):
        sweep_with(workdir, f"labels: {json.dumps(labels)}")


@pytest.mark.parametrize(("swept", "named"), [("200", "200"), ("200.0", "200"), ("2e2", "200.0")])
def test_published_figures_and_labels_find_a_value_however_it_is_typed(workdir, swept, named):
    workdir.write(
        "study.yaml",
        f"""
        question: Are they shown?
        sweep: {{workload: spin, workload.duration_us: [{swept}, 400]}}
        tables: [{{rows: workload.duration_us, values: time_s, published: {{{named}: 0.25ms}}}}]
        labels: {{workload.duration_us={named}: short}}
        """,
    )
    folder = write_report(edited_sweep(["experiment=study.yaml"], lambda *_: {})).parent
    [row] = [line for line in (folder / "tables/1.md").read_text().splitlines() if "short" in line]
    assert "250 µs" in row
