"""What the terminal shows of a sweep."""

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.printing.summary import summary_blocks
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.reporting.notes import name_points
from harness.edited_sweeps import edited_sweep

GRID = ("dtype=fp32,bf16", "workload.layout_a=row,col", "workload.fp8_fast_accum=true,false")


def test_wide_table_fits_100_columns_and_loses_no_number(workdir, capsys):
    print_blocks(summary_blocks(LoadedSweep.of(edited_sweep(GRID, lambda *_: {}))))
    out = capsys.readouterr().out
    rules = [line for line in out.splitlines() if line.startswith("─")]
    assert (len(rules), max(map(len, rules)) <= 100) == (2, True)
    assert [out.count(cell) for cell in ("3.051 ms", "800 MiB")] == [8, 8]


def test_points_are_named_by_what_sets_them_apart(workdir):
    points = LoadedSweep.of(edited_sweep(GRID, lambda *_: {})).pooled
    assert name_points(points[4:], points) == "4 points with dtype=bf16"
    assert name_points(points[2:4], points) == "2 points with dtype=fp32 layout_a=col"
    assert name_points(points, points) == "all 8 points"
    assert name_points(points[3:5], points).count("fp8_fast_accum") == 2  # nothing does
