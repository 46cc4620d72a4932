"""Waits for the program to import torch, and hooks a recording or a step finder into it.

Starting a profiler initializes the CUDA driver. At import, that would freeze CUDA_VISIBLE_DEVICES
too early and break fork. So recording begins when a process first uses a GPU or joins a process
group, which torchrun itself and data-loader workers never do.
"""

import atexit
import functools
import glob
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from . import CUPTI_SUFFIX, INJECTION_VARIABLE, SETTINGS_VARIABLE, STEPS_VARIABLE

_HELPER_COMMAND = re.compile(
    r"\btorchrun\b|torch\.distributed\.(run|launch)|from multiprocessing\.|compile_worker"
)


def install() -> None:
    if STEPS_VARIABLE in os.environ:
        after_import("torch", functools.partial(_find_steps, os.environ[STEPS_VARIABLE]))
    elif settings := os.environ.get(SETTINGS_VARIABLE):
        after_import("torch", lambda: _attach(sys.modules["torch"], settings))


def after_import(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, action))


class _ImportWatcher:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        # Libraries also look for torch without importing it, so wait until it is executed.
        if spec and spec.loader:
            wrap(spec.loader, "exec_module", after=self._imported)
        return spec

    def _imported(self, module: Any) -> None:
        if module.__name__ == self._name and self in sys.meta_path:
            sys.meta_path.remove(self)
            try:
                self._action()
            except Exception as error:  # a failed capture must not stop the program
                print(f"gpuexp: cannot hook into this torch: {error!r}", file=sys.stderr)


def _find_steps(settings_json: str) -> None:
    from .steps import StepFinder

    StepFinder(**json.loads(settings_json)).install()


def _attach(torch: Any, settings_json: str) -> None:
    from .window import Window

    settings = json.loads(settings_json)
    # CUPTI serves one profiler in a process. torch's is the better one, since it sees operators.
    has_other = glob.glob(f"*_{os.getpid()}{CUPTI_SUFFIX}", root_dir=settings["folder"])
    if library := os.environ.get(INJECTION_VARIABLE):
        if has_other or "jax" in sys.modules:  # a JAX program imports torch for its loaders
            return
        del os.environ[INJECTION_VARIABLE]
        after_import("jax", lambda: os.environ.update({INJECTION_VARIABLE: library}))
    window = Window(torch, **settings)
    atexit.register(window.close_at_exit)
    wrap(os, "_exit", before=window.close_at_exit)  # how a forked rank ends
    os.register_at_fork(after_in_child=window.forget_parent)
    profiler = torch.autograd.profiler
    for name in ("_prepare_profiler", "_enable_profiler"):
        wrap(profiler, name, before=window.yield_to_program)
    wrap(profiler, "_disable_profiler", after=window.program_profiler_ended)
    if torch.distributed.is_available():
        # Both init_process_group and destroy_process_group end in this call.
        c10d, note_groups = torch.distributed.distributed_c10d, window.note_groups
        wrap(c10d, "_update_default_pg", before=note_groups, after=window.joined_group)
    torch.cuda._lazy_call(window.begin)
    # Without a GPU, begin at once. device_count asks NVML, and does not initialize CUDA.
    if not _HELPER_COMMAND.search(" ".join(sys.orig_argv[:4])) and not torch.cuda.device_count():
        window.begin()


def wrap(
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
