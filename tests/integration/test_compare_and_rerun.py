import json
import shutil

import pytest

from gpuexp.analysis.comparing.comparisons import Comparison
from gpuexp.analysis.loaded import LoadedSweep
from harness.edited_sweeps import STEADY, sweep_of
from harness.paths import DATA

STORED = DATA / "format1"


def test_lone_points_and_other_environments_are_listed(workdir):
    a = sweep_of(STEADY, "inputs=normal,ones")
    b = sweep_of(STEADY, "inputs=normal,uniform", device={"driver": "999.1"})
    text = workdir.cli("compare", a.path, b.path).stdout
    assert "Only in A:\n  inputs=ones (the nearest would match with --ignore inputs)" in text
    assert "Only in B:\n  inputs=uniform" in text
    assert text.endswith("The environments differ:\n  device.driver: 580.178.04 → 999.1\n")
    [entry] = json.loads(workdir.cli("compare", a.path, b.path, "--json").stdout)
    assert (entry["point"], entry["ratio"], entry["verdict"]) == ("inputs=normal", 1, "same")


@pytest.mark.parametrize(
    ("times_s", "arguments", "exit_code"),
    [
        ([1.1, 1.101], [], 0),
        ([1.1, 1.101], ["--fail-on-slower"], 1),
        ([1.1, 1.101], ["--fail-on-slower", "--threshold", "20%"], 0),
        ([0.9, 0.901], ["--fail-on-slower"], 0),
        ([1.0, 1.001, "failed"], ["--fail-on-slower"], 1),
        ([None, None], ["--fail-on-slower"], 1),
        ([1.1], ["--fail-on-slower"], 2),
        (STEADY, ["--threshold", "0.02"], 2),
    ],
)
def test_gate(workdir, times_s, arguments, exit_code):
    result = workdir.cli("compare", sweep_of(STEADY).path, sweep_of(times_s).path, *arguments)
    assert result.returncode == exit_code, result.stderr
    assert "Traceback" not in result.stderr


def test_rerun_takes_the_stored_configs_and_not_todays_files(workdir):
    option = "defaults: [spin, _self_]\nduration_us: {}\n"
    workdir.write("conf/workload/mine.yaml", option.format(300))
    workdir.run("workload=mine", "policy=fixed", "seed=1,2", "repeats=2", config_dir="conf")
    original = workdir.sweep()
    workdir.write("conf/workload/mine.yaml", option.format(900))
    result = workdir.cli("rerun", original.path, "repeats=3")
    assert result.returncode == 0, result.stderr
    assert [record.config["workload"]["duration_us"] for record in workdir.records()] == [300] * 6
    assert workdir.sweep().plan["rerun_of"] == original.path.name
    assert "B / A" in result.stdout
    assert "Only in" not in result.stdout
    for override, why in (("dtype=bf16", "stored value"), ("tracking.timeout_s=9", "=mlflow")):
        refused = workdir.cli("rerun", original.path, override)
        assert (refused.returncode, why in refused.stderr) == (2, True)


def test_format_1_reruns_and_matches_although_it_lacks_later_keys(workdir):
    shutil.copytree(STORED, "outputs/old")
    for path in workdir.path.glob("outputs/old/*/result.json"):
        text = path.read_text().replace(": 8192", ": 64")
        path.write_text(text.replace('"settle_s": 1.2', '"settle_s": 0.0'))
    result = workdir.cli("rerun", "outputs/old", "tracking=none", "placement.device=cpu")
    assert result.returncode == 0, result.stderr
    assert [(r.status, r.config["shape"]["m"]) for r in workdir.records()] == [("ok", 64)] * 2
    assert "device.type: cuda → cpu" in result.stdout
    resolved = ["policy.settle_s=1.2", "policy.window_s=2", "policy.sample_s=0.04"]
    layouts = ["workload.layout_a=row", "workload.layout_b=row"]
    today = sweep_of(STEADY, "dtype=fp32,tf32", *resolved, *layouts)
    sweeps = LoadedSweep.open(STORED), LoadedSweep.of(today)
    assert len(Comparison(*sweeps, (), 0.01, "time_s").pairs) == 2
