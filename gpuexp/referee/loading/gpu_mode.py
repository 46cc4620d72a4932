"""Loads a task of GPU MODE's: a folder with task.yml and reference.py.

A task's one argument holds the inputs, and often uninitialised tensors for the outputs. Those are
no inputs, since a candidate may write to them or not. So each call gets new ones.
"""

import re
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import yaml

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import map_tensors
from gpuexp.referee.loading.listed import IS_TEST
from gpuexp.referee.loading.problems import Function, Implementation, Problem, keywords_of
from gpuexp.referee.loading.source import Source
from gpuexp.referee.operator_recorder import OperatorRecorder

# As in the tasks' own lists. One of them adds the seed to its values, so a huge one would not do.
_SEEDS = 100_000


def load_task(source: Source, sizes: dict[str, Any], device: torch.device) -> Problem:
    task, label = yaml.safe_load(source.text()), source.label
    files = {one["name"]: source.path.parent / one["source"] for one in task["files"]}
    path, sizes = files.pop("reference.py"), {k: v for k, v in sizes.items() if k != IS_TEST}
    if task.get("multi_gpu"):
        raise UnsupportedError(f"{label} needs several GPUs, and a kernel is judged on one.")
    if device.type != "cuda" and re.search(rb"[\"']cuda", path.read_bytes()):
        raise UnsupportedError(f"{label} makes its inputs on a GPU, and this point runs on a CPU.")
    for name, file in (files | {"reference.py": path}).items():  # they are imported by bare name
        if name.endswith(".py") and name not in ("submission.py", "eval.py"):
            module = sys.modules[name[:-3]] = Source.read(label, file).run("problem", {})

    def generate() -> Any:
        seed = {"seed": int(torch.randint(_SEEDS, ()))}
        takes_seed = "seed" in keywords_of(module.generate_input)
        return module.generate_input(**sizes, **(seed if takes_seed else {}))

    with OperatorRecorder(poisons_empty=True):
        is_tuple = isinstance(first := generate(), tuple)
    items = enumerate(first if is_tuple else ())
    outputs = {i: one.to("meta") for i, one in items if torch.is_tensor(one) and _is_unwritten(one)}

    def inputs_in(data: Any) -> list[Any]:
        return [item for i, item in enumerate(data if is_tuple else [data]) if i not in outputs]

    def call(function: Function, *inputs: Any) -> Any:
        data = list(inputs)
        for index, like in outputs.items():
            data.insert(index, torch.empty(like.shape, dtype=like.dtype, device=device))
        result = function(tuple(data) if is_tuple else data[0])
        # A reference may return a wider dtype than the output that the task gives a candidate.
        out = data[min(outputs)] if len(outputs) == 1 and type(result) is torch.Tensor else None
        if out is not None and result.shape == out.shape and result.itemsize > out.itemsize:
            return out.copy_(result)
        return result

    def check(candidate: Implementation) -> str | None:
        result = candidate.function(*inputs_in(map_tensors(torch.clone, data := generate())))
        verdict = module.check_implementation(data, result)  # older tasks give only the message
        is_good, message = verdict if isinstance(verdict, tuple) else (not verdict, verdict)
        return None if is_good else str(message)

    return Problem(
        Implementation(label, partial(call, module.ref_kernel), path),
        lambda: inputs_in(generate()),
        sizes=sizes,
        entry="custom_kernel",
        adapt=lambda impl, **_: replace(impl, function=partial(call, impl.function)),
        suite_check=check,
    )


def _is_unwritten(tensor: torch.Tensor) -> bool:
    """Whether it still has all bits set, as the recorder left it."""
    return tensor.numel() > 0 and int(tensor.flatten().view(torch.uint8).min()) == 255
