"""Waits for a sweep's jobs."""

import os
import sys
import time
from collections.abc import Iterator, Sequence

from gpuexp.errors import ConfigError
from gpuexp.results.folder.jobs import Job, read_jobs
from gpuexp.results.folder.record_file import read_record
from gpuexp.results.folder.sweep import RESULT_FILE, SweepFolder
from gpuexp.results.record import Record
from gpuexp.runner.slurm.queue import refresh_jobs

_MIN_POLL_S, _MAX_POLL_S = 1.0, 30.0


class Watch:
    def __init__(self, sweep: SweepFolder) -> None:
        self._sweep = sweep
        jobs = (job for job in read_jobs(sweep) if job.is_live)
        self._awaited = {job.id: list(job.folders) for job in jobs}
        self.point_count = sum(map(len, self._awaited.values()))
        self._printed_reasons = {"", "None"}

    def records(self) -> Iterator[Record]:
        """Yields each record as it is written, until no job is left."""
        start_s = time.monotonic()
        while self._awaited:
            time.sleep(min(max(_MIN_POLL_S, (time.monotonic() - start_s) / 20), _MAX_POLL_S))
            self._print_pending_reason(jobs := refresh_jobs(self._sweep))
            for job in jobs:
                if job.id in self._awaited and job.state != "PENDING":
                    yield from self._new_records(self._awaited[job.id])
                    if not job.is_live:
                        del self._awaited[job.id]

    def _print_pending_reason(self, jobs: Sequence[Job]) -> None:
        live = [job for job in jobs if job.is_live]
        is_stuck = live and all(job.state == "PENDING" for job in live)
        if is_stuck and live[0].detail not in self._printed_reasons:
            self._printed_reasons.add(live[0].detail)
            print(f"Job {live[0].id} is pending: {live[0].detail}", file=sys.stderr)

    def _new_records(self, folders: list[str]) -> Iterator[Record]:
        # NFS caches that a file was missing, but listing its folder refreshes that.
        for name in sorted(set(folders).intersection(os.listdir(self._sweep.path))):
            if RESULT_FILE in os.listdir(self._sweep.path / name):
                try:
                    record = read_record(self._sweep.path / name / RESULT_FILE)
                except ConfigError:  # the node has just moved it away to retry the point
                    continue
                folders.remove(name)
                yield record
