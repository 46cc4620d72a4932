"""Runs the study of `gpuexp check`, and turns its verdicts into an exit code."""

import json
from pathlib import Path

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.exits import EXIT_FAILED, EXIT_INTERRUPTED
from gpuexp.cli.printing.advice import print_whereabouts
from gpuexp.cli.printing.health import checks_as_json, print_health
from gpuexp.cli.printing.terminal import make_console
from gpuexp.hardware.nvml.inventory import driver_kept_open
from gpuexp.planning.plan import Plan
from gpuexp.runner.helpers import Helpers
from gpuexp.runner.preparation import gpus_for
from gpuexp.runner.progress import Listener, Progress
from gpuexp.runner.sweep import run_plan
from gpuexp.support.words import gist


class NotCheckedError(Exception):
    """The message says why no GPU could be measured."""


class _Progress(Listener):
    """It leaves no lines above the verdict, and none in a log."""

    def __init__(self) -> None:
        self.status = make_console(stderr=True).status("Checking", refresh_per_second=2)

    def on_progress(self, progress: Progress) -> None:
        self.status.update(f"Checking: {progress.done} of {progress.total} measurements done")


def check_health(plan: Plan, helpers: Helpers, as_json: bool, strict: bool) -> int:
    _require_gpu(plan, helpers)
    progress = _Progress()
    with progress.status, driver_kept_open():
        outcome = run_plan(plan, helpers, progress)
    if outcome is None or outcome.interrupted:
        return EXIT_INTERRUPTED
    sweep = outcome.results
    verdicts = {judgement.verdict for judgement in sweep.judgements}
    if not verdicts & {"holds", "fails"}:
        raise NotCheckedError(outcome.disk_problem or _first_obstacle(sweep))
    if as_json:
        print(json.dumps(checks_as_json(sweep.judgements), indent=2))
    else:
        print_health(make_console(), sweep)
    folder = Path(plan.settings["output_dir"], sweep.path.name)
    print_whereabouts(make_console(stderr=as_json), outcome, folder)
    return EXIT_FAILED if "fails" in verdicts or (strict and "inconclusive" in verdicts) else 0


def _require_gpu(plan: Plan, helpers: Helpers) -> None:
    gpus = gpus_for(plan, helpers.server)
    if gpus and all(gpu.obstacle for gpu in gpus):
        raise NotCheckedError(gpus[0].obstacle)
    if not gpus or all(point.config["placement"]["device"] == "cpu" for point in plan.points):
        raise NotCheckedError("There is no NVIDIA GPU to use here. 'gpuexp doctor' says why.")


def _first_obstacle(sweep: LoadedSweep) -> str:
    errors = (point.record.error for point in sweep.finished_points if point.record.error)
    return gist(next(errors, sweep.judgements[0].reason))
