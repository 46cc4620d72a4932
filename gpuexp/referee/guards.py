"""Stops a candidate from tampering with the clock, the checks or the reference's conditions."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from time import clock_gettime
from typing import Any

import torch

from gpuexp.errors import WrongResultError
from gpuexp.hardware.cuda.global_state import read_flags, set_flags
from gpuexp.hardware.cuda.private_torch import CORE_NAMESPACES, active_mode_count

_TORCH_FOLDER = str(Path(torch.__file__).parent)
_OWN_PACKAGES = ("gpuexp.referee", "gpuexp.policies", "gpuexp.measuring", "gpuexp.results")
_Setting = tuple[Callable[[], Any], Callable[[Any], object]]


class TorchSettings:
    """torch's global settings, which are restored after every call."""

    def __init__(self, device: torch.device) -> None:
        self._settings: dict[str, _Setting] = {
            "the precision flags": (read_flags, set_flags),
            "the number of threads": (torch.get_num_threads, torch.set_num_threads),
            "the default dtype": (torch.get_default_dtype, torch.set_default_dtype),
            "deterministic algorithms": (
                torch.are_deterministic_algorithms_enabled,
                torch.use_deterministic_algorithms,
            ),
            "autocast": (
                lambda: torch.is_autocast_enabled(device.type),
                lambda is_on: torch.set_autocast_enabled(device.type, is_on),
            ),
            "cuDNN": _attribute(torch.backends.cudnn, "enabled"),
            "oneDNN": _attribute(torch.backends.mkldnn, "enabled"),
        }
        if device.type == "cuda":
            self._settings["the current device"] = torch.cuda.current_device, torch.cuda.set_device
            self._settings["the current stream"] = torch.cuda.current_stream, torch.cuda.set_stream
        self._values = {name: read() for name, (read, _) in self._settings.items()}

    def restore(self) -> list[str]:
        """Restores the settings, and returns the names of those that had changed."""
        changed = [k for k, (read, _) in self._settings.items() if read() != self._values[k]]
        for name in changed:
            self._settings[name][1](self._values[name])
        return changed


def _attribute(owner: Any, name: str) -> _Setting:
    return lambda: getattr(owner, name), lambda value: setattr(owner, name, value)


class FunctionGuard:
    """Remembers the functions that time and check a call, to detect a candidate replacing one."""

    def __init__(self, reference_classes: Iterable[type]) -> None:
        own = (module for name, module in sys.modules.items() if name.startswith(_OWN_PACKAGES))
        modules = (time, torch, torch.cuda, torch.linalg, torch.autograd, torch.nn.functional)
        classes = (torch.Tensor, torch.cuda.Event, torch.cuda.Stream, *reference_classes)
        self._before = [
            (owner, {name: value for name, value in vars(owner).items() if callable(value)})
            for owner in (*modules, *CORE_NAMESPACES, *classes, *own)
        ]
        self._tensor_names, self._modes = set(vars(torch.Tensor)), active_mode_count()

    def require_unchanged(self, label: str) -> None:
        replaced = []
        for owner, functions in self._before:
            now = vars(owner)
            for name, function in functions.items():
                if now.get(name) is not function and not _is_torchs_own(now.get(name), function):
                    setattr(owner, name, function)
                    replaced.append(f"{owner.__name__}.{name}")
        # Most of Tensor's methods are inherited, so overriding one adds a name to the class.
        for name in vars(torch.Tensor).keys() - self._tensor_names:
            if hasattr(torch.Tensor.__base__, name):
                delattr(torch.Tensor, name)
                replaced.append(f"Tensor.{name}")
        if replaced:
            raise WrongResultError(
                f"{label} replaced {', '.join(replaced)}. The clock, the check and the reference "
                "rely on that, so a candidate must not change it.",
                kind="tampering",
            )
        if active_mode_count() != self._modes:
            raise WrongResultError(
                f"{label} left a torch function or dispatch mode active, which would change what "
                "the reference does. Exit the mode before the call returns.",
                kind="tampering",
            )


class ThreadClock:
    """The CPU time of other Python threads.

    Threads that exist already count too: under gpuexp.versus, they may be the candidate's.
    """

    def __init__(self, ignored: set[threading.Thread]) -> None:
        self._ignored = {threading.current_thread(), *ignored}

    def busy_s(self) -> float:
        """The total so far, over the threads that are still alive."""
        total_s = 0.0
        for thread in set(threading.enumerate()) - self._ignored:
            # Linux's clock id for a thread. pthread_getcpuclockid may crash on one that just ended.
            with suppress(OSError):
                total_s += clock_gettime(~(thread.native_id or 0) << 3 | 6)
        return total_s


def _is_torchs_own(new: Any, old: Any) -> bool:
    """torch.compile wraps some of torch's functions when it is first imported."""
    path = getattr(getattr(new, "__code__", None), "co_filename", "")
    return path.startswith(_TORCH_FOLDER) and getattr(new, "__wrapped__", None) is old
