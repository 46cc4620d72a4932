"""Workloads from outside the package are served by every command, as the built-in ones are."""

import json

import pytest

from harness.counted_sweeps import assert_complete, logged_runs
from harness.kernel_sweeps import figure_texts

CODE = """
    import subprocess
    import sys
    from pathlib import Path

    from gpuexp import Metric, Step
    from gpuexp.measuring.drivers.base import Driver
    from gpuexp.measuring.timing import TimerChoice

    DEPTH = Metric("depth", unit="levels", better="lower", exact=True)
    # It answers each request with the seconds that it says it took.
    SERVER = "import sys\\nfor line in sys.stdin: print(int(line) / 1000, flush=True)"

    def note_end():
        with Path("ends.txt").open("a") as file:
            file.write("end\\n")

    def too_deep(record):
        return "Try fewer leaves." if record.metrics["depth"] > 4 else None

    def tree_step(run, leaves, **more):
        return Step(run, metrics={DEPTH: leaves.bit_length()}, findings=[too_deep], **more)

    class Tree:
        def build(self, context):
            leaves = context.shape().leaves
            return tree_step(lambda: sum(range(leaves)), leaves, tear_down=note_end)

    class ServedTree:
        def build(self, context):
            return context.shape().leaves

    class ServerDriver(Driver):
        def choose_timers(self):
            return TimerChoice({"server": self}, "only the server knows")

        def set_up(self, leaves):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.server = subprocess.Popen([sys.executable, "-c", SERVER], text=True, **pipes)

            def ask():
                print(leaves, file=self.server.stdin, flush=True)
                return float(self.server.stdout.readline())

            return tree_step(ask, leaves)

        def time(self, task, sampling):
            return [task.run() for _ in range(sampling.samples)]

        def tear_down(self):
            self.server.communicate()
            note_end()
"""
SPEC = {"sizes": {"leaves": {"default": 4}}, "metrics": ["depth"]}
OPTIONS = {
    "tree": {"_target_": "trees.Tree", "_spec_": SPEC},
    "served": {"_target_": "trees.ServedTree", "_spec_": SPEC | {"driver": "trees.ServerDriver"}},
}
STUDY = """
    question: How deep is it?
    sweep: {workload: NAME, shape.leaves: [4, 64], policy: fixed, repeats: 2}
    claims: [{name: shallow, metric: depth, where: {shape.leaves: 4}, below: 3}]
    figures: [{kind: bars, y: depth}]
"""


def write_project(workdir, name):
    workdir.write("trees.py", CODE)
    workdir.write(f"conf/workload/{name}.yaml", json.dumps(OPTIONS[name]))
    workdir.write("s.yaml", STUDY.replace("NAME", name))


@pytest.mark.parametrize("name", OPTIONS)
def test_own_size_metric_finding_and_tear_down(workdir, name):
    write_project(workdir, name)
    done = workdir.cli("experiment=s.yaml", "--config-dir=conf", "--fail-on-claim")
    sweep, records = workdir.sweep(), workdir.records()
    assert done.returncode == 0
    assert [(r.metrics["depth"], "too_deep" in r.finding_codes) for r in records[::2]] == [
        (3, False),
        (7, True),
    ]
    assert ("7 levels" in done.stdout, "too_deep (leaves=64)" in done.stdout) == (True, True)
    assert {"leaves=64", "7"} <= {*figure_texts(sweep.path / "figures/1_bars.svg")}
    assert_complete(sweep)
    tags = [run.data.tags for run in logged_runs(sweep)[2].values()]
    assert sum(one.get("finding.too_deep") == "Try fewer leaves." for one in tags) == 2
    if name == "served":
        assert [r.metrics["time_s"] for r in records] == pytest.approx([4e-3] * 2 + [64e-3] * 2)
        assert "timer server" in done.stdout

    gate = ("--metric=depth", "--fail-on-slower", "--strict")
    assert workdir.cli("rerun", str(sweep.path), "tracking=none", *gate).returncode == 0
    assert "2 same" in workdir.cli("compare", str(sweep.path), "outputs", *gate).stdout
    assert (workdir.path / "ends.txt").read_text().split() == ["end"] * 8


def test_driver_that_cannot_be_found_is_named_before_anything_runs(workdir):
    write_project(workdir, "served")
    mistyped = json.dumps(OPTIONS["served"]).replace("trees.ServerDriver", "tres.ServerDriver")
    workdir.write("conf/workload/served.yaml", mistyped)
    done = workdir.cli("workload=served", "--config-dir=conf")
    assert (done.returncode, "no module 'tres'" in done.stderr) == (2, True)


def test_a_record_says_what_leads_and_which_of_its_findings_makes_it_invalid(workdir):
    workdir.write(
        "scored.py",
        """
        from gpuexp import Metric, Step

        def cheated(record):
            return "It saw the answers." if record.metrics["score"] > 5 else None

        cheated.invalid = "it saw the answers"

        def make(device, dtype, level):
            def report(record):
                record.display.update(lead="score", columns=["score"], omitted=["time_ci"])

            score = Metric("score", better="higher", exact=True)
            return Step(int, metrics={score: level}, report=report, findings=[cheated])
        """,
    )
    levels = ("workload=custom", "workload.factory=scored.make", "workload.args.level=1,3,9")
    done = workdir.cli(*levels, "policy=fixed", "tracking=none", "report=false", "-m")
    assert "The best is level=3: score 3" in done.stdout
    assert "Invalid, since it saw the answers (cheated): level=9." in done.stdout
    assert "95% CI" not in done.stdout
