"""data/format1 is the main command's folder from an H100. Every release must open it as it is."""

import json
import shutil
from pathlib import Path

import pytest

import gpuexp
from gpuexp.monitors.base import Observation
from gpuexp.monitors.readings import Readings
from gpuexp.monitors.timeline import Timeline
from gpuexp.policies.base import Phase
from gpuexp.results.folder import SweepFolder, read_readings, read_samples
from gpuexp.runner.monitoring import Monitors

STORED = Path(__file__).parent / "data/format1"


def test_format_1_opens_whole():
    frame = gpuexp.load(STORED)
    assert list(frame["dtype"]) == ["fp32", "tf32"]
    assert list(frame["tflops"].round()) == [52, 360]
    assert list(frame["power_w"].round()) == [676, 698]
    for point in SweepFolder.open(STORED).finished():
        assert point.record.to_dict() == json.loads((point.folder / "result.json").read_text())
        assert len(read_samples(point.folder)) == point.record.metrics["samples"]
        lines = (point.folder / "readings.csv").read_text().splitlines()
        assert len(read_readings(point.folder)) == len(lines) - 1


@pytest.mark.parametrize("point", [*SweepFolder.open(STORED).finished()], ids=["fp32", "tf32"])
def test_folder_holds_all_that_the_monitors_figures_came_from(point):
    record, readings = point.record, Readings()
    for reading in read_readings(point.folder):
        readings.add(reading.channel, reading.time_s, reading.value)
    timeline = Timeline(
        record.method["idle"]["start_s"],
        record.method["idle"]["end_s"],
        [Phase(**phase) for phase in record.method["phases"]],
        [sample.calls * sample.time_s for sample in read_samples(point.folder)],
    )
    device = record.environment["device"]
    monitors = Monitors.from_config(record.config["monitor"], device, "continuous")
    del monitors.active["memory"]  # which asks torch, and no sensor
    report = monitors.report(Observation(device, timeline, readings))
    assert report.unavailable == {}
    assert report.metrics == pytest.approx({name: record.metrics[name] for name in report.metrics})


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
