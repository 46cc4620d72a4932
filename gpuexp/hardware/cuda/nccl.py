"""NCCL's environment variables, and what its log and its errors say."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_CONNECTION = re.compile(r"NCCL INFO (?:Channel|CollNet) .* via (\S+)")
# NCCL's errors when NCCL_ALGO or NCCL_PROTO rules out everything that it could run.
_REFUSALS = ("no algorithm/protocol available", "Unrecognized", "ncclInvalidUsage")


def chosen_variables(workload: Mapping[str, Any]) -> dict[str, str]:
    """The environment variables that a workload's keys ask for."""
    p2p = workload.get("p2p")
    variables = {
        "NCCL_ALGO": workload.get("algorithm"),
        "NCCL_PROTO": workload.get("protocol"),
        "NCCL_P2P_DISABLE": None if p2p is None else not p2p,
        **workload.get("env", {}),
    }
    return {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in variables.items()
        if value is not None
    }


def transports(log: str) -> list[str]:
    """The transports that NCCL's log names, such as P2P/CUMEM, SHM/direct or NET/IB/GDRDMA."""
    found = set(map(_without_numbers, _CONNECTION.findall(log)))
    if "NCCL INFO NVLS comm " in log:
        found.add("NVLS")
    return sorted(found)


def _without_numbers(transport: str) -> str:
    """Drops numbers and repeats: NET/IB/0/GDRDMA is NET/IB/GDRDMA on any adapter."""
    parts = (part for part in transport.split("/") if not re.fullmatch(r"[\d()]*", part))
    return "/".join(dict.fromkeys(parts))


def refusal(error_text: str) -> str | None:
    """The error's last line if NCCL refused the chosen algorithm or protocol, or else None."""
    if not any(sign in error_text for sign in _REFUSALS):
        return None
    return error_text.strip().splitlines()[-1].strip()


def log_path(folder: Path, rank: int) -> Path:
    return folder / f"nccl.rank{rank}.log"
