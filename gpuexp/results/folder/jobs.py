"""jobs.json: the Slurm jobs that were submitted for a sweep, and how each ended."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from gpuexp.errors import ConfigError
from gpuexp.results.folder.sweep import RESULT_FILE, SweepFolder
from gpuexp.results.migrations import migrated_jobs
from gpuexp.results.stored import Option
from gpuexp.support.files import read_json, write_json
from gpuexp.support.units import counted, plural
from gpuexp.support.words import listed

JOBS_FILE = "jobs.json"
JOB_LOGS_DIR = "slurm"
# Slurm has forgotten the job or cannot be asked from here, and its log does not say how it ended.
UNKNOWN = "UNKNOWN"
_ENDINGS = {
    "COMPLETED": "ended",
    "CANCELLED": "cancelled",
    "TIMEOUT": "stopped at the time limit (raise hydra.launcher.timeout_min)",
    "FAILED": "failed",
    "OUT_OF_MEMORY": "out of memory (raise hydra.launcher.mem_gb)",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "lost with its node",
    "BOOT_FAIL": "lost with its node",
    "DEADLINE": "stopped at the deadline",
    UNKNOWN: "unknown to Slurm here",
}
_CLUSTERS_DIRECTIVE = re.compile(r"^#SBATCH.*? (?:-M *|--clusters?[= ]+)(\S+)", re.MULTILINE)


@dataclass
class Job:
    id: str
    # The folders of its points.
    folders: list[str]
    state: str = "PENDING"
    # Why it is pending, or the end of its log if it failed.
    detail: str = ""
    # The value of sbatch's --clusters, if any. Slurm's other commands need it too.
    clusters: str = ""

    @property
    def cluster_options(self) -> list[str]:
        return [f"--clusters={self.clusters}"] if self.clusters else []

    @property
    def cancel_command(self) -> list[str] | None:
        """None while the cluster is unknown, since the same id names another job elsewhere."""
        is_unsure = "," in self.clusters or self.clusters == "all"
        return None if is_unsure else ["scancel", *self.cluster_options, self.array]

    @property
    def array(self) -> str:
        return self.id.partition("_")[0]

    @property
    def is_live(self) -> bool:
        return self.state not in _ENDINGS


def read_jobs(sweep: SweepFolder) -> list[Job]:
    path = sweep.path / JOBS_FILE
    try:
        stored = read_json(path) if path.exists() else {"jobs": []}
        return [Job(**job) for job in migrated_jobs(stored, clusters_asked)]
    except (KeyError, TypeError) as error:
        raise ConfigError(f"Cannot read {path}: gpuexp did not write it.") from error


def clusters_asked(launcher: Option | None) -> str:
    """The clusters that sbatch will use. Its environment variables override the job script."""
    parameters = (launcher or {}).get("additional_parameters") or {}
    named = [os.environ.get("SBATCH_CLUSTERS"), os.environ.get("SLURM_CLUSTERS")]
    named += [parameters.get("clusters"), parameters.get("cluster")]
    named += _CLUSTERS_DIRECTIVE.findall("\n".join((launcher or {}).get("setup") or ()))
    return str(next(filter(None, named), ""))


def last_launcher(sweep: SweepFolder) -> Option | None:
    """The launcher's settings at the latest submission, or the plan's if there was none."""
    path = sweep.path / JOBS_FILE
    launcher: Option | None = (read_json(path) if path.exists() else sweep.plan).get("launcher")
    return launcher


def write_jobs(sweep: SweepFolder, jobs: Sequence[Job], launcher: Option | None = None) -> None:
    stored = {"launcher": launcher or last_launcher(sweep), "jobs": [asdict(job) for job in jobs]}
    write_json(sweep.path / JOBS_FILE, stored)


def job_shortfalls(sweep: SweepFolder) -> list[str]:
    """A sentence for each way in which jobs ended before their points did."""
    last_jobs = {folder: job for job in read_jobs(sweep) for folder in job.folders}
    missing = defaultdict[str, list[Job]](list)
    for folder, job in last_jobs.items():
        if not job.is_live and not (sweep.path / folder / RESULT_FILE).exists():
            missing[job.state].append(job)
    return list(map(_shortfall, missing.values()))


def _shortfall(owners: Sequence[Job]) -> str:
    """`owners` holds the job of each point that did not run. They ended alike."""
    first, ids = owners[0], list(dict.fromkeys(job.id for job in owners))
    log = f" The log of {first.id} ends: {first.detail}" if first.detail else ""
    return (
        f"Slurm {plural(len(ids), 'job')} {listed(ids)}: {_ENDINGS[first.state]}, "
        f"with {counted(len(owners), 'point')} not run.{log}"
    )
