"""What a Slurm job runs on its node."""

import signal
import sys
from dataclasses import replace
from pathlib import Path

from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.planning.plan import Plan, Point
from gpuexp.planning.secrets import with_secrets
from gpuexp.results.record import Record
from gpuexp.runner.local import LocalRun
from gpuexp.support.credentials import learn_environment


def run_job(plan: Plan, sweep_dir: Path) -> None:
    # submitit ignores a cancellation, and would end a point at Slurm's warning of the time limit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    try:
        learn_environment()
        plan = replace(
            plan, points=[replace(p, config=with_secrets(p.config)) for p in plan.points]
        )
        with LocalRun(plan, sweep_dir) as local_run:
            local_run.start()
            local_run.run(_print_status)
    except KeyboardInterrupt:
        sys.exit("gpuexp: The job was stopped.")
    except (ConfigError, DiskFullError) as error:
        sys.exit(f"gpuexp: {error}")


def _print_status(point: Point, record: Record) -> None:
    print(f"{point.folder}: {record.status}", flush=True)
