"""What a fork server has to do before the first of a plan's points."""

from gpuexp.hardware.gpu import Gpu
from gpuexp.planning.plan import Plan
from gpuexp.policies.specs import policy_spec
from gpuexp.results.stored import components_of
from gpuexp.runner.workers.server_process import ServerProcess
from gpuexp.support.components import BASE_KEY, BUILT_IN_CLASSES
from gpuexp.workloads.lookup import driver_of, workload_of, workload_spec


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


def prepare_server(server: ServerProcess, plan: Plan, lists_gpus: bool = True) -> None:
    """Listing the GPUs starts CUDA, which points on the CPU can do without."""
    modules = _modules_to_preload(plan)
    required = [name for name in modules if name.partition(".")[0] in ("gpuexp", "torch", "scipy")]
    optional = [name for name in modules if name not in required]
    server.prepare(required, lists_gpus and may_use_gpus(plan), optional)


def gpus_for(plan: Plan, server: ServerProcess) -> list[Gpu]:
    prepare_server(server, plan)
    return server.gpus if may_use_gpus(plan) else []
