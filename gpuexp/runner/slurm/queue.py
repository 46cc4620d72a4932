"""Reads the states of a sweep's jobs from squeue. submitit uses sacct, which needs accounting."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from gpuexp.analysis.points import grouped
from gpuexp.errors import ConfigError
from gpuexp.hardware.host.system import read_text
from gpuexp.results.folder.jobs import JOB_LOGS_DIR, UNKNOWN, Job, read_jobs, write_jobs
from gpuexp.results.folder.sweep import RESULT_FILE, SweepFolder, read_record
from gpuexp.results.record import Record

# Each job's id, with its state and Slurm's reason for that state.
_Entries = dict[str, tuple[str, str]]
_ANSWER_LIMIT_S = 60
_MIN_POLL_S, _MAX_POLL_S = 1.0, 30.0
_MAX_DETAIL_LENGTH = 300
_ENTRY = re.compile(r"^([^|\n]+)\|([A-Z_]+)\|([^|\n]*)\|(.*)$", re.MULTILINE)
# What slurmstepd writes into the log of a job that it ends.
_STOPPED = re.compile(r"\*\*\* .* CANCELLED AT \S+(?: DUE TO ([A-Z ]+))?")
_STATES_BY_CAUSE = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL"}


def refresh_jobs(sweep: SweepFolder) -> list[Job]:
    """Stores the jobs' states, since Slurm forgets a job minutes after its end."""
    jobs, has_changed = read_jobs(sweep), False
    unsettled = (job for job in jobs if job.is_live or job.state == UNKNOWN)
    for members in grouped(((job.array, job.clusters), job) for job in unsettled).values():
        clusters, entries = _find_array(members[0], sweep)
        if entries is None:
            continue
        for job in members:
            state, reason = entries.get(job.id, ("", ""))
            state = state or _state_from_files(sweep, job, is_array_known=bool(entries))
            has_changed |= (state, clusters) != (job.state, job.clusters)
            job.clusters = clusters
            job.state, job.detail = state, reason if state == "PENDING" else ""
            if state == "FAILED":
                lines = re.findall(r"^(?!srun:).*\S.*", _logs(sweep, job), re.MULTILINE)
                job.detail = "".join(lines[-1:]).removeprefix("gpuexp: ")[:_MAX_DETAIL_LENGTH]
    if has_changed:
        with suppress(OSError):  # a folder that is read-only, or full, can still be read
            sweep.outdate_report()
            write_jobs(sweep, jobs)
    return jobs


def _find_array(job: Job, sweep: SweepFolder) -> tuple[str, _Entries | None]:
    """Given several clusters, sbatch picks one. Returns that one, if it has the array."""
    have_all_answered = True
    for cluster in job.clusters.split(","):
        if entries := _queue_entries(replace(job, clusters=cluster), sweep):
            return cluster, entries
        have_all_answered &= entries is not None
    return job.clusters, {} if have_all_answered else None


def _queue_entries(job: Job, sweep: SweepFolder) -> _Entries | None:
    """The entries of the job's whole array, or None if Slurm's controller did not respond."""
    command = ["squeue", "--noheader", "--array", "--states=all", f"--jobs={job.array}"]
    command += job.cluster_options
    # The user's own defaults could filter out the jobs, or lead to another cluster.
    ignored = ("SQUEUE_", "SLURM_CLUSTERS")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(ignored)}
    try:
        answer = subprocess.run(
            [*command, "--format=%i|%T|%r|%o"],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ANSWER_LIMIT_S,
        )
    except FileNotFoundError:  # as on a laptop
        return {}
    except (OSError, subprocess.TimeoutExpired) as error:
        _warn_once(str(error))
        return None
    if answer.returncode and "Invalid job id" not in answer.stderr:
        _warn_once(answer.stderr.strip())
        return None
    # On another cluster, or after a reset, the id may belong to another job.
    own_scripts = f"/{sweep.path.resolve().name}/{JOB_LOGS_DIR}/"
    entries = _ENTRY.findall(answer.stdout)
    return {key: (state, reason) for key, state, reason, script in entries if own_scripts in script}


@cache
def _warn_once(cause: str) -> None:
    print(f"gpuexp: squeue gave no answer, so jobs may have ended: {cause}", file=sys.stderr)


def _logs(sweep: SweepFolder, job: Job) -> str:
    paths = (sweep.path / JOB_LOGS_DIR / job.id).glob("*_log.*")
    return "".join(map(read_text, sorted(paths, reverse=True)))  # the errors last


def _state_from_files(sweep: SweepFolder, job: Job, is_array_known: bool) -> str:
    if all((sweep.path / folder / RESULT_FILE).exists() for folder in job.folders):
        return "COMPLETED"
    if stopped := _STOPPED.search(logs := _logs(sweep, job)):
        return _STATES_BY_CAUSE.get((stopped[1] or "").strip(), "CANCELLED")
    # Slurm keeps no entry for a task of an array that was cancelled before it started.
    return "CANCELLED" if is_array_known and not logs else UNKNOWN


def awaited_records(sweep: SweepFolder, jobs: Sequence[Job]) -> Iterator[Record]:
    """Yields each record of these jobs as it is written, until none of them is left."""
    awaited, printed_reasons = {job.id: list(job.folders) for job in jobs}, {"", "None"}
    start_s = time.monotonic()
    while awaited:
        time.sleep(min(max(_MIN_POLL_S, (time.monotonic() - start_s) / 20), _MAX_POLL_S))
        jobs = refresh_jobs(sweep)
        live = [job for job in jobs if job.is_live]
        is_stuck = live and all(job.state == "PENDING" for job in live)
        if is_stuck and live[0].detail not in printed_reasons:
            printed_reasons.add(live[0].detail)
            print(f"Job {live[0].id} is pending: {live[0].detail}", file=sys.stderr)
        for job in jobs:
            if job.id in awaited and job.state != "PENDING":
                yield from _new_records(sweep, awaited[job.id])
                if not job.is_live:
                    del awaited[job.id]


def _new_records(sweep: SweepFolder, folders: list[str]) -> Iterator[Record]:
    # NFS caches that a file was missing, but listing its folder refreshes that.
    for name in sorted(set(folders).intersection(os.listdir(sweep.path))):
        if RESULT_FILE in os.listdir(sweep.path / name):
            with suppress(ConfigError):  # the node has just moved it away to retry the point
                yield read_record(sweep.path / name / RESULT_FILE)
                folders.remove(name)
