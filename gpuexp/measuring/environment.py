"""Records the facts about a machine that can change a result."""

import copy
import os
import platform
import re
import subprocess
from contextlib import suppress
from datetime import datetime
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING, cast

from gpuexp.hardware.host import system
from gpuexp.results.record import Record
from gpuexp.results.stored import Environment, GitState, Method
from gpuexp.version import __version__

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


def host_environment() -> Environment:
    return {
        "started": now(),
        "host": {
            "name": platform.node(),
            "platform": platform.platform(),
            "cpu": system.cpu_name(),
            "cpu_count": system.usable_cpu_count(),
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


def relevant_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES if name in os.environ}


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
