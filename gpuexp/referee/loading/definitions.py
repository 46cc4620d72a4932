"""Loads a definition of SOL-ExecBench's or flashinfer-bench's, and a solution's JSON."""

import json
import math
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import flatten_tree, map_tensors
from gpuexp.referee.inputs import is_plain_float
from gpuexp.referee.loading.builds import as_files
from gpuexp.referee.loading.listed import DEFINITION, numbers_of, workloads_of
from gpuexp.referee.loading.problems import Implementation, Problem, candidate_in_file
from gpuexp.referee.loading.source import Source, blamed_on
from gpuexp.support.words import listed

_INTEGER_RANGES = {torch.bool: (0, 2), torch.int8: (-128, 128)}
# SOL-ExecBench chooses the values of its "random" inputs by their names.
# A pattern of "NAME: description", and a function of normal values. None leaves them to the next.
_BY_NAME: dict[str, Callable[[torch.Tensor], torch.Tensor | None]] = {
    "(attention|causal)_mask:|(?=.*attention mask).*causal": lambda x: (
        x.fill_(torch.finfo(x.dtype).min).triu_(1) if x.shape[-2:-1] == x.shape[-1:] else None
    ),
    "(x|text|aspect_ratio|drop|attention)_mask:": lambda x: (x > 0).to(x.dtype),
    r"\w+_mask:.*(binary|0, 1|0 or 1|0 for (valid|masked))": lambda x: (x > 0).to(x.dtype),
    "(cos|cos_cached|rope_cos):": torch.cos,
    "(sin|sin_cached|rope_sin):": torch.sin,
    r"(\w+_)?(r?std|var|variance)\d*:": lambda x: x.abs() + 0.1,
    "A:": lambda x: x.uniform_(-1, -0.001),
    "A_log:": lambda x: x.uniform_(-5, -1),
    "A_cumsum:": lambda x: x.uniform_(-0.1, 0).cumsum(-1),
    "g:": lambda x: x.uniform_(-5, 0),
    "(attn|attention|routing)_weights:|.*:(?=.*softmax).*output": lambda x: x.softmax(-1),
    r"(weight|\w+_(weights?|projs?|weight_matrix))\d*:": lambda x: (
        x / math.sqrt(x.shape[-1]) if x.dim() > 1 else None
    ),
}


class Definition:
    """A definition at one shape."""

    def __init__(self, source: Source, sizes: dict[str, Any], device: torch.device) -> None:
        self._definition, self._device, label = json.loads(source.text()), device, source.label
        # The two suites differ in their inputs' values, their outputs' start and their tolerance.
        self._is_sol, axes = source.path.name == DEFINITION, self._definition["axes"]
        workloads = workloads_of(source.path) or [{"axes": {}, "inputs": {}}]
        alike = (one for one in workloads if sizes.items() <= numbers_of(one).items())
        workload = next(alike, workloads[0])
        self._limits, self._sizes = workload.get("tolerance", {}), numbers_of(workload) | sizes
        variables = (name for name, axis in axes.items() if axis["type"] == "var")
        if missing := [f"workload.sizes.{name}" for name in variables if name not in self._sizes]:
            raise UnsupportedError(f"{label} lists no workload. Set {listed(missing)}.")
        for name in sorted(axes, key=lambda name: "expression" in axes[name]):
            given = self._sizes.get(name, axes[name].get("value"))
            self._sizes[name] = self._size(axes[name]["expression"]) if given is None else given
        if any("float4" in spec["dtype"] for spec in self._definition["inputs"].values()):
            raise UnsupportedError(f"{label} has inputs in fp4, which gpuexp cannot make.")
        inputs = workload["inputs"].items()
        self._blobs = {name: _blob(source, spec) for name, spec in inputs if "path" in spec}
        path = as_files({"reference.py": self._definition["reference"]}) / "reference.py"
        self._module = Source.read(label, path).run("problem", {})
        self.problem = Problem(
            self._adapt(Implementation(label, self._module.run, path), takes_outputs=False),
            self._make_inputs,
            sizes=self._sizes,
            entry="run",
            adapt=self._adapt,
            suite_check=self._check,
        )

    def _size(self, expression: str | int) -> int:
        """The definition's reference is code too, so evaluating this trusts it no further."""
        return int(eval(str(expression), {}, self._sizes))

    def _layout(self, spec: dict[str, Any]) -> tuple[list[int], torch.dtype]:
        return list(map(self._size, spec["shape"] or ())), getattr(torch, spec["dtype"])

    def _make_inputs(self, norm_spread: float = 0.25) -> Any:
        given, specs = self._sizes | self._blobs, self._definition["inputs"]
        if maker := self._definition.get("custom_inputs_entrypoint"):
            given |= getattr(self._module, maker)(dict(self._sizes), self._device)
        for name, spec in ((name, spec) for name, spec in specs.items() if name not in given):
            value = _random_input(*self._layout(spec), self._device)
            if self._is_sol and is_plain_float(value) and value.dim():
                title = f"{name}: {str(spec.get('description')).lower()}"
                value = by_name(value, title, norm_spread)
            given[name] = value.item() if spec["shape"] is None else value
        return map_tensors(lambda tensor: tensor.to(self._device), [given[name] for name in specs])

    def _adapt(self, impl: Implementation, takes_outputs: bool | None = None) -> Implementation:
        """Makes it return its outputs in their order, however it delivers them."""
        function, specs, outputs = impl.function, self._definition["outputs"], list[Any]()
        if takes_outputs is None:
            required = [p for p in signature(function).parameters.values() if p.default is p.empty]
            takes_outputs = len(required) > len(self._definition["inputs"])

        def make_outputs() -> None:
            """Zeros, which SOL-ExecBench promises. Else all bits are set: NaN in a float."""
            layouts = map(self._layout, specs.values() if takes_outputs else ())
            outputs[:] = [torch.empty(s, dtype=dtype, device=self._device) for s, dtype in layouts]
            for output in outputs:
                output.view(-1).view(torch.uint8).fill_(0 if self._is_sol else 255)

        def call(*inputs: Any) -> Any:
            result = function(*inputs, *outputs)
            result = [result[name] for name in specs] if isinstance(result, dict) else result
            return tuple(outputs) or result

        return replace(impl, function=call, before_call=make_outputs)

    def _check(self, candidate: Implementation) -> str | None:
        inputs, threads = self._make_inputs(norm_spread=0), threading.active_count()
        candidate.before_call()
        got = flatten_tree(candidate.function(*map_tensors(torch.clone, inputs)))[0]
        if self._is_sol and threading.active_count() > threads:
            return "each call leaves a thread running"
        expected = flatten_tree(self.problem.reference.function(*inputs))[0]
        pairs = zip(map(torch.as_tensor, got), map(torch.as_tensor, expected), strict=True)
        return next(filter(None, (self._objection(*pair) for pair in pairs)), None)

    def _objection(self, got: torch.Tensor, right: torch.Tensor) -> str | None:
        if (type(got), got.shape, got.dtype) != (torch.Tensor, right.shape, right.dtype):
            return "an output has another type, shape or dtype"
        limits, got, right = self._limits, got.float(), right.float()
        error, cap = (got - right).abs().where(got != right, 0), limits.get("max_error_cap")
        is_blank = self._is_sol and right.any() and not got.any()
        if is_blank or not (error < (cap or torch.inf)).all():
            return "an output holds only zeros, or an element that is far off or not finite"
        atol, relative = limits.get("max_atol", 1e-2), limits.get("max_rtol", 1e-2) * right.abs()
        far = int((error > (atol + relative if self._is_sol else relative.clamp(min=atol))).sum())
        matched = limits.get("required_matched_ratio", 0.99 if self._is_sol else 1)
        allowed = got.numel() * (1 - matched)
        return f"{far:,} of {got.numel():,} elements are off" if far > allowed else None


def _blob(source: Source, spec: dict[str, str]) -> torch.Tensor:
    """Its path starts at the dataset's root, or at a folder above that."""
    parts = Path(spec["path"]).parts
    places = (Path(up, *parts[start:]) for start in range(len(parts)) for up in source.path.parents)
    if not (path := next(filter(Path.is_file, places), None)):
        raise UnsupportedError(f"{source.label} needs its dataset's file {spec['path']}.")
    from safetensors.torch import load_file  # it is optional

    return load_file(path)[spec["tensor_key"]]


def load_solution(source: Source, problem: Problem, args: Mapping[str, Any]) -> Implementation:
    with blamed_on(source.label, "while it was read"):
        solution, folder = json.loads(source.text()), source.path.parent
        spec, sources = solution["spec"], {s["path"]: s.get("content") for s in solution["sources"]}
        file, _, function = spec["entry_point"].partition("::")
        if not file.endswith(".py"):
            raise UnsupportedError(
                f"{source.label} is bound to torch or TVM in C++, and only solutions in Python are "
                "read. Give its kernel a solve function, and name that .cu file."
            )
        texts = {name: text or (folder / name).read_text() for name, text in sources.items()}
        entry = Source.read(source.label, as_files(texts) / file)
    loaded = candidate_in_file(entry, function or None, problem, args)
    return problem.adapt(loaded, takes_outputs=spec.get("destination_passing_style", True))


def _random_input(shape: list[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if not dtype.is_floating_point:
        low, high = _INTEGER_RANGES.get(dtype, (-1024, 1024))
        return torch.randint(low, high, shape, dtype=dtype, device=device)
    if dtype.itemsize == 1:
        return torch.randn(shape, device=device).clamp_(-2, 2).to(dtype)
    return torch.randn(shape, dtype=dtype, device=device)


def by_name(x: torch.Tensor, title: str, norm_spread: float) -> torch.Tensor:
    """The suite's own spread of a norm's weight and bias is 0, so a kernel could ignore them."""
    if norm := re.match(r"\w*norm\d*_(weight|bias):", title):
        return x * norm_spread + (norm[1] == "weight")
    changed = (change(x) for pattern, change in _BY_NAME.items() if re.match(pattern, title))
    return next((one for one in changed if one is not None), x)
