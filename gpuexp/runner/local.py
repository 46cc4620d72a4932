"""Runs a plan's points on this machine: one at a time, or one on each of several GPUs."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from gpuexp.hardware.gpu import Gpu
from gpuexp.measuring.environment import host_environment, new_record, slurm_job
from gpuexp.measuring.gpu_lock import GpuLock
from gpuexp.planning.devices import gpus_of_point, gpus_to_spread_over, position_in_sweep
from gpuexp.planning.plan import Plan, Point
from gpuexp.planning.rules import sharing_key
from gpuexp.policies.specs import policy_spec
from gpuexp.results.folder import attempts
from gpuexp.results.folder.sweep import RESULT_FILE, read_record
from gpuexp.results.record import Record
from gpuexp.results.sizes import is_larger
from gpuexp.results.stored import components_of
from gpuexp.runner.workers.point_runner import PointRunner, write_failure
from gpuexp.runner.workers.server_process import Prepare, ServerProcess
from gpuexp.support.components import BASE_KEY, BUILT_IN_CLASSES
from gpuexp.workloads.lookup import driver_of, workload_of, workload_spec

OnRecord = Callable[[Point, Record], None]


class LocalRun(AbstractContextManager["LocalRun"]):
    """Keeps its GPU locks until exit, so that writing the report disturbs no other sweep."""

    def __init__(self, plan: Plan, folder: Path, server: ServerProcess | None = None) -> None:
        self._plan, self._folder, self._first_server = plan, folder, server or ServerProcess()
        self._points = deque[Point]()
        self._position = position_in_sweep(point.config for point in plan.points)
        self._servers, self._gpu_locks = ExitStack(), ExitStack()
        self._mutex = threading.Lock()
        self._runners: list[PointRunner] = []
        self._too_large: list[Point] = []

    def __exit__(self, *_: object) -> None:
        with self._gpu_locks:  # released last, when no worker is left on a GPU
            self._servers.close()

    @property
    def is_spread(self) -> bool:
        """Whether points run side by side, on several GPUs."""
        return len(self._runners) > 1

    def start(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Returns once every fork server is ready. `meanwhile` runs while the first imports."""
        server = self._servers.enter_context(self._first_server)
        server.prepare(preparation := _preparation(self._plan))
        meanwhile()
        self._environment = host_environment()
        self._gpus = server.gpus if preparation.list_gpus else []
        listed = self._plan.settings["devices"]
        assigned = [None] if listed is None else gpus_to_spread_over(listed, self._gpus)
        for gpu in assigned[: len(self._plan.points)]:
            if self._runners:
                server = self._servers.enter_context(ServerProcess())
                server.prepare(preparation._replace(list_gpus=False))
            gpu_lock = GpuLock(f"the sweep {self._folder}", with_ranks=self._position is not None)
            self._gpu_locks.enter_context(gpu_lock)
            self._runners.append(PointRunner(server, self._plan.import_folders, gpu_lock, gpu))
        for runner in self._runners:  # so that no import runs beside a measurement
            runner.server.wait_until_ready()

    def run(self, on_record: OnRecord, rounds: Iterable[Sequence[Point]] | None = None) -> None:
        """Returns after the last record. Its worker may still be exiting until `__exit__`.

        A caller that chooses points from the records so far gives `rounds`, in place of the plan's.
        """
        try:
            for points in [self._plan.points] if rounds is None else rounds:
                self._points, self._unbuilt = deque(_in_running_order(points)), points
                self._busy_runners = len(self._runners)
                if self.is_spread:
                    self._run_side_by_side(on_record)
                else:
                    self._work(self._runners[0], on_record)
        except BaseException:
            self._servers.close()  # a point that was cut off must write nothing more
            raise
        self._abort_servers()

    def _abort_servers(self) -> None:
        for runner in self._runners:
            runner.server.abort()

    def _run_side_by_side(self, on_record: OnRecord) -> None:
        with ThreadPoolExecutor(len(self._runners)) as pool:
            try:
                futures = [pool.submit(self._work, runner, on_record) for runner in self._runners]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                self._points.clear()
                self._abort_servers()
                raise

    def _work(self, runner: PointRunner, on_record: OnRecord) -> None:
        while point := self._next_point(runner):
            with self._mutex:  # the GPU is locked by now, so no other sweep is timed on it either
                unbuilt, self._unbuilt = self._unbuilt, []
                build_ahead(unbuilt, self._plan.import_folders, self._gpus)
            record = self._run_point(runner, point)
            with self._mutex:
                if record.status == "oom":
                    self._too_large.append(point)
                on_record(point, record)
        with self._mutex:
            self._busy_runners -= 1
            is_last = self._busy_runners == 0
        if not is_last:  # another sweep may have this GPU while the other runners finish
            runner.end_worker()
            runner.gpu_lock.release()

    def _run_point(self, runner: PointRunner, point: Point) -> Record:
        folder, config = self._folder / point.folder, point.config
        if (folder / RESULT_FILE).exists():  # as when Slurm has requeued a job
            return read_record(folder / RESULT_FILE)
        record = new_record(point, self._environment)
        process = record.method.setdefault("process", {})
        if runner.gpu:
            process["gpus_in_use"] = len(self._runners)
        if job := slurm_job():
            process["slurm_job"] = job
        for smaller in self._too_large if config["skip_after_oom"] else ():
            if is_larger(record.config, smaller.config):
                attempts.clear(folder)
                why = f"Skipped by skip_after_oom, since {smaller.label} ran out of memory."
                return write_failure(record, folder, "oom", why)
        limit_s = self._position.time_limit_s(config["timeout_s"]) if self._position else None
        return runner.run(record, folder, limit_s or config["timeout_s"])

    def _next_point(self, runner: PointRunner) -> Point | None:
        """It gets its GPU first, so that other runners can take the points while it waits."""
        if not self._points:
            return None
        if runner.gpu:
            gpus = [runner.gpu]
        else:
            gpus = [self._gpus[i] for i in gpus_of_point(self._points[0].config, len(self._gpus))]
        if runner.gpu_lock.acquire(gpus, runner.end_worker, give_up=lambda: not self._points):
            with suppress(IndexError):  # another runner has taken the last
                return self._points.popleft()
        return None


def build_ahead(points: Sequence[Point], folders: Sequence[str], gpus: Sequence[Gpu]) -> None:
    """Builds the points' CUDA files on all cores. A point repeats a failed build, and says why."""
    files = {workload_of(point.config["workload"]).cuda_file(folders) for point in points}
    builds = {(file, gpu.capability) for file in files if file for gpu in gpus if gpu.capability}
    if len(builds) > 1:
        print(f"Building {len(builds)} CUDA candidates", file=sys.stderr)
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            wait([pool.submit(file.build, capability) for file, capability in builds])
        finally:
            pool.shutdown(cancel_futures=True)


def _in_running_order(points: Sequence[Point]) -> list[Point]:
    """Puts points that can share a process next to each other."""
    groups: dict[str | int, list[Point]] = {}
    for position, point in enumerate(points):
        groups.setdefault(sharing_key(point.config, point.repeat) or position, []).append(point)
    return [point for group in groups.values() for point in group]


def may_use_gpus(plan: Plan) -> bool:
    return any(point.config["placement"]["device"] != "cpu" for point in plan.points)


def _preparation(plan: Plan) -> Prepare:
    """Names what many points import. The user's modules are left out: they may start CUDA."""
    modules = set[str]()
    for config in (point.config for point in plan.points):
        bases = (option.get(BASE_KEY, "") for option in components_of(config).values())
        classes = [driver_of(config) or "", *(BUILT_IN_CLASSES.get(base, "") for base in bases)]
        modules |= {path.rpartition(".")[0] for path in classes if path.startswith("gpuexp.")}
        modules.add(workload_of(config["workload"]).step_module)
        modules.update(workload_spec(config["workload"]).preload)
        modules.update(policy_spec(config["policy"]).preload)
    required = {name for name in modules if name.partition(".")[0] in ("gpuexp", "torch", "scipy")}
    # Listing the GPUs starts CUDA, which points on the CPU can do without.
    return Prepare(sorted(required), sorted(modules - required - {""}), may_use_gpus(plan))


def gpus_for(plan: Plan, server: ServerProcess) -> list[Gpu]:
    server.prepare(_preparation(plan))
    return server.gpus if may_use_gpus(plan) else []
