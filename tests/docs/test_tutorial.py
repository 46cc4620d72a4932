"""Follows the tutorial in an empty folder, with its files and commands exactly as written."""

import json
import os
import re
import sys
import urllib.parse
import urllib.request

import pytest

import gpuexp
from gpuexp.results.folder.locating import sweep_paths
from harness.manual_pages import commands, output_of, page, save_files


def names_in_mlflow(workdir, arguments):
    """Starts the UI, asks it for the runs behind the link `Side by side`, and stops it."""
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with workdir.start(*arguments) as ui:
        try:
            link = next((line.split()[-1] for line in ui.stdout if "Side by side" in line), None)
            assert link, ui.stderr.read()
            address, _, query = link.partition("/#/compare-runs?")
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+", address)
            names = []
            for run_id in json.loads(urllib.parse.parse_qs(query)["runs"][0]):
                url = f"{address}/api/2.0/mlflow/runs/get?run_id={run_id}"
                with without_proxy.open(url, timeout=60) as answer:
                    names.append(json.load(answer)["run"]["info"]["run_name"])
        finally:
            ui.terminate()
            ui.wait(60)
    return names


@pytest.mark.slow
def test_tutorial_runs_as_written(workdir, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    text = page("tutorial.md")
    save_files(workdir, text)
    printed = {}
    for arguments in commands(workdir, text):
        if arguments[0] == "ui":
            run_names = names_in_mlflow(workdir, arguments)
        else:
            printed[arguments[0]] = output_of(workdir, arguments)

    sweeps = sweep_paths(workdir.path / "outputs")
    _, sizes, script, own_step, study, *_ = frames = [gpuexp.load(sweep) for sweep in sweeps]
    assert [list(frame["status"]) for frame in frames] == [
        ["ok"] * n for n in (2, 3, 2, 4, 6, 3, 3)
    ]
    assert all((sweep / "report.html").exists() for sweep in sweeps)
    assert list(sweeps[1].glob("figures/*_lines.svg"))
    assert list(sizes["flops"]) == [2 * size**3 for size in (256, 512, 1024)]
    assert list(script["flops"]) == [6 * batch * 32 * 64 * 1000 for batch in (8, 32)]
    # Attention is two products for each of 8 heads.
    assert list(own_step["flops"]) == [2 * 8 * 2 * seq * seq * 64 for seq in (256, 512)] * 2

    # Which way the claim and the comparison go depends on the machine.
    [claim] = study.attrs["claims"]
    assert claim["measured"] > 0
    assert re.search(rf"fused_is_faster +{claim['verdict']}", printed["experiment=fusing"])
    assert re.search(r"\d to \d.* (faster|slower|same|inconclusive)", printed["compare"])
    assert "Only in" not in printed["compare"]
    assert sorted(run_names) == ["custom #0", "custom #1", "custom #2"]
