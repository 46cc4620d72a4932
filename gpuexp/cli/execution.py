"""Runs a plan, and prints its progress and its results."""

from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.exits import EXIT_FAILED, EXIT_INTERRUPTED
from gpuexp.cli.gates import claims_gate
from gpuexp.cli.options import require_gate_for_strict
from gpuexp.cli.printing.advice import print_live_jobs, print_what_is_left, print_whereabouts
from gpuexp.cli.printing.dry_run import duration_text
from gpuexp.cli.printing.summary import print_progress, print_summary
from gpuexp.cli.printing.terminal import make_console
from gpuexp.cli.printing.verdicts import print_verdicts
from gpuexp.errors import ConfigError
from gpuexp.planning.forecast import forecast
from gpuexp.planning.plan import Plan
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.record import FAILURE_STATUSES
from gpuexp.results.repeats import AUTO
from gpuexp.runner.helpers import Helpers
from gpuexp.runner.progress import Listener, Progress
from gpuexp.runner.sweep import run_plan
from gpuexp.support.units import counted


class Execution(NamedTuple):
    # None in those of torchrun's ranks that only follow the first.
    results: LoadedSweep | None
    exit_code: int


class _Printer(Listener):
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.console, self._progress = make_console(), make_console(stderr=True)

    def on_start(self) -> None:
        plan = self._plan
        self._progress.print(_opening(plan), style="dim")
        if plan.study and plan.points and not (plan.launcher or plan.tuning):
            self._progress.print(duration_text(plan, forecast(plan)), style="dim")

    def on_progress(self, progress: Progress) -> None:
        print_progress(self._progress, progress)

    def on_results(self, sweep: LoadedSweep) -> None:
        print_summary(self.console, sweep)
        print_verdicts(self.console, sweep)


def execute(
    plan: Plan,
    helpers: Helpers,
    options: Namespace,
    resumed: SweepFolder | None = None,
) -> Execution:
    """`options` holds those of `add_run_options`."""
    fail_on_claim, detach = options.fail_on_claim, options.detach
    require_gate_for_strict(options)
    _check_flags(plan, fail_on_claim, detach)
    printer = _Printer(plan)
    outcome = run_plan(plan, helpers, printer, resumed=resumed, detach=detach)
    if outcome is None:  # for any other exit code, torchrun would end rank 0 and its report
        return Execution(None, 0)
    results = outcome.results
    folder = (
        _shortest_path(results.path)
        if resumed
        else Path(plan.settings["output_dir"], results.path.name)
    )
    if outcome.is_running:
        print_live_jobs(printer.console, results, folder)
        return Execution(results, EXIT_INTERRUPTED if outcome.interrupted else 0)
    points = results.finished_points
    print_whereabouts(printer.console, outcome, folder)
    is_incomplete = print_what_is_left(outcome, len(points), folder)
    if outcome.interrupted:
        return Execution(results, EXIT_INTERRUPTED)
    failed = is_incomplete or any(point.record.status in FAILURE_STATUSES for point in points)
    if results.tuned:  # a search expects some of its trials to fail
        failed = not results.tuned.has_every_winner
    gate_code = claims_gate(results, options.strict) if fail_on_claim else 0
    return Execution(results, EXIT_FAILED if failed else gate_code)


def _check_flags(plan: Plan, fail_on_claim: bool, detach: bool) -> None:
    if fail_on_claim and not (plan.study and plan.study.claims):
        raise ConfigError(
            "--fail-on-claim: this run has no claims. Name a study, or drop the flag."
        )
    if detach and not plan.launcher:
        raise ConfigError("--detach needs hydra/launcher=slurm.")
    if detach and fail_on_claim:
        raise ConfigError("--fail-on-claim needs the results, so drop --detach.")


def _opening(plan: Plan) -> str:
    if not plan.points:
        return "No point is left to start"
    settings, total = plan.settings, len({point.index for point in plan.points})
    if tuning := plan.tuning:
        goal = f"the {'highest' if tuning.maximizes else 'lowest'} {tuning.metric}"
        trials = tuning.trials_by_size.values()
        each = f" at each of {len(trials)} sizes" if len(trials) > 1 else ""
        return f"Trying {sum(trials)} of {counted(total, 'point')}, for {goal}{each}"
    if len(plan.points) == 1:
        where = " in a fresh process"
    elif settings["share_process"]:
        where = ", in shared processes where they are compatible"
    else:
        where = ", each in a fresh process"
    if len(plan.points) > total:
        where = f", measured {len(plan.points)} times in all{where}"
    if settings["devices"] is not None:
        where += ", one on each GPU at a time"
    more = ", and more until their intervals are narrow" if settings["repeats"] == AUTO else ""
    return f"Running {counted(total, 'point')}{where}{more}"


def _shortest_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path
