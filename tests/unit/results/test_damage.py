"""One damaged file costs its own point or figure, and nothing else."""

import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gpuexp
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.notes import notes_by_code
from gpuexp.reporting.sweep_table import summarize
from gpuexp.results.folder.sweep import SweepFolder
from harness.kernel_sweeps import command
from harness.paths import DATA

POINT = "000_dtype=fp32"
SOUND = (DATA / "format1" / POINT / "result.json").read_bytes()


def changed(**parts):
    return json.dumps(json.loads(SOUND) | parts).encode()


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(DATA / "format1", tmp_path / "sweep")


@pytest.mark.parametrize(
    "content",
    [
        *(b"", b"{", b"[]", b"{}", bytes(4096), b"\xff\xfe", SOUND[:2000], SOUND + SOUND),
        changed(format="1"),
        changed(metrics=None),
        changed(metrics={"time_s": "fast"}),
        changed(metrics={"time_s": float("nan")}),
        changed(metrics={}),
        changed(config={}),
        changed(findings=["noisy"]),
        changed(environment={}),
    ],
    ids=range(16),
)
def test_damaged_record_is_named_and_skipped(stored, content):
    (stored / POINT / "result.json").write_bytes(content)
    with pytest.warns(UserWarning, match=rf"{POINT}/result.json.* gpuexp resume"):
        assert list(gpuexp.load(stored)["point"]) == ["dtype=tf32"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([*json.loads(SOUND)]), st.sampled_from([None, 0, "", [], {}, "absent"]))
def test_no_part_that_is_lost_stops_the_table(stored, key, value):
    record = json.loads(SOUND) | {key: value}
    if value == "absent":
        del record[key]
    (stored / POINT / "result.json").write_text(json.dumps(record))
    sweep = LoadedSweep.of(SweepFolder.open(stored))
    points = sweep.pooled.having(lambda point: point.finished)
    assert summarize(points, ["dtype"]).labels["dtype"][-1] == "tf32"
    assert "power_capped" in notes_by_code(points)
    assert "dtype=tf32" in answer_of(sweep).sentences[0]


def test_plugins_metric_that_is_no_number_is_no_damage(stored, capsys):
    metrics = json.loads(SOUND)["metrics"] | {"is_hot": True, "governor": "performance"}
    (stored / POINT / "result.json").write_bytes(changed(metrics=metrics))
    assert gpuexp.load(stored)["governor"][0] == "performance"
    assert command(capsys, "report", stored)[::2] == (0, "")


def test_record_of_a_later_release_is_not_taken_for_damaged(stored):
    (stored / POINT / "result.json").write_text('{"format": 99}')
    with pytest.raises(gpuexp.ConfigError, match="Upgrade"):
        gpuexp.load(stored)


def test_report_names_what_is_damaged_and_shows_the_rest(stored, capsys):
    (stored / POINT / "result.json").write_bytes(SOUND[:100])
    for name in ("readings.csv", "samples.csv"):
        (stored / "001_dtype=tf32" / name).write_bytes(b"channel,time_s,value\nx,\xff")
    code, _, err = command(capsys, "report", stored)
    page = (stored / "report.html").read_text()
    assert (code, f"{POINT}/result.json" in err) == (0, True)
    assert f"1 with a damaged record ({POINT})" in page
    assert "360 TFLOP/s" in page
    assert "readings.csv" in page
