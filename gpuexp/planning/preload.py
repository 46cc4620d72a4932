"""The modules that a fork server imports before the first of a plan's points."""

from gpuexp.planning.plan import Plan
from gpuexp.policies.specs import policy_spec
from gpuexp.workloads.specs.lookup import driver_of, workload_spec


def modules_to_preload(plan: Plan) -> list[str]:
    """What many points import is imported once. The user's modules are not: they may use CUDA."""
    targets, further = set[str](), set[str]()
    for config in (point.config for point in plan.points):
        options = (*config.values(), *config["monitor"].values())
        targets |= {option.get("_target_", "") for option in options if isinstance(option, dict)}
        targets.add(driver_of(config) or "")
        spec = workload_spec(config["workload"])
        further.update(spec.preload, spec.preload_for(config["workload"]))
        further.update(policy_spec(config["policy"]).preload)
    modules = {target.rpartition(".")[0] for target in targets if target.startswith("gpuexp.")}
    return sorted(modules) + sorted(further)


def libraries_to_preload(plan: Plan) -> list[str]:
    options = (point.config["workload"] for point in plan.points)
    return sorted({name for option in options for name in workload_spec(option).libraries(option)})
