"""Finds what is left of a sweep, and whether it may be run here."""

from collections.abc import Sequence

from gpuexp.config.devices import gpus_of_point, listed_gpus
from gpuexp.config.plan import Plan
from gpuexp.errors import ConfigError
from gpuexp.hardware import host
from gpuexp.results.folder import SweepFolder
from gpuexp.results.jobs import Job
from gpuexp.results.record import FAILURE_STATUSES
from gpuexp.runner.lanes import gpus_for, modules_to_preload
from gpuexp.runner.server_process import ServerProcess


def folders_left(sweep: SweepFolder, jobs: Sequence[Job], with_failed: bool) -> set[str]:
    """Of the points that have no record, or a failed one, and that no job is going to run."""
    kept = {
        point.folder.name
        for point in sweep.finished()
        if not (with_failed and point.record.status in FAILURE_STATUSES)
    }
    queued = {folder for job in jobs if job.is_live for folder in job.folders}
    return {point["folder"] for point in sweep.plan["points"]} - kept - queued


def require_same_devices(sweep: SweepFolder, plan: Plan, server: ServerProcess) -> None:
    """On a login node or another card, the rest would not compare with what is there."""
    used: dict[str, set[str]] = {}
    for record in (point.record for point in sweep.finished()):
        if record.status == "ok":
            names = used.setdefault(record.config["placement"]["device"], set())
            names.add(record.environment["device"]["name"])
    server.preload(modules_to_preload(plan))
    gpus = gpus_for(plan.points, server)
    for config in (point.config for point in plan.points):
        listed, numbers = config["placement"].get("devices"), gpus_of_point(config, len(gpus))
        if listed is not None:
            numbers = [number for number in listed_gpus(listed, len(gpus)) if number < len(gpus)]
        here = gpus[numbers[0]].name if numbers else host.cpu_name()
        if here not in (before := used.get(config["placement"]["device"], {here})):
            raise ConfigError(
                f"The sweep ran on {' and '.join(sorted(before))}, and here the rest would run on "
                f"{here}. Resume it on such a device, or start anew with `gpuexp rerun`."
            )
