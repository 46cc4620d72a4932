"""Checks a candidate's results before their values: their number, types, shapes and dtypes."""

from numbers import Number
from typing import Any, NamedTuple

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.calls import Call, Results
from gpuexp.support.words import listed


class Structure(NamedTuple):
    # As a message says it, such as "a number". Only "a tensor" has the other fields.
    kind: str
    shape: list[int] | None = None
    dtype: torch.dtype | None = None
    device: torch.device | None = None
    # It is a view of an input, or is expanded from fewer values.
    is_view: bool = False


def require_comparable(results: Results, label: str) -> None:
    for name, value in results.items():
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if not (isinstance(value, Number) or (is_dense and not value.is_nested)):
            raise UnsupportedError(
                f"{label}: {name} is {_kind(value)}, which gpuexp cannot compare. Return dense "
                "tensors or numbers, alone or in tuples, lists and dicts."
            )


def structures_of(call: Call) -> dict[str, Structure]:
    inputs = set(map(storage_id, call.inputs.storages))

    def structure_of(value: Any) -> Structure:
        if (kind := _kind(value)) != "a tensor":
            return Structure(kind)
        is_view = storage_id(value) in inputs or _repeats_elements(value)
        return Structure(kind, list(value.shape), value.dtype, value.device, is_view)

    return {name: structure_of(value) for name, value in call.results.items()}


def _repeats_elements(tensor: torch.Tensor) -> bool:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.numel() > 0 and any(size > 1 and not stride for size, stride in steps)


def _kind(value: object) -> str:
    if isinstance(value, torch.Tensor) and type(value) in (torch.Tensor, torch.nn.Parameter):
        if any(hasattr(torch.Tensor, name) for name in vars(value)):
            return "a tensor with overridden methods"
        return "a tensor" if value.layout == torch.strided else f"a {value.layout} tensor"
    return "a number" if type(value) in (bool, int, float) else f"a {type(value).__name__}"


def find_mismatch(got: dict[str, Structure], expected: dict[str, Structure]) -> str | None:
    missing = [name for name in expected if name not in got]
    # Extra gradients are fine: a candidate may give zeros for an input that the reference ignores.
    extra = [name for name in got if name not in expected and "gradient" not in name]
    if missing and all("gradient" in name for name in missing):
        return f"{listed(missing)} is missing. Give the kernel a backward pass."
    if missing or extra:
        names = (listed(list(each)) or "nothing" for each in (got, expected))
        return "it returned {}, where the reference returns {}.".format(*names)
    for name, right in expected.items():
        if (own := got[name]).kind != right.kind:
            lazy = " That could defer its work until it is read." * (right.kind == "a tensor")
            return f"{name} is {own.kind}, where the reference gives {right.kind}.{lazy}"
        for part in ("shape", "dtype", "device"):
            if (found := getattr(own, part)) != (wanted := getattr(right, part)):
                return f"{name} has the {part} {found}, where the reference's has {wanted}."
        if own.is_view and not right.is_view and "gradient" not in name:
            return f"{name} is a view of an input or of fewer values. Return a new tensor."
    return None


def as_tensors(call: Call) -> dict[str, torch.Tensor]:
    return {name: as_tensor(value, call.inputs.storages) for name, value in call.results.items()}


def as_tensor(result: object, inputs: object) -> torch.Tensor:
    """Python's float hides its precision, which is taken to be fp32 unless all inputs have fp64."""
    if isinstance(result, torch.Tensor):
        return result.detach()
    dtypes = {one.dtype for one in tensors_in(inputs) if one.is_floating_point()}
    dtype = torch.float64 if dtypes == {torch.float64} else torch.float32
    return torch.tensor(result, dtype=dtype if isinstance(result, float) else None)
