"""Which points may run in one process under share_process=true."""

import json

from gpuexp.policies.specs import policy_spec
from gpuexp.results.stored import Config, components_of
from gpuexp.support.components import TARGET_KEY
from gpuexp.workloads.lookup import subjects_of, workload_spec

# These leave no state behind, so points that share a process may differ in them.
_MAY_DIFFER = ("shape", "inputs", "seed", "workload")
# dtype and precision could leave state in a cache of cuDNN's or of the user's.
_MAY_DIFFER_WITHOUT_STATE = (*_MAY_DIFFER, "dtype", "precision")


def is_stateless(config: Config) -> bool:
    """Whether the point leaves nothing in its process that could affect the next one."""
    has_plugin = any(TARGET_KEY in option for option in components_of(config).values())
    return workload_spec(config["workload"]).is_stateless and not has_plugin


def sharing_key(config: Config, repeat: int) -> str | None:
    """Points with equal keys may share a process. None if the point needs its own."""
    if not config["share_process"]:
        return None
    workload, spec = config["workload"], workload_spec(config["workload"])
    if (
        spec.needs_own_process
        or spec.ranks
        or policy_spec(config["policy"]).needs_own_process
        or config["placement"].get("sms")  # a green context cannot be undone
    ):
        return None
    may_differ = _MAY_DIFFER_WITHOUT_STATE if is_stateless(config) else _MAY_DIFFER
    settings = {name: part for name, part in config.items() if name not in may_differ}
    code = [workload["name"], workload.get(TARGET_KEY), subjects_of(workload)]
    return json.dumps([settings, code, repeat], sort_keys=True)
