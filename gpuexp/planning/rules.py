"""Rules that span several keys of one point."""

import json
from collections.abc import Iterable

from gpuexp.config.targets import TargetChecker
from gpuexp.errors import ConfigError
from gpuexp.hardware.host.locality import binds_host, require_existing
from gpuexp.hardware.host.topology import Topology
from gpuexp.planning.devices import require_spreadable
from gpuexp.policies.specs import policy_spec, runs_back_to_back
from gpuexp.results.stored import Config, Option, as_parts, disturbance_of
from gpuexp.workloads.specs.lookup import workload_spec

_COMPONENT_GROUPS = ("workload", "inputs", "policy", "timer")


def finish_point(config: Config, targets: TargetChecker, typed: Option | None = None) -> None:
    """Fills in the keys that follow from others, and refuses contradictions.

    `typed` is the workload's option before it was split into cases. A stored config has none.
    """
    workload, policy = config["workload"], config["policy"]
    # Both are replaced and not changed, since other points may share them.
    config["workload"] = workload_spec(workload).complete(workload, runs_back_to_back(policy))
    config["precision"] = _with_tf32(config["dtype"]["name"], config["precision"])
    policy_spec(policy).check(policy, config["timeout_s"])
    if config["placement"].get("devices") is not None:
        require_spreadable(config)
    workload_spec(workload).check_files(config["workload"], targets.folders, typed)
    _check_targets(config, targets)
    try:
        json.dumps(config, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"The config cannot be stored as JSON ({error}). Quote the value to pass it as text."
        ) from error


def require_installed(config: Config) -> None:
    workload_spec(config["workload"]).check_installed(config["workload"])


def require_placeable_here(configs: Iterable[Config]) -> None:
    topology = Topology()
    for config in configs:
        if binds_host(config["placement"]):
            require_existing(config["placement"], topology)


def _with_tf32(dtype: str, precision: Option) -> Option:
    """The TF32 flags that are null follow the dtype."""
    precision, implied = dict(precision), dtype == "tf32"
    for flag in ("allow_tf32", "cudnn_allow_tf32"):
        if precision.get(flag) is None:
            precision[flag] = implied
        elif dtype in ("fp32", "tf32") and precision[flag] != implied:
            raise ConfigError(
                f"precision.{flag}={str(precision[flag]).lower()} contradicts dtype={dtype}, "
                f"which is float32 with TF32 {'on' if implied else 'off'}. "
                f"Drop the flag and use dtype={'fp32' if implied else 'tf32'}."
            )
    return precision


def _check_targets(config: Config, targets: TargetChecker) -> None:
    options = {group: as_parts(config)[group] for group in _COMPONENT_GROUPS}
    if disturbance := disturbance_of(config):
        options["disturbance"] = disturbance
    for group, option in options.items():
        if not isinstance(option.get("_target_"), str):
            raise ConfigError(
                f"{group}/{option['name']}.yaml names no class. Add '_target_: my_module.MyClass'."
            )
        targets.check(f"{group}._target_", option["_target_"])
    for name, monitor in config["monitor"].items():
        if name == "_target_" or (isinstance(monitor, dict) and "_target_" not in monitor):
            raise ConfigError(
                f"monitor={config['monitor']['name']}: each monitor stands under a name of its "
                "own, as in 'mine: {_target_: my_module.MyMonitor}'."
            )
        if isinstance(monitor, dict):
            targets.check(f"monitor.{name}._target_", str(monitor["_target_"]))
    for key, name in workload_spec(config["workload"]).functions_named(config["workload"]).items():
        targets.check(f"workload.{key}", name)
