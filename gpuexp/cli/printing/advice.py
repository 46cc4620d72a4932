"""The last lines of a run: where its results are, and what to do next."""

import shlex
from pathlib import Path

from rich.console import Console

from gpuexp.cli.exits import print_error
from gpuexp.results.folder.jobs import JOB_LOGS_DIR, Job, job_shortfalls, read_jobs
from gpuexp.results.folder.sweep import REPORT_FILE, SweepFolder
from gpuexp.runner.gathering import Outcome
from gpuexp.support.credentials import is_redacted
from gpuexp.tracking.ui.links import Links, server_url, sweep_links


def _quoted(path: Path) -> str:
    return shlex.quote(str(path.expanduser()))


def _how_to_stop(job: Job) -> str:
    if command := job.cancel_command:
        return shlex.join(command)
    search = shlex.join(["squeue", *job.cluster_options, f"--jobs={job.array}"])
    return f"scancel --clusters=NAME {job.array}, on the cluster that `{search}` shows"


def print_live_jobs(console: Console, sweep: SweepFolder, folder: Path) -> None:
    commands = dict.fromkeys(_how_to_stop(job) for job in read_jobs(sweep) if job.is_live)
    console.print(
        f"The jobs go on, and write to {folder}.\n"
        f"Gather them with: gpuexp sync {_quoted(folder)}\n"
        f"Stop them with: {'; '.join(commands)}",
        soft_wrap=True,
    )


def _report_line(sweep: SweepFolder, folder: Path) -> str:
    if sweep.settings["report"]:
        return f"Report: {folder / REPORT_FILE}"
    return f"Write the report with: gpuexp report {_quoted(folder)}"


def print_whereabouts(console: Console, outcome: Outcome, folder: Path) -> None:
    argument = "" if folder.parent == Path("outputs") else f" {_quoted(folder.parent)}"
    if outcome.named_server:
        server = outcome.named_server
        argument += f" --uri {'URI' if is_redacted(server) else shlex.quote(server)}"
    console.print(f"\nResults: {folder}", soft_wrap=True)
    if outcome.report_problem:
        print_error(f"{outcome.report_problem}\nTry again with: gpuexp report {_quoted(folder)}")
    elif not outcome.disk_problem:
        console.print(_report_line(outcome.sweep, folder), soft_wrap=True)
    if outcome.tracking_problem:
        print_error(
            f"{outcome.tracking_problem}\n"
            f"No result is lost. Log them later with: gpuexp sync{argument}"
        )
    elif outcome.logged and (url := server_url(str(outcome.logged_to))):
        link = next(iter(sweep_links(outcome.logged).values()))
        console.print(f"Compare in MLflow: {url}{link}", soft_wrap=True)
    elif outcome.logged_to:
        console.print(f"Compare in MLflow: gpuexp ui{argument}", soft_wrap=True)


def print_links(console: Console, title: str, url: str, links: Links) -> None:
    console.print(f"Sweep {title}", soft_wrap=True)
    for name, link in links.items():
        console.print(f"  {name}: {url}{link}", soft_wrap=True)


def print_what_is_left(outcome: Outcome, finished: int, folder: Path) -> bool:
    """Returns whether the sweep needs `resume`."""
    planned, causes = len(outcome.sweep.plan["points"]), job_shortfalls(outcome.sweep)
    if causes:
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
