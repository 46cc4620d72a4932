"""Runs `gpuexp check` on made-up records."""

import json
import os

import pytest

from gpuexp.cli import health_check
from gpuexp.hardware.gpu import Gpu
from gpuexp.planning.studies import arms
from gpuexp.runner import helpers
from gpuexp.runner.outputs import Outcome
from harness.edited_sweeps import edited_sweep_of
from harness.kernel_sweeps import command


def resolve_layouts(sweep):
    """As gemm does, which never ran for these records."""
    for path in sweep.path.glob("*/result.json"):
        record = json.loads(path.read_text())
        workload, dtype = record["config"]["workload"], record["config"]["dtype"]["name"]
        if "layout_b" in workload:
            workload |= {"layout_a": "row", "layout_b": "col" if "8" in dtype else "row"}
        record["findings"] = []
        path.write_text(json.dumps(record))
    return sweep


@pytest.fixture
def check(workdir, capsys, monkeypatch):
    """Runs the command on a card whose records are made up by `metrics_of`."""
    monkeypatch.setattr(helpers.ServerProcess, "__enter__", lambda self: self)
    monkeypatch.setattr(helpers.ServerProcess, "__exit__", lambda *_: None)
    monkeypatch.setattr(helpers, "has_spare_cores", lambda: False)

    def run(metrics_of, *arguments, device=None, gpus=1):
        def run_plan(plan, *_):
            run.variables = dict(os.environ)
            return Outcome(resolve_layouts(edited_sweep_of(plan, metrics_of, device)))

        monkeypatch.setattr(arms, "expected_gpu_count", lambda: gpus)
        monkeypatch.setattr(health_check, "gpus_for", lambda *_: [Gpu("cuda:0", "GPU-0", "H100")])
        monkeypatch.setattr(health_check, "run_plan", run_plan)
        return command(capsys, "check", *arguments)

    return run


def verdicts(out, verdict):
    return [entry["check"] for entry in json.loads(out) if entry["verdict"] == verdict]
