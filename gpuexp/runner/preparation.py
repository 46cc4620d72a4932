"""What a fork server has to do before the first of a plan's points."""

from collections.abc import Sequence

from gpuexp.config.plan import Plan, Point
from gpuexp.hardware.gpu import Gpu
from gpuexp.runner.server_process import ServerProcess


def gpus_for(points: Sequence[Point], server: ServerProcess) -> list[Gpu]:
    """Asking starts CUDA, which points on the CPU can do without."""
    on_cpu = all(point.config["placement"]["device"] == "cpu" for point in points)
    return [] if on_cpu else server.gpus


def modules_to_preload(plan: Plan) -> list[str]:
    """What many points import is imported once. The user's modules are not: they may use CUDA."""
    targets, counts_operations = set(), False
    for config in (point.config for point in plan.points):
        options = (*config.values(), *config["monitor"].values())
        targets |= {option.get("_target_", "") for option in options if isinstance(option, dict)}
        counts_operations |= "factory" in config["workload"]
    modules = {target.rpartition(".")[0] for target in targets if target.startswith("gpuexp.")}
    return sorted(modules) + ["torch.utils.flop_counter"] * counts_operations
