"""Finds what is left of a sweep, and whether it may be run here."""

from collections import defaultdict
from collections.abc import Sequence

from gpuexp.config.launcher import asks_for_gpus
from gpuexp.errors import ConfigError
from gpuexp.hardware.gpu import Gpu
from gpuexp.hardware.host import system
from gpuexp.planning.devices import MIN_RANKS, gpus_of_point, gpus_to_spread_over
from gpuexp.planning.plan import Plan
from gpuexp.results.folder.jobs import Job, last_launcher
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.record import FAILURE_STATUSES
from gpuexp.results.stored import Config
from gpuexp.runner.local import gpus_for
from gpuexp.runner.workers.server_process import ServerProcess
from gpuexp.support.torchrun import torchrun_position
from gpuexp.workloads.lookup import ranks_of


def folders_left(sweep: SweepFolder, jobs: Sequence[Job], with_failed: bool) -> set[str]:
    """The folders of points that lack a record, or have a failed one, and await no job."""
    kept = {
        point.folder.name
        for point in sweep.finished()
        if not (with_failed and point.record.status in FAILURE_STATUSES)
    }
    queued = {folder for job in jobs if job.is_live for folder in job.folders}
    return {point["folder"] for point in sweep.plan["points"]} - kept - queued


def require_same_devices(sweep: SweepFolder, plan: Plan, server: ServerProcess) -> None:
    """Refuses a login node, another card or fewer ranks: the rest would not be comparable."""
    gpus, measured = gpus_for(plan, server), defaultdict[str, set[str]](set)
    planned = {point["folder"]: point["config"] for point in sweep.plan["points"]}
    for point in sweep.finished():
        if (record := point.record).status == "ok":
            ranks, seen = ranks_of(record.config), record.method.get("collective", {}).get("ranks")
            count = ranks.count or len(seen or ()) if ranks else None
            setup = _setup(record.environment["device"]["name"], count)
            measured[_request(planned[point.folder.name])].add(setup)
    had_gpus = asks_for_gpus(last_launcher(sweep))
    for config in (point.config for point in plan.points):
        here, before = _setup_here(config, gpus), measured.get(_request(config))
        if before and here not in before:
            raise ConfigError(
                f"The sweep ran on {' and '.join(sorted(before))}, and here the rest would run on "
                f"{here}. Resume it as it was started, or start anew with `gpuexp rerun`."
            )
        device = config["placement"]["device"]
        if not (gpus or before) and device != "cpu" and (had_gpus or device != "auto"):
            raise ConfigError("The rest of this sweep needs a GPU, and torch sees none here.")


def _request(config: Config) -> str:
    """Equal for points that ask for the same devices, and so must get the same."""
    ranks = ranks_of(config)
    return repr([config["placement"]["device"], ranks is not None, ranks and ranks.count])


def _setup(device_name: str, ranks: int | None) -> str:
    return f"{ranks} ranks of {device_name}" if ranks else device_name


def _setup_here(config: Config, gpus: Sequence[Gpu]) -> str:
    used = [gpus[number] for number in gpus_of_point(config, len(gpus))]
    if (listed := config["placement"].get("devices")) is not None:
        used = gpus_to_spread_over(listed, gpus)
    count, position = None, torchrun_position()
    if ranks := ranks_of(config):
        count = position.size if position else ranks.count or max(len(used), MIN_RANKS)
    return _setup(used[0].name if used else system.cpu_name(), count)
