"""Which points may run in one process under share_process=true."""

import json

from gpuexp.policies.specs import policy_spec
from gpuexp.results.stored import Config
from gpuexp.workloads.specs.lookup import workload_spec

# Nothing that these set outlives a point.
_MAY_DIFFER = ("shape", "inputs", "seed", "workload")


def sharing_key(config: Config, repeat: int) -> str | None:
    """Equal for points that may share, and None for one that needs a process of its own."""
    if not config.get("share_process"):
        return None
    workload, spec = config["workload"], workload_spec(config["workload"])
    if (
        spec.needs_own_process(workload)
        or spec.ranks(workload)
        or policy_spec(config["policy"]).needs_own_process
        or config["placement"].get("sms")  # a green context cannot be undone
    ):
        return None
    settings = {name: part for name, part in config.items() if name not in _MAY_DIFFER}
    code = [workload.get(key) for key in ("name", "_target_", *spec.code_keys, *spec.file_keys)]
    return json.dumps([settings, code, repeat], sort_keys=True)
