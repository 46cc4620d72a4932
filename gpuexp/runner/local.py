"""Runs a plan's points on this machine: one at a time, or one on each of several GPUs."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from gpuexp.hardware.gpu import Gpu
from gpuexp.measuring.environment import host_environment, new_record, now, slurm_job
from gpuexp.measuring.gpu_lock import GpuLock
from gpuexp.planning.devices import gpus_of_point, gpus_to_spread_over, position_in_sweep
from gpuexp.planning.plan import Plan, Point
from gpuexp.planning.rules import sharing_key
from gpuexp.policies.specs import policy_spec
from gpuexp.results.folder import attempts
from gpuexp.results.folder.sweep import RESULT_FILE
from gpuexp.results.record import Record
from gpuexp.results.sizes import is_larger
from gpuexp.results.stored import components_of
from gpuexp.runner.building import build_ahead
from gpuexp.runner.workers.point_runner import PointRunner
from gpuexp.runner.workers.server_process import ServerDiedError, ServerProcess
from gpuexp.support.components import BASE_KEY, BUILT_IN_CLASSES
from gpuexp.support.files import write_json
from gpuexp.workloads.lookup import driver_of, workload_of, workload_spec

OnRecord = Callable[[Point, Record], None]


@dataclass(frozen=True)
class _Slot:
    """Runs one point at a time. A sweep has one slot, or one for each of placement.devices."""

    runner: PointRunner
    gpu_lock: GpuLock
    # None where each point names its own device.
    gpu: Gpu | None


class LocalRun(AbstractContextManager["LocalRun"]):
    """Keeps its GPU locks until exit, so that writing the report disturbs no other sweep."""

    def __init__(self, plan: Plan, folder: Path, server: ServerProcess | None = None) -> None:
        self._plan, self._folder, self._first_server = plan, folder, server or ServerProcess()
        self._points = deque[Point]()
        self._position = position_in_sweep(point.config for point in plan.points)
        self._servers, self._gpu_locks = ExitStack(), ExitStack()
        self._mutex = threading.Lock()
        self._slots: list[_Slot] = []
        self._too_large: list[Point] = []

    def __exit__(self, *_: object) -> None:
        with self._gpu_locks:  # released last, when no worker is left on a GPU
            self._servers.close()

    @property
    def is_spread(self) -> bool:
        """Whether points run side by side, on several GPUs."""
        return len(self._slots) > 1

    def start(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Returns once every fork server is ready. `meanwhile` runs while the first imports."""
        server = self._servers.enter_context(self._first_server)
        _prepare_server(server, self._plan)
        meanwhile()
        self._environment = host_environment()
        self._gpus = gpus_for(self._plan, server)
        listed = self._plan.settings["devices"]
        assigned = [None] if listed is None else gpus_to_spread_over(listed, self._gpus)
        for gpu in assigned[: len(self._plan.points)]:
            if self._slots:
                server = self._servers.enter_context(ServerProcess())
                _prepare_server(server, self._plan, lists_gpus=False)
            runner = PointRunner(self._plan.import_folders, server)
            gpu_lock = GpuLock(f"the sweep {self._folder}", with_ranks=self._position is not None)
            self._slots.append(_Slot(runner, self._gpu_locks.enter_context(gpu_lock), gpu))
        for slot in self._slots:  # so that no import runs beside a measurement
            with suppress(ServerDiedError):  # its first point reports the cause
                slot.runner.server.wait_until_ready()

    def run(self, on_record: OnRecord, rounds: Iterable[Sequence[Point]] | None = None) -> None:
        """Returns after the last record. Its worker may still be exiting until `__exit__`.

        A caller that chooses points from the records so far gives `rounds`, in place of the plan's.
        """
        try:
            for points in [self._plan.points] if rounds is None else rounds:
                self._points, self._busy_slots = deque(_in_running_order(points)), len(self._slots)
                self._unbuilt = points
                if self.is_spread:
                    self._run_side_by_side(on_record)
                else:
                    self._work(self._slots[0], on_record)
        except BaseException:
            self._servers.close()  # a point that was cut off must write nothing more
            raise
        self._abort_servers()

    def _abort_servers(self) -> None:
        for slot in self._slots:
            slot.runner.server.abort()

    def _run_side_by_side(self, on_record: OnRecord) -> None:
        with ThreadPoolExecutor(len(self._slots)) as pool:
            try:
                futures = [pool.submit(self._work, slot, on_record) for slot in self._slots]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                self._points.clear()
                self._abort_servers()
                raise

    def _work(self, slot: _Slot, on_record: OnRecord) -> None:
        while point := self._next_point(slot):
            with self._mutex:  # the GPU is locked by now, so no other sweep is timed on it either
                unbuilt, self._unbuilt = self._unbuilt, []
                build_ahead(unbuilt, self._plan.import_folders, self._gpus)
            record = self._run_point(slot, point)
            with self._mutex:
                on_record(point, record)
        with self._mutex:
            self._busy_slots -= 1
            is_last = self._busy_slots == 0
        if not is_last:  # another sweep may have this GPU while the other slots finish
            slot.runner.end_worker()
            slot.gpu_lock.release()

    def _run_point(self, slot: _Slot, point: Point) -> Record:
        slot.runner.make_way_for(point.config, point.repeat)
        record = new_record(point, self._environment)
        process = record.method.setdefault("process", {})
        if slot.gpu:
            process["gpus_in_use"] = len(self._slots)
        if job := slurm_job():
            process["slurm_job"] = job
        limit_s = self._position.time_limit_s(point.config["timeout_s"]) if self._position else None
        device = slot.gpu.device if slot.gpu else None
        folder = self._folder / point.folder
        if self._skip_if_too_large(record, folder):
            return record
        record = slot.runner.run(record, folder, limit_s, device)
        if record.status == "oom":
            self._too_large.append(point)
        return record

    def _skip_if_too_large(self, record: Record, folder: Path) -> bool:
        """skip_after_oom: writes the record of a point larger than one that ran out of memory."""
        if not record.config["skip_after_oom"] or (folder / RESULT_FILE).exists():
            return False
        if smaller := next(
            (p for p in self._too_large if is_larger(record.config, p.config)), None
        ):
            record.status, record.environment["ended"] = "oom", now()
            record.error = f"Skipped by skip_after_oom, since {smaller.label} ran out of memory."
            attempts.clear(folder)
            write_json(folder / RESULT_FILE, record.as_stored())
        return smaller is not None

    def _next_point(self, slot: _Slot) -> Point | None:
        """The slot gets its GPU first, so that other slots can take the points while it waits."""
        if not self._points:
            return None
        if slot.gpu:
            gpus = [slot.gpu]
        else:
            gpus = [self._gpus[i] for i in gpus_of_point(self._points[0].config, len(self._gpus))]
        if not slot.gpu_lock.acquire(
            gpus, slot.runner.end_worker, give_up=lambda: not self._points
        ):
            return None
        try:
            return self._points.popleft()
        except IndexError:
            return None


def _in_running_order(points: Sequence[Point]) -> list[Point]:
    """Puts points that can share a process next to each other."""
    groups: dict[str | int, list[Point]] = {}
    for position, point in enumerate(points):
        groups.setdefault(sharing_key(point.config, point.repeat) or position, []).append(point)
    return [point for group in groups.values() for point in group]


def may_use_gpus(plan: Plan) -> bool:
    return any(point.config["placement"]["device"] != "cpu" for point in plan.points)


def _modules_to_preload(plan: Plan) -> list[str]:
    """Modules that many points import. The user's are left out, since they may start CUDA."""
    modules = set[str]()
    for config in (point.config for point in plan.points):
        bases = (option.get(BASE_KEY, "") for option in components_of(config).values())
        classes = [driver_of(config) or "", *(BUILT_IN_CLASSES.get(base, "") for base in bases)]
        modules |= {path.rpartition(".")[0] for path in classes if path.startswith("gpuexp.")}
        modules.add(workload_of(config["workload"]).step_module)
        modules.update(workload_spec(config["workload"]).preload)
        modules.update(policy_spec(config["policy"]).preload)
    return sorted(modules - {""})


def _prepare_server(server: ServerProcess, plan: Plan, lists_gpus: bool = True) -> None:
    """Listing the GPUs starts CUDA, which points on the CPU can do without."""
    modules = _modules_to_preload(plan)
    required = [name for name in modules if name.partition(".")[0] in ("gpuexp", "torch", "scipy")]
    optional = [name for name in modules if name not in required]
    server.prepare(required, lists_gpus and may_use_gpus(plan), optional)


def gpus_for(plan: Plan, server: ServerProcess) -> list[Gpu]:
    _prepare_server(server, plan)
    return server.gpus if may_use_gpus(plan) else []
