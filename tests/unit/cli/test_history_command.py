"""Histories of an H100's records, with a sweep a day."""

import json
import shutil
from pathlib import Path

import pytest

from gpuexp.support.files import read_json, write_json
from harness.edited_sweeps import edited_sweep, sweep_of
from harness.kernel_sweeps import command

STEP = [1.0] * 5 + [1.1] * 5


class Nights:
    def __init__(self, *overrides):
        self.folder, self.count = Path("runs"), 0
        self.like(*overrides)

    def like(self, *overrides):
        self._original = edited_sweep(overrides, lambda *_: {}).path

    def add(self, times_s, environment=None, metrics=None, **changes):
        """Each time is that of a sweep's first point. The others take a second."""
        for time_s in times_s:
            self.count += 1
            path = shutil.copytree(self._original, self.folder / day(self.count))
            plan = read_json(path / "plan.json")
            plan["created"] = f"2026-01-{self.count:02}T02:30:00+00:00"
            write_json(path / "plan.json", plan)
            for number, file in enumerate(sorted(path.glob("*/result.json"))):
                record = read_json(file)
                record["metrics"]["time_s"] = 1.0 if number else time_s
                record["metrics"] |= metrics or {}
                for part, facts in (environment or {}).items():
                    record["environment"][part] = (record["environment"].get(part) or {}) | facts
                write_json(file, record if number else record | changes)
        return path


def day(number):
    return f"2026-01-{number:02}_nightly"


@pytest.fixture
def nights(workdir):
    return Nights("dtype=bf16,fp16")


def series(capsys, *options):
    code, output, _ = command(capsys, "history", "runs", "--json", *options)
    assert code == 0
    return json.loads(output)


def test_a_change_has_its_first_sweep_its_size_and_what_changed(nights, capsys):
    nights.add(STEP[:5], {"git": {"commit": "a" * 40}, "device": {"driver": "570.1"}})
    nights.add(STEP[5:], {"git": {"commit": "b" * 40}, "device": {"driver": "580.2"}})
    slower, steady = series(capsys)
    [change] = slower["changes"]
    assert (slower["point"], steady["changes"]) == ("dtype=bf16", [])
    assert (change["sweep"], change["ratio"]) == (day(6), pytest.approx(1.1))
    assert list(change["changed"]) == ["git.commit", "device.driver"]
    _, output, _ = command(capsys, "history", "runs")
    assert "commit aaaaaaaaaa → bbbbbbbbbb; driver 570.1 → 580.2" in output
    assert "Of 2 points, 1 got slower." in output
    assert Path("runs/history.html").read_text().count('<figure class="series">') == 2


@pytest.mark.parametrize("other", [{"name": "NVIDIA H200"}, {"sm_count": 114}])
def test_different_cards_are_never_one_series(nights, capsys, other):
    nights.add([1.0] * 6)
    nights.add([2.0] * 6, {"device": other})
    found = series(capsys)
    assert [(one["sweeps"], one["changes"]) for one in found] == [(6, [])] * 4
    assert len({one["point"] for one in found}) == 4


def test_cards_of_one_model_are_kept_apart_on_request(nights, capsys):
    nights.add([1.0] * 6)
    nights.add([1.05] * 6, {"device": {"uuid": "GPU-other"}})
    assert "device.uuid" in series(capsys)[0]["changes"][0]["changed"]
    assert [one["changes"] for one in series(capsys, "--per-gpu")] == [[]] * 4


def test_a_changed_setting_starts_a_series_unless_it_is_ignored(nights, capsys):
    nights.add(STEP[:5])
    nights.like("dtype=bf16,fp16", "inputs=zeros")
    nights.add(STEP[5:])
    assert "add --ignore inputs" in command(capsys, "history", "runs")[1]
    [change] = series(capsys, "--ignore", "inputs")[0]["changes"]
    assert change["changed"]["inputs"] == ["normal", "zeros"]
    code, _, errors = command(capsys, "history", "runs", "--ignore", "dtype")
    assert (code, "would be one series" in errors) == (2, True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("000*/result.json", None, "unfinished, with 1 of 2"),
        ("000*/result.json", '{"format": 1, "poi', "result.json"),
        ("000*/result.json", "{}", "not a gpuexp record"),
        ("plan.json", "", "plan.json"),
        ("plan.json", '{"points": 3}', "plan.json"),
        ("plan.json", None, "no plan.json"),
    ],
)
def test_a_damaged_or_unfinished_sweep_is_named_and_skipped(nights, capsys, name, text, cause):
    nights.add([1.0] * 3)
    [file] = nights.add([9.0]).glob(name)
    file.unlink() if text is None else file.write_text(text)
    nights.add([1.0] * 3)
    code, output, errors = command(capsys, "history", "runs", "--json")
    assert (code, [one["sweeps"] for one in json.loads(output)]) == (0, [6, 6])
    assert f"Skipped {day(4)}" in errors
    assert cause in errors


@pytest.mark.parametrize(
    ("times_s", "options", "codes"),
    [
        (STEP, [], (1, 1)),
        (STEP, ["--threshold", "15%"], (0, 0)),
        ([*STEP, 1.1], ["--since", day(6)], (0, 0)),
        ([*STEP, 1.1], ["--since", "2026-01-06"], (0, 0)),
        (STEP[::-1], [], (0, 0)),
        ([*STEP, 1.0, 1.0, 1.0], [], (0, 0)),
        ([*STEP, 1.05, 1.05, 1.05], [], (1, 1)),
        ([1.0] * 8 + [1.5], [], (1, 1)),
        ([1.0] * 8 + [0.5], [], (0, 0)),
        ([1.0] * 8 + [1.5, 1.0], [], (0, 0)),
        ([1.0] * 10 + [1.1, 1.25, 1.5, 2.0, 3.0], [], (1, 1)),
        ([1.0, 2.0] * 6 + [1.0], [], (1, 1)),
        ([1.0, 1.3, 0.8, 1.1, 0.7, 1.4, 0.9, 1.2], [], (1, 1)),  # too noisy to tell
        ([*STEP, 1.1], ["--since", "2026-1-6"], (0, 0)),
        ([*STEP, 1.1], ["--since", "2026-1-2"], (1, 1)),
        ([1.0] * 5, [], (2, 1)),
    ],
)
def test_the_gate_judges_the_latest_level(nights, capsys, times_s, options, codes):
    nights.add(times_s)
    gate = ["history", "runs", "--fail-on-slower", *options]
    assert (command(capsys, *gate)[0], command(capsys, *gate, "--strict")[0]) == codes


def test_a_point_that_broke_fails_the_gate_until_it_runs_again(nights, capsys):
    nights.add([1.0] * 6)
    nights.add([1.0], status="oom", error="It ran out of memory.")
    code, output, _ = command(capsys, "history", "runs", "--fail-on-slower")
    assert (code, f"dtype=bf16 ended oom in {day(7)}" in output) == (1, True)
    nights.add([1.0])
    assert command(capsys, "history", "runs", "--fail-on-slower", "--strict")[0] == 0


def test_users_text_stays_text(nights, capsys):
    label = "<img src=x>|@someone *bold*"
    nights.add(STEP, point=label)
    _, output, _ = command(capsys, "history", "runs", "--markdown")
    assert output.startswith("### gpuexp history: Of 2 points, 1 got slower.")
    assert "| `<img` `src=x>\\|@someone` `*bold*` |" in output
    assert "<img" not in Path("runs/history.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "does not exist"),
        ([f"runs/{day(1)}"], "is one sweep"),
        (["runs", "--since", "yesterday"], "no such sweep"),
        (["runs", "--ignore", "dtyp"], "dtype"),
        (["runs", "--strict"], "needs a gate"),
    ],
)
def test_bad_input_names_its_cause(nights, capsys, arguments, cause):
    nights.add([1.0])
    code, _, errors = command(capsys, "history", *arguments)
    assert (code, cause in errors) == (2, True), errors


def test_a_comparison_is_markdown_too(workdir, capsys):
    before, after = (sweep_of([t, t * 1.001, t * 0.999]).path for t in (1.0, 1.2))
    code, output, _ = command(capsys, "compare", before, after, "--markdown", "--fail-on-slower")
    assert code == 1
    assert output.startswith("### gpuexp compare")
    assert "| slower |" in output


def test_copies_of_a_sweep_are_one_night(nights, capsys):
    last = nights.add([1.0] * 3)
    for number in range(4):
        shutil.copytree(last, f"{last}_copy{number}")
    assert [one["sweeps"] for one in series(capsys)] == [3, 3]


@pytest.mark.parametrize("lost", ["plan.json", "000*/result.json"])
def test_the_gate_fails_if_the_latest_sweep_cannot_be_read(nights, capsys, lost):
    next(nights.add([1.0] * 8).glob(lost)).unlink()
    code, _, errors = command(capsys, "history", "runs", "--fail-on-slower")
    assert (code, f"could not be shown to be fine, the first being {day(8)}" in errors) == (1, True)


@pytest.mark.parametrize(
    "changes",
    [
        {"findings": [{"code": "non_finite", "message": "NaN."}]},
        {"environment": {"device": {"type": "cpu", "name": "EPYC"}}},
    ],
)
def test_the_gate_fails_a_night_that_measured_something_else(nights, capsys, changes):
    nights.add([1.0] * 7)
    nights.add([0.2], **changes)
    code, output, _ = command(capsys, "history", "runs", "--fail-on-slower")
    assert (code, "broke" in output) == (1, True)


@pytest.mark.parametrize(
    ("metric", "later", "code"),
    [("peak_memory_bytes", 2.0, 1), ("energy_j", 0.5, 0), ("tflops", 0.5, 1), ("tflops", 2.0, 0)],
)
def test_any_metric_has_a_history(nights, capsys, metric, later, code):
    nights.add([1.0] * 5, metrics={metric: 1.0})
    nights.add([1.0] * 5, metrics={metric: later})
    [change] = series(capsys, "--metric", metric)[0]["changes"]
    assert (change["sweep"], change["ratio"]) == (day(6), pytest.approx(later))
    assert command(capsys, "history", "runs", "--fail-on-slower", "--metric", metric)[0] == code
    assert command(capsys, "history", "runs", "--fail-on-slower")[0] == 0


def test_users_own_page_is_not_replaced(nights, workdir, capsys):
    nights.add([1.0] * 6)
    page = workdir.write("site/history.html", "Our lab's history")
    errors = command(capsys, "history", "runs", "--to", "site")[2]
    assert (page.read_text(), "would be lost" in errors) == ("Our lab's history", True)
