"""data/format1 is the main command's folder from an H100. Every release must open it as it is."""

import json
import shutil
from pathlib import Path

import pytest

import gpuexp
from gpuexp.results.folder import SweepFolder, read_samples

STORED = Path(__file__).parent / "data/format1"


def test_format_1_opens_whole():
    frame = gpuexp.load(STORED)
    assert list(frame["dtype"]) == ["fp32", "tf32"]
    assert list(frame["tflops"].round()) == [52, 355]
    for point in SweepFolder.open(STORED).finished():
        assert point.record.to_dict() == json.loads((point.folder / "result.json").read_text())
        assert len(read_samples(point.folder)) == point.record.metrics["samples"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{", "result.json"),
        ("[]", "did not write"),
        ("{}", "not a gpuexp"),
        ('{"format": 2}', "Upgrade"),
    ],
)
def test_damaged_or_newer_record_is_named(tmp_path, text, expected):
    shutil.copytree(STORED, tmp_path / "sweep")
    (tmp_path / "sweep/000_dtype=fp32/result.json").write_text(text)
    with pytest.raises(gpuexp.ConfigError, match=expected):
        gpuexp.load(tmp_path / "sweep")


def test_output_dir_in_place_of_a_sweep_points_to_the_sweep():
    with pytest.raises(gpuexp.ConfigError, match=r"latest sweep in it is .*format1"):
        gpuexp.load(STORED.parent)
