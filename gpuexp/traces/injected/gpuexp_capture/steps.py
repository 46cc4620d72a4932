"""Finds the steps of a PyTorch program, and the tokens or items in each."""

import atexit
import functools
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, ref

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import Module
from torch.optim import Optimizer
from torch.utils.data import DataLoader
from torch.utils.data.dataloader import _BaseDataLoaderIter

from . import FORWARD, INSPECT_FILE, OPTIMIZER
from .hooks import after_import, wrap
from .inspection import Steps, inspect
from .step_log import Model, Step, StepLog

# An optimizer is retired if another steps this often without it.
_MAX_STEPS_ALONE = 32


class StepFinder:
    """A step ends when all optimizers have stepped. Before any has, it ends at the model's call."""

    def __init__(self, folder: str, kind: str) -> None:
        self._folder, self._kind = Path(folder), kind
        self._reset()

    def _reset(self) -> None:
        self._log, self._step = StepLog(self._folder), Step()
        self._inspection: Steps | None = None
        self._is_in_module = self._is_in_optimizer = self._has_failed = self._may_train = False
        self._thread = threading.get_ident()
        self._models = WeakKeyDictionary[Module, Model]()
        self._largest = Model(0, 0, False, 1)
        self._steps_by_optimizer: dict[ref[Optimizer], int] = {}

    def install(self) -> None:
        """Patches classes, since a hook on an object would be saved with it in a checkpoint."""
        for owner, name, watched in (
            (Module, "__call__", self._watched_call),
            (_BaseDataLoaderIter, "__next__", self._watched_load),
            (DataLoader, "__iter__", self._watched_load),  # it starts the workers
        ):
            setattr(owner, name, watched(getattr(owner, name)))
        _outside_compiler(StepFinder._guarded)
        with_label = Optimizer.profile_hook_step  # torch passes each class's `step` through this
        of_class = staticmethod(lambda step: self._watched_step(with_label(step)))
        Optimizer.profile_hook_step = of_class  # type: ignore[method-assign,assignment]
        wrap(Optimizer, "__init__", before=lambda: setattr(self, "_may_train", True))
        wrap(torch, "save", before=lambda: self._step.count_pause())
        atexit.register(lambda: self._log.close())
        wrap(os, "_exit", before=lambda: self._log.close())  # how a forked rank ends
        os.register_at_fork(after_in_child=self._reset)

    def _watched_call(self, call: Callable[..., Any]) -> Any:
        def watched(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling():
                return call(module, *args, **kwargs)
            if self._is_in_module:  # the body of `call`, inlined to save a frame for each layer
                return (module._compiled_call_impl or module._call_impl)(*args, **kwargs)
            self._guarded(self._enter_model, module, args, kwargs)
            self._is_in_module = True
            try:
                return call(module, *args, **kwargs)
            finally:
                self._is_in_module = False

        return _outside_compiler(functools.wraps(call)(watched))

    def _watched_step(self, step: Callable[..., Any]) -> Any:
        def watched(optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or self._is_in_optimizer:
                return step(optimizer, *args, **kwargs)
            self._is_in_optimizer = True
            try:
                result = step(optimizer, *args, **kwargs)
            finally:
                self._is_in_optimizer = False
            self._guarded(self._leave_optimizer, optimizer)
            return result

        return _outside_compiler(functools.wraps(step)(watched))

    def _watched_load(self, load: Callable[[Any], Any]) -> Any:
        def watched(loader: Any) -> Any:
            if threading.get_ident() != self._thread:  # no step waits for a prefetching thread
                return load(loader)
            began, batch = self._guarded(self._log.now), None
            try:
                return (batch := load(loader))
            finally:
                self._guarded(self._add_batch, began, batch)

        return _outside_compiler(functools.wraps(load)(watched))

    def _guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """The program never sees an error of gpuexp's, and never compiles any of its code."""
        if self._has_failed:
            return None
        start_s, compiler = time.perf_counter(), torch._C._dynamo.eval_frame.set_eval_frame(None)
        try:
            return action(*arguments)
        except Exception as error:
            self._has_failed = True
            with suppress(OSError):
                self._log.write("error", str(error) or repr(error))
        finally:
            torch._C._dynamo.eval_frame.set_eval_frame(compiler)
            self._step.hook_time_s += time.perf_counter() - start_s

    def _add_batch(self, began: Any, batch: object) -> None:
        self._step.waits.append((began, self._log.now()))
        self._step.loaded_items += len(first) if (first := _first_tensor(batch)) is not None else 0

    def _enter_model(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        model = self._models.get(module) or self._models.setdefault(module, _described(module))
        # A loss or a transform is no model, and a call in a backward pass only recomputes.
        if not model.parameters or torch._C._current_graph_task_id() >= 0:
            return
        if model.parameters > self._largest.parameters:
            self._largest = model
        if model is self._largest and self._kind != OPTIMIZER:
            self._end_step(FORWARD)
        self._step.add_call(model, _first_tensor(kwargs.get("input_ids", [*args, kwargs])))

    def _leave_optimizer(self, optimizer: Optimizer) -> None:
        if self._kind == FORWARD:
            return
        self._kind, key = OPTIMIZER, ref(optimizer)
        counts = {one: n for one, n in self._steps_by_optimizer.items() if one() is not None}
        self._step.optimizer_calls += 1
        is_new, counts[key] = key not in counts, counts.get(key, 0) + 1
        if is_new or all(counts.values()) or counts[key] > _MAX_STEPS_ALONE:
            counts = {one: 0 for one, count in counts.items() if count or is_new}
            self._end_step(OPTIMIZER)
        self._steps_by_optimizer = counts

    def _end_step(self, kind: str) -> None:
        step, self._step, self._thread = self._step, Step(), threading.get_ident()
        is_capturing = self._log.is_capturing()
        if is_capturing and (kind == OPTIMIZER or not self._may_train):
            raise RuntimeError("its steps are replayed from a CUDA graph")
        if is_capturing or torch.utils.data.get_worker_info():
            return
        if self._inspection:
            self._inspection.send(step)
        elif self._log.add(step, kind, self._may_train) and (self._folder / INSPECT_FILE).exists():
            self._inspection = inspect(self._folder, self._log)
            next(self._inspection)


def _outside_compiler(hook: Callable[..., Any]) -> Any:
    """torch.compile would otherwise take the hook for a function of the program's."""
    after_import("torch._dynamo", lambda: torch._dynamo.eval_frame.skip_code(hook.__code__))
    return hook


def _described(module: Module) -> Model:
    parameters = list(module.parameters())
    size = sum(1 if torch.nn.parameter.is_lazy(one) else one.numel() for one in parameters)
    embeds = any(isinstance(part, torch.nn.Embedding) for part in module.modules())
    meshes = {one.device_mesh for one in parameters if hasattr(one, "device_mesh")}
    sizes = [mesh["tp"].size() for mesh in meshes if "tp" in (mesh.mesh_dim_names or ())]
    return Model(size, id(module), embeds, max(sizes, default=1))


def _first_tensor(value: object) -> torch.Tensor | None:
    """The first with a batch dimension, in nested sequences and mappings."""
    if isinstance(value, torch.Tensor):
        return value if value.ndim and not value.is_nested else None
    if isinstance(value, Mapping):
        value = [value["input_ids"]] if "input_ids" in value else list(value.values())
    found = map(_first_tensor, value) if isinstance(value, list | tuple) else ()
    return next((tensor for tensor in found if tensor is not None), None)
