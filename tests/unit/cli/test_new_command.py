import errno
from pathlib import Path

import pytest

from gpuexp.planning.building import build_plan
from harness.kernel_sweeps import command
from harness.paths import ROOT


def test_new_study_can_be_planned_and_is_never_overwritten(workdir, capsys):
    assert command(capsys, "new", "mine.yaml")[0] == 0
    assert len(build_plan(["experiment=mine"]).study.claims) == 2
    Path("experiments/mine.yaml").write_text("my work")
    code, _, err = command(capsys, "new", "mine")
    assert (code, "Choose another name" in err) == (2, True)
    assert Path("experiments/mine.yaml").read_text() == "my work"


def test_shipped_study_is_copied_whole(workdir, capsys):
    assert command(capsys, "new", "mine", "--from", "fusion")[0] == 0
    copy = Path("experiments/mine.yaml").read_bytes()
    assert copy == (ROOT / "experiments/fusion.yaml").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [(["../up"], "letters, digits"), (["a", "--from", "fusio"], "Did you mean 'fusion'")],
)
def test_bad_name_writes_nothing(workdir, capsys, arguments, problem):
    code, _, err = command(capsys, "new", *arguments)
    assert (code, problem in err, list(workdir.path.rglob("*.yaml"))) == (2, True, [])


def test_full_disk_leaves_nothing_that_blocks_another_try(workdir, capsys, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("os.fsync", full)
        code, _, err = command(capsys, "new", "mine")
    assert (code, "Make room" in err, list(Path("experiments").iterdir())) == (2, True, [])
    assert command(capsys, "new", "mine")[0] == 0
