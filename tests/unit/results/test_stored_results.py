"""data/format1* are folders from an H100. Every release must open them."""

import json
import math

import pytest

import gpuexp
from gpuexp.measuring.monitoring import Monitors
from gpuexp.monitors.base import Observation
from gpuexp.monitors.readings import Readings
from gpuexp.monitors.timeline import Timeline
from gpuexp.policies.base import Phase
from gpuexp.reporting.sweep_page import write_report
from gpuexp.results.folder.sample_file import read_sample_columns
from gpuexp.results.folder.sweep import SweepFolder, read_readings
from gpuexp.results.record import Record, flatten
from gpuexp.results.stored import FORMAT, Config
from gpuexp.results.validity import flaw_of
from gpuexp.support.components import BUILT_IN_CLASSES
from harness.paths import DATA, ROOT

STORED = DATA / "format1"
STUDY = STORED.with_name("format1_study")


def test_stored_study_gives_its_verdicts_and_its_report_again(tmp_path):
    page = write_report(SweepFolder.open(STUDY), tmp_path).read_text()
    stored, rebuilt = (json.loads((path / "claims.json").read_text()) for path in (STUDY, tmp_path))
    assert {claim["verdict"] for claim in stored} == {"holds", "fails", "inconclusive"}
    for then, now in zip(stored, rebuilt, strict=True):
        assert (now["name"], now["verdict"]) == (then["name"], then["verdict"])
        assert now["measured"] == pytest.approx(then["measured"])
    assert page.count("<svg") == 3
    assert list(gpuexp.load(STUDY).tflops.round()) == [758, 1298, 773, 1295, 684, 822]


FOLDERS = [DATA, ROOT / "tests/compat/sweeps", ROOT / "docs/studies"]
PLANS = sorted(path for folder in FOLDERS for path in folder.rglob("plan.json"))


def assert_kept(stored, read):
    """Every stored value, but for the format's number and the paths of gpuexp's own classes."""
    before, after = flatten(stored), flatten(read)
    assert not [v for k, v in after.items() if k.endswith("_target_") and v.startswith("gpuexp.")]
    for key, value in before.items():
        if key.endswith("._target_") and value.startswith("gpuexp."):
            path = BUILT_IN_CLASSES[after[key.replace("_target_", "_base_")]]
            assert path.rpartition(".")[2] == value.rpartition(".")[2]
        elif key != "format":
            assert after[key] == value, key


@pytest.mark.parametrize("path", PLANS, ids=lambda path: path.parent.name)
def test_every_stored_plan_and_record_opens_whole(path):
    sweep, stored = SweepFolder.open(path), json.loads(path.read_text())
    for then, now in zip(stored.pop("points"), sweep.plan["points"], strict=True):
        assert_kept(then, now)
        assert now["config"].keys() >= Config.__required_keys__
    assert_kept(stored, sweep.plan)
    points = list(sweep.finished())
    assert len(points) == len(list(path.parent.glob("*/result.json")))
    for point in points:
        assert point.record.format == sweep.plan["format"] == FORMAT
        assert_kept(json.loads((point.folder / "result.json").read_text()), point.record.to_dict())
        assert Record.from_dict(point.record.to_dict()) == point.record


@pytest.mark.parametrize("path", sorted(STORED.parent.glob("format1*")), ids=lambda path: path.name)
def test_every_sample_and_reading_opens(path):
    for point in SweepFolder.open(path).finished():
        times_s = read_sample_columns(point.folder, "time_s")["time_s"]
        assert len(times_s) == point.record.metrics["samples"]
        lines = (point.folder / "readings.csv").read_text().splitlines()
        assert len(read_readings(point.folder)) == len(lines) - 1


def test_format_1_with_a_large_error_is_invalid_but_for_that_error():
    stored = json.loads((STORED / "001_dtype=tf32/result.json").read_text())
    record = Record.from_dict(stored | {"findings": [{"code": "large_error", "message": ""}]})
    assert flaw_of([record]).code == "large_error"
    assert flaw_of([record], "rel_error") is None


def test_a_plan_of_a_later_format_is_refused(tmp_path):
    plan = json.loads((STORED / "plan.json").read_text()) | {"format": FORMAT + 1}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    with pytest.raises(gpuexp.ConfigError, match="Upgrade gpuexp"):
        gpuexp.load(tmp_path)


def test_format_1_loads():
    frame = gpuexp.load(STORED)
    assert list(frame["dtype"]) == ["fp32", "tf32"]
    assert list(frame["tflops"].round()) == [52, 360]
    assert list(frame["power_w"].round()) == [676, 698]


@pytest.mark.parametrize("point", [*SweepFolder.open(STORED).finished()], ids=["fp32", "tf32"])
def test_folder_holds_all_that_the_monitors_figures_came_from(point):
    record, readings = point.record, Readings()
    for reading in read_readings(point.folder):
        readings.add(reading.channel, reading.time_s, reading.value)
    timeline = Timeline(
        record.method["idle"]["start_s"],
        record.method["idle"]["end_s"],
        [Phase(**phase) for phase in record.method["phases"]],
        math.prod(read_sample_columns(point.folder, "calls", "time_s").values()).tolist(),
    )
    device = record.environment["device"]
    monitors = Monitors.from_config(record.config["monitor"], device, "continuous")
    del monitors.active["memory"]  # which asks torch, and no sensor
    report = monitors.report(Observation(device, timeline, readings))
    assert list(report.unavailable) == ["child_processes"]  # which that release did not read
    assert report.metrics == pytest.approx({name: record.metrics[name] for name in report.metrics})
