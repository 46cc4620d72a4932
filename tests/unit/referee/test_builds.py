import os
from pathlib import Path

import pytest

from gpuexp.referee.loading.builds import own_build_folder


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))


def built(*identity, leaves=()):
    """What this candidate finds of an extension named `fused`."""
    with own_build_folder(*identity):
        folder = Path(os.environ["TORCH_EXTENSIONS_DIR"], "fused")
        found = sorted(path.name for path in folder.glob("*"))
        for name in leaves:
            folder.mkdir(exist_ok=True)
            (folder / name).touch()
    return found


def test_a_candidate_finds_its_own_builds_and_no_others(tmp_path):
    built("a.py", {"block": 1}, leaves=["fused.so"])
    assert built("a.py", {"block": 1}) == ["fused.so"]
    assert built("a.py", {"block": 2}) == built("b.py", {"block": 1}) == []
    assert len(list(tmp_path.glob("gpuexp/*"))) == 1
    assert os.environ["TORCH_EXTENSIONS_DIR"] == str(tmp_path)


def test_the_lock_of_a_killed_build_is_removed():
    built("a.py", leaves=["lock", "main.o"])
    assert built("a.py") == ["main.o"]
