"""Rules on a point's whole config: what its keys imply or forbid, and who may share its process."""

import json
from importlib.util import find_spec

from gpuexp.config.targets import TargetChecker
from gpuexp.errors import ConfigError
from gpuexp.planning.devices import require_spreadable
from gpuexp.policies.specs import policy_spec
from gpuexp.results.stored import Config, Option, as_parts, components_of
from gpuexp.support.components import BASE_KEY, BUILT_IN_CLASSES, RESERVED_KEYS, TARGET_KEY
from gpuexp.workloads.lookup import functions_of, subjects_of, workload_of, workload_spec

# These leave no state behind, so points that share a process may differ in them.
_MAY_DIFFER = ("shape", "inputs", "seed", "workload")
# dtype and precision could leave state in a cache of cuDNN's or of the user's.
_MAY_DIFFER_WITHOUT_STATE = (*_MAY_DIFFER, "dtype", "precision")


def finish_point(config: Config, targets: TargetChecker, typed: Option | None = None) -> None:
    """Fills in the keys that depend on others, and refuses contradictory settings.

    `typed` is the workload's option before it was split into cases. A stored config has none.
    """
    workload, policy = config["workload"], config["policy"]
    spec = policy_spec(policy)
    keys = workload_of(workload)
    changes = keys.complete(targets.folders, typed, spec.runs_back_to_back())
    # Both are replaced and not changed, since other points may share them.
    config["workload"] = workload | {k: v for k, v in changes.items() if k in workload}
    keeps_tf32 = keys.keeps_cudnn_tf32(targets.folders)
    config["precision"] = _with_tf32(config["dtype"]["name"], config["precision"], keeps_tf32)
    spec.check(config["timeout_s"])
    if config["placement"].get("devices") is not None:
        require_spreadable(config)
    _check_targets(config, targets)
    try:
        json.dumps(config, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"The config cannot be stored as JSON ({error}). Quote the value to pass it as text."
        ) from error


def require_installed(config: Config) -> None:
    workload = config["workload"]
    for package in (name.partition(".")[0] for name in workload_spec(workload).preload):
        if find_spec(package) is None:
            named = (f"workload.{key}={value}" for key, value in subjects_of(workload).items())
            who = next(named, f"workload={workload['name']}")
            raise ConfigError(f"{who} needs {package}. Install it with: pip install {package}")


def _with_tf32(dtype: str, precision: Option, keeps_cudnn_tf32: bool) -> Option:
    """The TF32 flags that are null follow the dtype."""
    precision, implied = dict(precision), dtype == "tf32"
    for flag in ("allow_tf32", "cudnn_allow_tf32"):
        if keeps_cudnn_tf32 and flag == "cudnn_allow_tf32":
            precision[flag] = precision.get(flag) is not False
        elif precision.get(flag) is None:
            precision[flag] = implied
        elif dtype in ("fp32", "tf32") and precision[flag] != implied:
            raise ConfigError(
                f"precision.{flag}={str(precision[flag]).lower()} contradicts dtype={dtype}, "
                f"which is float32 with TF32 {'on' if implied else 'off'}. "
                f"Drop the flag and use dtype={'fp32' if implied else 'tf32'}."
            )
    return precision


def _check_targets(config: Config, targets: TargetChecker) -> None:
    if config["monitor"].keys() & RESERVED_KEYS:
        raise ConfigError(
            f"monitor={config['monitor']['name']}: each monitor stands under a name of its "
            "own, as in 'mine: {_target_: my_module.MyMonitor}'."
        )
    for key, option in components_of(config).items():
        group, base = key.partition(".")[0], option.get(BASE_KEY)
        file = f"{group}/{as_parts(config)[group]['name']}.yaml"
        is_built_in = str(base) in BUILT_IN_CLASSES and str(base).startswith(f"{group}/")
        if not (base is None or is_built_in):
            bases = (name for name in BUILT_IN_CLASSES if name.startswith(f"{group}/"))
            raise ConfigError(f"{file}: {BASE_KEY} is {base}. Name one of {', '.join(bases)}.")
        if option.get(TARGET_KEY) is not None:
            targets.check(f"{key}.{TARGET_KEY}", str(option[TARGET_KEY]))
        elif base is None:
            raise ConfigError(f"{file} names no class for {key}. Add '_target_: module.MyClass'.")
    for key, name in functions_of(config["workload"]).items():
        targets.check(f"workload.{key}", name)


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
