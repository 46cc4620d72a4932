"""Runs a plan, and prints its progress, its results and what to do next."""

import shlex
from argparse import Namespace
from datetime import timedelta
from functools import partial
from pathlib import Path

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.gates import claims_gate
from gpuexp.cli.printing.dry_run import duration_text
from gpuexp.cli.printing.summary import summary_blocks, verdict_blocks
from gpuexp.cli.printing.terminal import make_console, print_blocks
from gpuexp.cli.streams import EXIT_FAILED, EXIT_INTERRUPTED, print_error
from gpuexp.errors import ConfigError
from gpuexp.planning.forecast import forecast
from gpuexp.planning.plan import Plan
from gpuexp.results.folder.jobs import JOB_LOGS_DIR, Job, job_shortfalls, read_jobs
from gpuexp.results.folder.sweep import REPORT_FILE, SweepFolder
from gpuexp.results.record import Record
from gpuexp.results.repeats import AUTO
from gpuexp.runner.helpers import Helpers
from gpuexp.runner.outputs import Outcome
from gpuexp.runner.sweep import Listener, run_plan
from gpuexp.support.credentials import is_redacted
from gpuexp.support.files import json_text
from gpuexp.support.units import counted, format_seconds, significant
from gpuexp.tracking.ui.views import server_url, sweep_links


class _Printer(Listener):
    def __init__(self, plan: Plan, as_json: bool) -> None:
        self._plan, self._as_json, self._console = plan, as_json, make_console(stderr=True)

    def on_start(self) -> None:
        plan = self._plan
        self._console.print(_opening(plan), style="dim")
        if plan.study and plan.points and not (plan.launcher or plan.tuning):
            self._console.print(duration_text(plan, forecast(plan)), style="dim")

    def on_record(self, record: Record, done: int, total: int, elapsed_s: float) -> None:
        is_ok = record.status == "ok"
        result = format_seconds(record.metrics["time_s"]) if is_ok else record.status
        if is_ok and record.display.get("lead") == "speedup":
            result += f", {significant(record.metrics['speedup'])}× the reference's speed"
        repeat = f" #{record.repeat}" if record.config["repeats"] != 1 or record.repeat else ""
        line = f"[{done}/{total}] {record.point}{repeat}: {result}"
        if done < total:
            line += f", about {timedelta(seconds=round(elapsed_s / done * (total - done)))} left"
        self._console.print(line, style="dim", soft_wrap=True)

    def on_results(self, sweep: LoadedSweep) -> None:
        if self._as_json:
            records = [point.record.as_stored() for point in sweep.finished_points]
            print(json_text(records), end="", flush=True)
        else:
            print_blocks(summary_blocks(sweep))
            print_blocks(verdict_blocks(sweep))


def execute(
    plan: Plan, helpers: Helpers, options: Namespace, resumed: SweepFolder | None = None
) -> tuple[LoadedSweep | None, int]:
    """Returns the results and the exit code. Under torchrun, only rank 0 has results."""
    if options.fail_on_claim and not (plan.study and plan.study.claims):
        raise ConfigError("--fail-on-claim: this run has no claims. Name a study, or drop it.")
    if options.detach and not plan.launcher:
        raise ConfigError("--detach needs hydra/launcher=slurm.")
    printer = _Printer(plan, options.json)
    outcome = run_plan(plan, helpers, printer, resumed=resumed, detach=options.detach)
    if outcome is None:  # for any other exit code, torchrun would end rank 0 and its report
        return None, 0
    results = outcome.results
    folder = Path(plan.settings["output_dir"], results.path.name)
    if resumed:
        cwd = Path.cwd()
        folder = results.path.relative_to(cwd) if cwd in results.path.parents else results.path
    if outcome.is_running:
        _print_live_jobs(results, folder)
        return results, EXIT_INTERRUPTED if outcome.interrupted else 0
    print_locations(outcome, folder, stderr=options.json)
    is_incomplete = _print_what_is_left(outcome, folder)
    if outcome.interrupted:
        return results, EXIT_INTERRUPTED
    failed = is_incomplete or any(point.failures for point in results.pooled)
    if results.tuned:  # a search expects some of its trials to fail
        failed = not results.tuned.has_every_winner
    gate_code = claims_gate(results, options.strict) if options.fail_on_claim else 0
    return results, EXIT_FAILED if failed else gate_code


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


def _quoted(path: Path) -> str:
    return shlex.quote(str(path.expanduser()))


def _how_to_stop(job: Job) -> str:
    if command := job.cancel_command:
        return shlex.join(command)
    search = shlex.join(["squeue", *job.cluster_options, f"--jobs={job.array}"])
    return f"scancel --clusters=NAME {job.array}, on the cluster that `{search}` shows"


def _print_live_jobs(sweep: SweepFolder, folder: Path) -> None:
    commands = dict.fromkeys(_how_to_stop(job) for job in read_jobs(sweep) if job.is_live)
    make_console().print(
        f"The jobs go on, and write to {folder}.\n"
        f"Gather them with: gpuexp sync {_quoted(folder)}\n"
        f"Stop them with: {'; '.join(commands)}",
        soft_wrap=True,
    )


def print_locations(outcome: Outcome, folder: Path, stderr: bool = False) -> None:
    """Says where the results, the report and MLflow's copy are."""
    show = partial(make_console(stderr).print, soft_wrap=True)
    argument = "" if folder.parent == Path("outputs") else f" {_quoted(folder.parent)}"
    if server := outcome.named_server:
        argument += f" --uri {'URI' if is_redacted(server) else shlex.quote(server)}"
    show(f"\nResults: {folder}")
    if outcome.report_problem:
        print_error(f"{outcome.report_problem}\nTry again with: gpuexp report {_quoted(folder)}")
    elif not outcome.disk_problem:
        later = f"Write the report with: gpuexp report {_quoted(folder)}"
        show(f"Report: {folder / REPORT_FILE}" if outcome.sweep.settings["report"] else later)
    if outcome.tracking_problem:
        remedy = f"No result is lost. Log them later with: gpuexp sync{argument}"
        print_error(f"{outcome.tracking_problem}\n{remedy}")
    elif outcome.logged and (url := server_url(str(outcome.uri))):
        link = next(iter(sweep_links(outcome.logged).values()))
        show(f"Compare in MLflow: {url}{link}")
    elif outcome.logged:
        show(f"Compare in MLflow: gpuexp ui{argument}")


def _print_what_is_left(outcome: Outcome, folder: Path) -> bool:
    """Returns whether the sweep needs `resume`."""
    finished, planned = len(outcome.results.finished_points), len(outcome.sweep.plan["points"])
    if causes := job_shortfalls(outcome.sweep):
        causes.append(f"The jobs' logs are in {folder / JOB_LOGS_DIR}.")
    if outcome.disk_problem:
        causes.append(outcome.disk_problem)
    if outcome.interrupted:
        causes.append("Interrupted.")
    if not causes and finished == planned:
        return False
    first_step = "Make room, then finish" if outcome.disk_problem else "Finish"
    print_error(
        f"{' '.join([*causes, str(finished)])} of {planned} points finished, and are kept.\n"
        f"{first_step} the sweep with: gpuexp resume {_quoted(folder)}"
    )
    return True
