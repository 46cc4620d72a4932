"""What a Slurm job runs on its node."""

import signal
import sys
from dataclasses import replace
from pathlib import Path

from gpuexp.config.plan import Plan, Point
from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.results.folder import RESULT_FILE
from gpuexp.results.record import Record
from gpuexp.runner.lanes import Lanes


def run_job(plan: Plan, sweep_dir: Path) -> None:
    # submitit would sit out a cancellation, and its warning of the time limit would kill a point.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    # A job that Slurm has requeued goes on where it stopped.
    left = [point for point in plan.points if not (sweep_dir / point.folder / RESULT_FILE).exists()]
    try:
        with Lanes(replace(plan, points=left), sweep_dir) as lanes:
            if left:
                lanes.start()
                lanes.run(_print_status)
    except KeyboardInterrupt:
        sys.exit("gpuexp: The job was stopped.")
    except (ConfigError, DiskFullError) as error:
        sys.exit(f"gpuexp: {error}")


def _print_status(point: Point, record: Record) -> None:
    print(f"{point.folder}: {record.status}", flush=True)
