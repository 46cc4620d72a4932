"""gpuexp resume SWEEP [--failed] [KEY=VALUE ...]"""

import sys
from contextlib import nullcontext
from dataclasses import replace

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.pooling import stored_study
from gpuexp.cli.execution import execute
from gpuexp.cli.options import Parser
from gpuexp.cli.printing.dry_run import print_dry_run
from gpuexp.cli.streams import print_error
from gpuexp.errors import ConfigError
from gpuexp.planning.stored import ADJUSTABLE_ON_RESUME, plan_to_resume
from gpuexp.results.folder.sweep import SweepFolder, unused_store_notes
from gpuexp.runner.helpers import start_helpers
from gpuexp.runner.outputs import lock_sweep
from gpuexp.runner.resuming import folders_left
from gpuexp.runner.slurm.queue import refresh_jobs
from gpuexp.runner.sweep import is_later_rank


def main(parser: Parser) -> int:
    parser.add_stored_sweep(ADJUSTABLE_ON_RESUME)
    parser.add_flag("--failed", "also run those that ended failed, oom or timeout")
    options = parser.parse()
    sweep = SweepFolder.open(options.sweep)
    with nullcontext() if is_later_rank() else lock_sweep(sweep), start_helpers() as helpers:
        jobs = refresh_jobs(sweep)
        stored = LoadedSweep.of(sweep)
        print_error(*(f"{point.problem} Its point counts as missing." for point in stored.damaged))
        left = folders_left(stored, jobs, options.failed)
        has_ended = bool(stored.tuned and stored.tuned.has_ended)
        plan = plan_to_resume(sweep, left, options.overrides, options.config_dir, has_ended)
        plan = replace(plan, study=stored_study(sweep))
        print_error(*unused_store_notes(sweep))
        if live := [job for job in jobs if job.is_live]:
            print(f"Jobs still in Slurm: {len(live)}, from {live[0].id} on", file=sys.stderr)
        if options.dry_run:
            return print_dry_run(plan)
        if live and not plan.launcher:
            raise ConfigError(
                f"Slurm's job {live[0].id} still runs this sweep. Wait, or scancel it."
            )
        results, exit_code = execute(plan, helpers, options, sweep)
    has_failures = results and any(point.failures for point in results.pooled)
    if has_failures and not (options.failed or stored.tuned):
        print_error("To run the points that failed again, add --failed.")
    return exit_code
