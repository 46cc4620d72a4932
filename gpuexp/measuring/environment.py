"""Records what can change a result: the machine, its versions, and hashes of the user's code."""

import copy
import fcntl
import os
import platform
import re
import site
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

import msgspec

from gpuexp.errors import ConfigError
from gpuexp.hardware.host import system
from gpuexp.referee.loading.source import Source
from gpuexp.results.folder.sweep import RESULT_FILE, read_finished_record
from gpuexp.results.record import Record
from gpuexp.results.stored import Config, Environment, GitState, Method, components_of
from gpuexp.support.components import TARGET_KEY
from gpuexp.support.files import write_json
from gpuexp.support.processes import usable_cpu_count
from gpuexp.version import __version__
from gpuexp.workloads.lookup import functions_of

if TYPE_CHECKING:  # a worker has no use for plans
    from gpuexp.planning.plan import Point

# An allowlist, since the environment holds secrets too.
_VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUBLASLT_WORKSPACE_SIZE",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "CUDA_VISIBLE_DEVICES",
    "MKL_NUM_THREADS",
    "NCCL_ALGO",
    "NCCL_BUFFSIZE",
    "NCCL_IB_DISABLE",
    "NCCL_IB_HCA",
    "NCCL_MAX_CTAS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_MIN_CTAS",
    "NCCL_MIN_NCHANNELS",
    "NCCL_NET",
    "NCCL_NET_GDR_LEVEL",
    "NCCL_NVLS_ENABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_PROTO",
    "NCCL_SHM_DISABLE",
    "NCCL_SOCKET_IFNAME",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_NUM_THREADS",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_TUNABLEOP_ENABLED",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_BLAS_PREFER_CUBLASLT",
)
_PACKAGES = re.compile(
    r"torch|triton|numpy|hydra-core|omegaconf|mlflow(-skinny)?"
    r"|nvidia-(ml-py|(cublas|cudnn|nccl|cuda-cupti)(-cu\d+)?)"
)
_CODE_FILE = "code.json"


def host_environment() -> Environment:
    return {
        "started": now(),
        "host": {
            "name": platform.node(),
            "platform": platform.platform(),
            "cpu": system.cpu_name(),
            "cpu_count": usable_cpu_count(),
        },
        "versions": dict(_versions()),
        "git": _git_state(),
        "variables": relevant_variables(),
    }


def new_record(point: "Point", environment: Environment) -> Record:
    of_sweep = {"is_largest": point.is_largest, "also_swept": point.also_swept}
    return Record(
        point.label,
        copy.deepcopy(point.config),
        arm=point.arm,
        repeat=point.repeat,
        method=cast(Method, {name: fact for name, fact in of_sweep.items() if fact}),
        environment=environment | {"started": now()},
    )


def slurm_job() -> str | None:
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID")


def now() -> str:
    return datetime.now().astimezone().isoformat()


def relevant_variables(variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {name: variables[name] for name in _VARIABLES if name in variables}


@cache
def _versions() -> dict[str, str]:
    versions = {"gpuexp": __version__, "python": platform.python_version()}
    for package in metadata.distributions():
        name = str(package.name).lower().replace("_", "-")
        if _PACKAGES.fullmatch(name):
            versions.setdefault(name, package.version)
    return versions


def _git_state() -> GitState:
    """The state of the current folder, where the user's configs and code are."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    with suppress(OSError, subprocess.SubprocessError):
        status = subprocess.run(command, capture_output=True, check=True, timeout=10).stdout
        if commit := re.search(rb"^# branch.oid ([0-9a-f]+)$", status, re.MULTILINE):
            dirty = any(not line.startswith(b"#") for line in status.splitlines())
            return {"commit": commit[1].decode(), "dirty": dirty}
    return {}


class _ImportWatcher:
    """An import hook, since a file that is hashed afterwards may have been edited meanwhile."""

    def __init__(self) -> None:
        self.hashes: dict[str, str] = {}
        # Packages that a config names count as the user's, even if they are installed.
        self.named_packages: set[str] = set()
        installed = (*site.getsitepackages(), site.getusersitepackages())
        self._libraries = tuple(f"{path}/" for path in (sysconfig.get_path("stdlib"), *installed))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path:
            find = getattr(finder, "find_spec", None)
            if finder is not self and find and (spec := find(name, path, target)):
                return self._noted(spec)
        return None

    def _noted(self, spec: ModuleSpec) -> ModuleSpec:
        package = spec.name.partition(".")[0]
        if not (spec.has_location and spec.origin) or package == "gpuexp":
            return spec
        is_library = spec.origin.startswith(self._libraries) or "/site-packages/" in spec.origin
        if package in self.named_packages or not is_library:
            # OSError means that the module is in an archive.
            with suppress(OSError):
                self.hashes[spec.name] = Source.read(spec.name, Path(spec.origin)).digest
        return spec


_WATCHER = _ImportWatcher()


def watch_imports(config: Config) -> None:
    names = [option.get(TARGET_KEY) for option in components_of(config).values()]
    for name in filter(None, [*names, *functions_of(config["workload"]).values()]):
        _WATCHER.named_packages.add(str(name).replace(":", ".").partition(".")[0])
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)


def add_code_hashes(record: Record, sweep_folder: Path | None, of_files: Mapping[str, str]) -> None:
    """The sweep keeps the first hash of each module, so that any later point can compare."""
    hashes = {name: digest for name, digest in _WATCHER.hashes.items() if name in sys.modules}
    hashes |= of_files
    if not hashes or sweep_folder is None:
        return
    record.environment["code"] = dict(sorted(hashes.items()))
    path = sweep_folder / _CODE_FILE
    first = _first_hashes(path)
    if hashes.keys() - first.keys():
        # The filelock package would leave an audit hook, which slows a shared process's steps.
        with (sweep_folder / f".{_CODE_FILE}.lock").open("a") as lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            write_json(path, first := hashes | _first_hashes(path))
    if edited := {name: first[name] for name in sorted(hashes) if first[name] != hashes[name]}:
        record.method["code_before"] = edited


def _first_hashes(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError):
        write_json(path, hashes := _first_hashes_in_records(path.parent))
        return hashes


def _first_hashes_in_records(sweep_folder: Path) -> dict[str, str]:
    environments = []
    for path in sweep_folder.glob(f"*/{RESULT_FILE}"):
        with suppress(ConfigError):
            environments.append(read_finished_record(path).environment)
    latest_first = sorted(environments, key=lambda one: one["ended"], reverse=True)
    return {name: digest for one in latest_first for name, digest in one.get("code", {}).items()}
