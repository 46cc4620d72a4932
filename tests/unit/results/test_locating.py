"""A sweep is found by its folder, by its name, or as the latest in a folder."""

import os
import shutil

import pytest

import gpuexp
from gpuexp.planning.building import build_plan
from gpuexp.results.folder.locating import sweep_paths
from gpuexp.results.folder.sweep import SweepFolder
from harness.edited_sweeps import STEADY, sweep_of
from harness.kernel_sweeps import command


def test_folder_stands_for_its_latest_whatever_the_times_of_its_files(workdir):
    _, latest = sweep_of([1.0]), sweep_of([2.0])
    os.utime(latest.path / "plan.json", (0, 0))
    assert list(gpuexp.load("outputs")["time_s"]) == [2.0]


def test_name_leads_to_the_latest_sweep_that_was_given_it(workdir, capsys):
    first, second = (sweep_of([t * s for s in STEADY], "sweep_name=2026_12") for t in (5, 1))
    other = sweep_of([2 * s for s in STEADY], "sweep_name=new")
    assert sweep_paths(workdir.path / "outputs") == [first.path, second.path, other.path]
    assert SweepFolder.open(workdir.path / "outputs/2026_12").path == second.path
    code, out, _ = command(capsys, "compare", "2026_12", "outputs/new")
    assert (code, " 2.000 " in out, "1 slower" in out) == (0, True, True)
    shutil.copytree("outputs", "moved", symlinks=True)
    assert gpuexp.load("moved/new").attrs["path"] == str(workdir.path / "moved" / other.path.name)


def test_sweep_is_not_compared_with_itself_as_a_folders_latest(workdir, capsys):
    sweep_of(STEADY, "sweep_name=base")
    code, _, err = command(capsys, "compare", "base", "outputs", "--fail-on-slower")
    assert (code, "A and B are both" in err) == (2, True)


def test_name_never_replaces_a_folder(workdir):
    workdir.write("outputs/base/notes.txt", "mine")
    with pytest.raises(gpuexp.ConfigError, match="outputs/base exists"):
        sweep_of([1.0], "sweep_name=base")
    assert [path.name for path in workdir.path.glob("outputs/**/*")] == ["base", "notes.txt"]


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "x" * 200])
def test_name_must_suit_a_folder(name):
    with pytest.raises(gpuexp.ConfigError, match="a name for a folder"):
        build_plan([f"sweep_name={name}"])


def test_mistyped_name_gets_the_nearest(workdir, capsys):
    sweep_of([1.0], "sweep_name=baseline")
    with pytest.raises(gpuexp.ConfigError, match=r"does not exist\. Did you mean 'baseline'"):
        gpuexp.load("basline")
    assert "Did you mean 'baseline'" in command(capsys, "sync", "basline")[2]


@pytest.mark.parametrize("name", ["mlflow.db", "mlartifacts", "plan.json", "history.html"])
def test_name_of_a_file_that_gpuexp_looks_for_is_refused(name):
    with pytest.raises(gpuexp.ConfigError, match="none of gpuexp's own files"):
        build_plan([f"sweep_name={name}"])


def test_earlier_sweep_never_stands_in_for_a_latest_that_lost_its_plan(workdir):
    sweep_of([1.0])
    latest = sweep_of([2.0]).path.rename("outputs/2999-01-01_nightly")
    (latest / "plan.json").unlink()
    with pytest.raises(gpuexp.ConfigError, match="2999-01-01_nightly, has no plan"):
        gpuexp.load("outputs")
