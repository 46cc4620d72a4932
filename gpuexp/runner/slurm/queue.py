"""Follows a sweep's jobs. submitit would ask sacct, which a Slurm without accounting lacks."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress

from gpuexp.errors import ConfigError
from gpuexp.hardware.host import read_text
from gpuexp.results.folder import RESULT_FILE, SweepFolder, read_record
from gpuexp.results.jobs import JOB_LOGS_DIR, UNKNOWN, Job, read_jobs, write_jobs
from gpuexp.results.record import Record

_ANSWER_LIMIT_S = 60
_MIN_POLL_S, _MAX_POLL_S = 1.0, 30.0
# What slurmstepd writes into the log of a job that it ends.
_STOPPED = re.compile(r"\*\*\* .* CANCELLED AT \S+(?: DUE TO ([A-Z ]+))?")
_STATES_BY_CAUSE = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL"}


class Watch:
    def __init__(self, sweep: SweepFolder) -> None:
        self._sweep = sweep
        jobs = (job for job in read_jobs(sweep) if job.is_live)
        self._awaited = {job.id: list(job.folders) for job in jobs}
        self.point_count = sum(map(len, self._awaited.values()))

    def records(self) -> Iterator[Record]:
        """Each as it arrives, until no job is left."""
        start_s = time.monotonic()
        while self._awaited:
            time.sleep(min(max(_MIN_POLL_S, (time.monotonic() - start_s) / 20), _MAX_POLL_S))
            for job in refresh_jobs(self._sweep):
                if job.id in self._awaited and job.state != "PENDING":
                    yield from self._arrived(self._awaited[job.id])
                    if not job.is_live:
                        del self._awaited[job.id]

    def _arrived(self, folders: list[str]) -> Iterator[Record]:
        # NFS remembers that a name was absent, but lists a folder afresh.
        for name in sorted(set(folders).intersection(os.listdir(self._sweep.path))):
            if RESULT_FILE in os.listdir(self._sweep.path / name):
                try:
                    record = read_record(self._sweep.path / name / RESULT_FILE)
                except ConfigError:  # the node has just set it aside, to try again
                    continue
                folders.remove(name)
                yield record


def refresh_jobs(sweep: SweepFolder) -> list[Job]:
    """Stores the jobs' states, since Slurm forgets a job minutes after its end."""
    jobs, has_changed = read_jobs(sweep), False
    in_doubt = [job for job in jobs if job.is_live or job.state == UNKNOWN]
    for array in dict.fromkeys(job.array for job in in_doubt):
        if (states := _queue_states(array)) is None:
            continue
        for job in (job for job in in_doubt if job.array == array):
            state = states.get(job.id) or _state_from_files(sweep, job, bool(states))
            has_changed |= state != job.state
            job.state = state
    if has_changed:
        with suppress(OSError):  # a folder that is read-only, or full, can still be looked at
            sweep.outdate_report()
            write_jobs(sweep, jobs)
    return jobs


def _queue_states(array: str) -> dict[str, str] | None:
    """By job. None if Slurm's controller gave no answer."""
    command = ["squeue", "--noheader", "--array", "--states=all", f"--jobs={array}", "-o", "%i %T"]
    # The user's own defaults could filter out the jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_ANSWER_LIMIT_S
        )
    except FileNotFoundError:  # as on a laptop
        return {}
    except (OSError, subprocess.TimeoutExpired):
        return None
    if answer.returncode:
        return {} if "Invalid job id" in answer.stderr else None
    return dict(re.findall(r"^(\S+) ([A-Z_]+)$", answer.stdout, re.MULTILINE))


def _state_from_files(sweep: SweepFolder, job: Job, is_array_known: bool) -> str:
    if all((sweep.path / folder / RESULT_FILE).exists() for folder in job.folders):
        return "COMPLETED"
    logs = "".join(map(read_text, (sweep.path / JOB_LOGS_DIR / job.id).glob("*_log.*")))
    if stopped := _STOPPED.search(logs):
        return _STATES_BY_CAUSE.get((stopped[1] or "").strip(), "CANCELLED")
    # Slurm keeps no entry for a task of an array that was cancelled before it started.
    return "CANCELLED" if is_array_known and not logs else UNKNOWN
