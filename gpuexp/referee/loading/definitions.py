"""Loads a definition of SOL-ExecBench's or flashinfer-bench's, and a solution's JSON."""

import json
import threading
from collections.abc import Mapping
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
from gpuexp.referee.loading.named_inputs import by_name, random_input
from gpuexp.referee.loading.problems import Implementation, Problem, candidate_in_file
from gpuexp.referee.loading.source import Source, blamed_on
from gpuexp.support.words import listed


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
            value = random_input(*self._layout(spec), self._device)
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
