"""One session of torch's profiler, configured to record the sizes of collectives."""

import json
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .host_samples import HostSampler

# The prefix that torch's profiler gives a module's call under with_stack=True.
MODULE_LABEL = "nn.Module: "


class Recorder:
    """Calls torch's private API: torch.profiler imports for seconds, and waits for a hung GPU."""

    def __init__(self, torch: Any) -> None:
        self._torch, self._api = torch, torch._C._autograd
        self._running, self._hooks = False, ExitStack()

    def start(
        self, once_prepared: Callable[[], object] = lambda: None, labels_modules: bool = False
    ) -> None:
        """`once_prepared` runs after the slow part of the start, and is not recorded."""
        kinds = self._torch._C._profiler
        activities = {kinds.ProfilerActivity.CPU}
        if self._torch.cuda.is_available():
            activities |= {kinds.ProfilerActivity.CUDA} & self._api._supported_activities()
        # A kernel's size comes from the CPU operator that launched it, which may be on any thread.
        every_thread = kinds._ExperimentalConfig(profile_all_threads=True)
        shapes, memory, stacks, flops, modules = True, False, False, False, False
        recorded = shapes, memory, stacks, flops, modules
        trace_id = uuid.uuid4().hex.upper()
        config = kinds.ProfilerConfig(kinds.ProfilerState.KINETO, *recorded, every_thread, trace_id)
        self.discard()
        self._api._prepare_profiler(config, activities)
        try:
            once_prepared()
        finally:  # a session that is prepared must also be started and ended
            self._api._enable_profiler(config, activities)
            self._running = True
            self._sampler = HostSampler()
            self._sampler.start()
            self._hooks.callback(self._sampler.stop)
        if labels_modules:
            modules, labels = self._torch.nn.modules.module, _ModuleLabels(self._torch, {})
            for hook in (
                modules.register_module_forward_pre_hook(labels.enter),
                modules.register_module_forward_hook(labels.leave, always_call=True),
            ):
                self._hooks.enter_context(hook)

    def wait_for_gpus(self) -> None:
        cuda = self._torch.cuda
        for device in range(cuda.device_count()) if cuda.is_initialized() else ():
            if self._torch._C._cuda_hasPrimaryContext(device):  # or waiting would create one
                cuda.synchronize(device)

    def save(self, path: Path, metadata: Mapping[str, object]) -> None:
        self._hooks.close()
        for key, value in {**metadata, "gpuexpHostSamples": self._sampler.stop()}.items():
            if value is not None:
                self._api._add_metadata_json(key, json.dumps(value))
        partial = path.with_name(f".{path.name}")
        self._running = False
        self._api._disable_profiler().save(str(partial))
        partial.replace(path)

    def mute(self) -> None:
        """Stops recording in a forked child, which inherits a session that nobody would end."""
        if self._running:
            self._api._enable_record_function(False)

    def discard(self) -> None:
        """Ends the session without saving. torch crashes at exit if one still runs."""
        self._hooks.close()
        if self._running:
            self._running = False
            self._api._disable_profiler()
            self._api._enable_record_function(True)

    def groups(self) -> dict[str, Any] | None:
        """The rank and its process groups, as in torch's `distributedInfo`. None outside any."""
        distributed = self._torch.distributed
        if not (distributed.is_available() and distributed.is_initialized()):
            return None
        world = distributed.group.WORLD
        groups = {world, *distributed.distributed_c10d._world.pg_map}
        return {
            "rank": world.rank(),
            "world_size": world.size(),
            "pg_config": [{"pg_name": g.group_name, "pg_size": g.size()} for g in groups],
        }


class _ModuleLabels(threading.local):
    """Labels each module call for the profiler, with its path in the outermost module."""

    def __init__(self, torch: Any, paths: dict[int, str]) -> None:
        # All threads share the paths, since checkpoints call modules from autograd's thread.
        self._torch, self._paths = torch, paths
        self._open: list[Any] = []

    def enter(self, module: Any, _: object) -> None:
        if id(module) not in self._paths:
            for path, part in module.named_modules(prefix=""):
                self._paths.setdefault(id(part), path or type(module).__name__)
        label = MODULE_LABEL + self._paths[id(module)]
        self._open.append(self._torch.autograd.profiler.record_function(label).__enter__())

    def leave(self, *_: object) -> None:
        if self._open:
            self._open.pop().__exit__(None, None, None)
