"""Waits for the program to import torch, and hooks the recording into it.

Starting a profiler initializes the CUDA driver. At import, that would freeze CUDA_VISIBLE_DEVICES
too early and break fork. So recording begins when a process first uses a GPU or joins a process
group, which torchrun itself and data-loader workers never do.
"""

import atexit
import functools
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from . import SETTINGS_VARIABLE

_HELPER_COMMAND = re.compile(
    r"\btorchrun\b|torch\.distributed\.(run|launch)|from multiprocessing\.|compile_worker"
)


def install() -> None:
    if SETTINGS_VARIABLE in os.environ:
        sys.meta_path.insert(0, _TorchWatcher(os.environ[SETTINGS_VARIABLE]))


class _TorchWatcher:
    def __init__(self, settings_json: str) -> None:
        self._settings_json = settings_json
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        # Libraries also look for torch without importing it, so wait until it is executed.
        if spec and spec.loader:
            _wrap(spec.loader, "exec_module", after=self._imported)
        return spec

    def _imported(self, module: Any) -> None:
        if module.__name__ == "torch" and self in sys.meta_path:
            sys.meta_path.remove(self)
            try:
                _attach(module, self._settings_json)
            except Exception as error:  # a failed capture must not stop the program
                print(f"gpuexp: cannot capture with this torch: {error!r}", file=sys.stderr)


def _attach(torch: Any, settings_json: str) -> None:
    from .window import Window

    window = Window(torch, **json.loads(settings_json))
    atexit.register(window.close_at_exit)
    _wrap(os, "_exit", before=window.close_at_exit)  # how a forked rank ends
    os.register_at_fork(after_in_child=window.forget_parent)
    profiler = torch.autograd.profiler
    for name in ("_prepare_profiler", "_enable_profiler"):
        _wrap(profiler, name, before=window.yield_to_program)
    _wrap(profiler, "_disable_profiler", after=window.program_profiler_ended)
    if torch.distributed.is_available():
        # Both init_process_group and destroy_process_group end in this call.
        c10d, note_groups = torch.distributed.distributed_c10d, window.note_groups
        _wrap(c10d, "_update_default_pg", before=note_groups, after=window.joined_group)
    torch.cuda._lazy_call(window.begin)
    # Without a GPU, begin at once. device_count asks NVML, and does not initialize CUDA.
    if not _HELPER_COMMAND.search(" ".join(sys.orig_argv[:4])) and not torch.cuda.device_count():
        window.begin()


def _wrap(
    owner: object,
    name: str,
    before: Callable[[], None] | None = None,
    after: Callable[..., None] | None = None,
) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: object, **kwargs: object) -> object:
        if before:
            before()
        result = original(*args, **kwargs)
        if after:
            after(*args, **kwargs)
        return result

    setattr(owner, name, wrapped)
