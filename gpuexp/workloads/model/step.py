"""Builds the step of a model: its source, its task and its execution."""

import sys
from collections.abc import Callable

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.attention import SDPA_BACK_ENDS
from gpuexp.workloads.base import Context, Step
from gpuexp.workloads.model import (
    HF,
    OWN,
    SIZES,
    TIMM,
    TORCHVISION,
    Model,
    execution_modes,
    split_source,
    transforms,
)
from gpuexp.workloads.model.loaded import LoadedModel
from gpuexp.workloads.model.recorder import ModelRecorder
from gpuexp.workloads.model.tasks import Inference, Training
from gpuexp.workloads.model.user_function import from_function
from gpuexp.workloads.model.vision import from_timm, from_torchvision, import_library


def build(keys: Model, context: Context) -> Step:
    _require_possible(keys, context)
    loaded = _load(keys, context)
    forward: Callable[..., object] = loaded.module
    if keys.execution == "compile":
        forward = execution_modes.compile_module(loaded.module, keys.compile_mode, context.device)
    task: Inference | Training
    if keys.is_training:
        task = Training(loaded, forward, keys, context)
    else:
        task = Inference(loaded, forward, keys)
    recorder = ModelRecorder(keys, loaded, task, context)
    if keys.execution == "compile":
        recorder.compilation = execution_modes.warm_up_compiled(task, context.device)
    elif keys.execution == "graph":
        recorder.graph = execution_modes.Graph(task, context.device, keys.is_training)
    return Step(
        recorder.graph or task,
        observe=recorder.observe,
        resolved={f"shape.{name}": size for name, size in loaded.sizes.items()},
        items=loaded.items,
        tokens=loaded.tokens,
        unused_sizes=SIZES.keys() - loaded.sizes.keys(),
        uncaptured=recorder.graph and recorder.graph.uncaptured,
        report=recorder.report,
    )


def _require_possible(keys: Model, context: Context) -> None:
    if context.dtype.itemsize == 1:
        raise UnsupportedError(
            f"A model cannot be cast to {context.dtype_name}, which needs scales. Use bf16, "
            "and quantize it in a function of your own."
        )
    if keys.execution == "graph" and not context.on_gpu:
        raise UnsupportedError(
            "workload.execution=graph needs a GPU, and this point runs on a CPU. "
            "Use eager or compile."
        )
    library = keys.library
    known = ("auto", "sdpa", *SDPA_BACK_ENDS, *(["eager"] if library == TIMM else []))
    if library != HF and keys.attention not in known:
        raise UnsupportedError(
            f"{keys.source} has no attention '{keys.attention}'. Use one of {', '.join(known)}."
        )
    if library != OWN and keys.args:
        raise UnsupportedError(
            f"workload.args is for your own function. Change {keys.source} with "
            f"workload.config.{next(iter(keys.args))}."
        )


def _load(keys: Model, context: Context) -> LoadedModel:
    library, name = split_source(str(keys.source))
    load = {HF: _from_hub, TIMM: from_timm, TORCHVISION: from_torchvision, OWN: _from_own}
    loaded = load[library](name, keys, context)
    loaded.module.train(keys.is_training)
    if keys.channels_last:
        transforms.to_channels_last(loaded)
    if keys.checkpointing:
        transforms.checkpoint_blocks(loaded.module)
    if keys.task == "forward" and keys.weights == "random" and library != OWN:
        transforms.calibrate_batch_norms(loaded)
    return loaded


def _from_hub(name: str, keys: Model, context: Context) -> LoadedModel:
    import_library("transformers")
    from gpuexp.workloads.model.hugging_face.loading import from_hub  # transformers is optional

    return from_hub(name, keys, context)


def _from_own(name: str, keys: Model, context: Context) -> LoadedModel:
    loaded = from_function(name, keys, context)
    transformers = sys.modules.get("transformers")
    if transformers and isinstance(loaded.module, transformers.PreTrainedModel):
        from gpuexp.workloads.model.hugging_face.loading import set_up_hf_model

        return set_up_hf_model(loaded, keys)
    if keys.generates:
        raise keys.lacks_task("only a model of transformers has a cache that gpuexp knows")
    return loaded
