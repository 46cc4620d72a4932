"""A report replaces and removes only what gpuexp wrote."""

import json
from pathlib import Path

import pytest

from harness.edited_sweeps import edited_sweep
from harness.kernel_sweeps import command
from harness.made_traces import kernel, write_pytorch


def study_with_tables(workdir, count):
    tables = [{"rows": "dtype", "values": "time_s"}] * count
    study = {"question": "?", "sweep": {"dtype": ["fp32", "bf16"]}, "tables": tables}
    workdir.write("s.yaml", json.dumps(study))
    return edited_sweep(["experiment=s.yaml"], lambda *_: {}).path


def test_users_files_stay_and_gpuexps_outdated_ones_go(workdir, capsys):
    own = [workdir.write(f"paper/{name}", "mine") for name in ("tables/4.tex", "figures/9_bar.pdf")]
    assert command(capsys, "report", study_with_tables(workdir, 3), "--to", "paper")[0] == 0
    own.append(workdir.write("paper/tables/2.tex", "mine"))  # gpuexp's, which the user has edited
    assert command(capsys, "report", study_with_tables(workdir, 1), "--to", "paper")[0] == 0
    assert [path.read_text() for path in own] == ["mine"] * 3
    assert {path.name for path in Path("paper/tables").iterdir()} == {
        *("1.md", "1.tex", "2.tex", "4.tex")
    }


@pytest.mark.parametrize("name", ["tables/1.tex", "report.html", "claims.json"])
def test_report_that_would_replace_a_users_file_writes_nothing(workdir, capsys, name):
    own = workdir.write(f"paper/{name}", "mine")
    code, _, err = command(capsys, "report", study_with_tables(workdir, 1), "--to", "paper")
    assert (code, name in err, own.read_text()) == (2, True, "mine")
    assert [path for path in workdir.path.glob("paper/**/*") if path.is_file()] == [own]


def test_report_of_a_trace_leaves_a_users_page_alone(workdir, capsys):
    trace = write_pytorch(workdir.path / "t.json", [kernel("k", 0, 5)])
    own = workdir.write("site/report.html", "mine")
    err = command(capsys, "trace", trace, "--to", "site")[2]
    assert (own.read_text(), "would be lost" in err) == ("mine", True)
