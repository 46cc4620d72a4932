"""Builds the CUDA files of a sweep's points on all cores, before any of them is timed."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from gpuexp.hardware.gpu import Gpu
from gpuexp.planning.plan import Point
from gpuexp.workloads.lookup import workload_of


def build_ahead(points: Sequence[Point], folders: Sequence[str], gpus: Sequence[Gpu]) -> None:
    """A build that fails here is tried again by its point, whose record then says why."""
    files = {workload_of(point.config["workload"]).cuda_file(folders) for point in points}
    builds = {(file, gpu.capability) for file in files if file for gpu in gpus if gpu.capability}
    if len(builds) > 1:
        print(f"Building {len(builds)} CUDA candidates", file=sys.stderr)
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            wait([pool.submit(file.build, capability) for file, capability in builds])
        finally:
            pool.shutdown(cancel_futures=True)
