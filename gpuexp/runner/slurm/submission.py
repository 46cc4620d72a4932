"""Submits a plan's points to Slurm through submitit, and runs them on a node."""

import math
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gpuexp.config.launcher import asks_for_gpus
from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.planning.plan import Plan
from gpuexp.planning.secrets import with_secrets
from gpuexp.results.folder.jobs import JOB_LOGS_DIR, Job, clusters_asked, read_jobs, write_jobs
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.runner.local import LocalRun, may_use_gpus
from gpuexp.support.credentials import holds_credentials, learn_environment, redact_tree
from gpuexp.support.units import counted

# submitit takes these for any scheduler, and the others with a prefix.
_GENERAL_SETTINGS = ("name", "timeout_min", "mem_gb", "cpus_per_task", "gpus_per_node")
_ELSEWHERE = "To run on this machine, use hydra/launcher=basic."
# Slurm's default MaxArraySize is 1,001.
_MAX_JOBS = 1000
T = TypeVar("T")


def require_usable(plan: Plan, sweep: SweepFolder) -> None:
    for program in ("sbatch", "squeue", "srun", "scancel"):
        if shutil.which(program) is None:
            raise ConfigError(f"Slurm's {program} is not on the PATH. {_ELSEWHERE}")
    if set(str(sweep.path)) & set("%\\\n"):
        raise ConfigError(f"Slurm would rewrite the path {sweep.path}. Choose another output_dir.")
    if any(holds_credentials(point.config) for point in plan.points):
        raise ConfigError(
            "A config holds credentials, which are not stored, and so would not reach a job. "
            "Pass them as ${oc.env:NAME}, which a job reads from its own environment."
        )
    if redact_tree(plan.launcher) != plan.launcher:
        raise ConfigError(
            "The launcher's settings hold credentials, which the jobs' scripts would keep. Export "
            "them in your shell, whose environment sbatch passes on."
        )


def submit(plan: Plan, sweep: SweepFolder) -> None:
    # Only the main thread gets Ctrl-C, so it cannot come between sbatch and writing jobs.json.
    with ThreadPoolExecutor(1) as pool:
        jobs = pool.submit(_submit, plan, sweep).result()
    submitted = counted(len(jobs), "job")
    print(f"Submitted {submitted} to Slurm, with the id {jobs[0].array}", file=sys.stderr)
    if may_use_gpus(plan) and not asks_for_gpus(plan.launcher):
        print("They ask for no GPU. For one, set hydra.launcher.gpus_per_node=1.", file=sys.stderr)


def _submit(plan: Plan, sweep: SweepFolder) -> list[Job]:
    try:
        import submitit
    except ImportError as error:
        raise ConfigError(f"This needs the extra 'slurm'. {_ELSEWHERE}") from error

    settings = {name: value for name, value in (plan.launcher or {}).items() if value is not None}
    executor = submitit.AutoExecutor(sweep.path.resolve() / JOB_LOGS_DIR / "%j", cluster="slurm")
    # submitit writes the points to disk, so they must hold no secrets.
    points = [replace(point, config=redact_tree(point.config)) for point in plan.points]
    shares = divide_among_jobs(plan, points)
    options = {(k if k in _GENERAL_SETTINGS else f"slurm_{k}"): v for k, v in settings.items()}
    for_nodes = Plan([], [], plan.import_folders, redact_tree(plan.settings), [], launcher=settings)
    node_plans = [replace(for_nodes, points=share) for share in shares]
    try:
        executor.update_parameters(**options)
        submitted = executor.map_array(run_job, node_plans, [sweep.path] * len(shares))
    except (RuntimeError, ValueError) as error:
        cause = " ".join(dict.fromkeys(str(error).strip().splitlines()))
        raise ConfigError(
            f"Slurm refused the jobs: {cause}\nChange the settings under "
            "hydra.launcher, such as partition, account or gpus_per_node."
        ) from error
    jobs = [
        Job(job.job_id, [point.folder for point in share], clusters=clusters_asked(settings))
        for job, share in zip(submitted, shares, strict=True)
    ]
    try:
        write_jobs(sweep, [*read_jobs(sweep), *jobs], plan.launcher)
    except OSError:
        if command := jobs[0].cancel_command:
            subprocess.run(command, check=False)
        raise
    return jobs


def divide_among_jobs(plan: Plan, items: Sequence[T]) -> list[list[T]]:
    """`items` has an entry for each of the plan's points. Each job gets consecutive ones."""
    size = plan.settings["points_per_job"] or math.ceil(len(items) / _MAX_JOBS)
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


def run_job(plan: Plan, sweep_dir: Path) -> None:
    """What a job runs on its node."""
    # submitit ignores a cancellation, and would end a point at Slurm's warning of the time limit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    try:
        learn_environment()
        points = [replace(point, config=with_secrets(point.config)) for point in plan.points]
        with LocalRun(replace(plan, points=points), sweep_dir) as local_run:
            local_run.start()
            local_run.run(lambda point, done: print(f"{point.folder}: {done.status}", flush=True))
    except KeyboardInterrupt:
        sys.exit("gpuexp: The job was stopped.")
    except (ConfigError, DiskFullError) as error:
        sys.exit(f"gpuexp: {error}")
