"""Under torchrun, every rank but the first takes part in each point and keeps nothing."""

import sys
import tempfile
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.hardware.host.system import read_text
from gpuexp.planning.plan import Plan, Point
from gpuexp.planning.ranks import position_in_sweep, torchrun_position
from gpuexp.results.folder.sweep import LOG_FILE
from gpuexp.results.record import FAILURE_STATUSES, Record
from gpuexp.runner.local import LocalRun
from gpuexp.runner.workers.server_process import ServerProcess
from gpuexp.support.words import without_controls


def is_later_rank() -> bool:
    """Whether torchrun started this process as any rank but the first."""
    position = torchrun_position()
    return position is not None and position.rank > 0


def run_if_later_rank(plan: Plan, server: ServerProcess, is_resumed: bool) -> bool:
    """Under torchrun, a rank other than 0 runs every point and keeps nothing. Else False."""
    position = position_in_sweep(point.config for point in plan.points)
    if position is None and is_resumed and is_later_rank():  # the folder is rank 0's
        if plan.points:
            raise ConfigError("This sweep has no collectives. Resume it without torchrun.")
        return True
    if position is None or position.rank == 0:
        return False

    def print_failure(point: Point, record: Record) -> None:
        if record.status in FAILURE_STATUSES:  # its log is about to be thrown away
            log = read_text(Path(scratch, point.folder, LOG_FILE))
            text = f"Rank {position.rank}, {point.label}: {record.error}\n{log}"
            print(without_controls(text), file=sys.stderr)

    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalRun(plan, Path(scratch), server) as local_run,
    ):
        local_run.start()
        local_run.run(print_failure)
    return True
