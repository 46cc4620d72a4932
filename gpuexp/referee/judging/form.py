"""What a candidate must get right before its values count: results, types, shapes and dtypes."""

from numbers import Number

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.arena import Call
from gpuexp.referee.sides import Results
from gpuexp.support.words import listed

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def require_comparable(results: Results, label: str) -> None:
    for name, value in results.items():
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if not (isinstance(value, Number) or (is_dense and not value.is_nested)):
            raise UnsupportedError(
                f"{label}: {name} is {_kind(value)}, which gpuexp cannot compare. Return dense "
                "tensors or numbers, alone or in tuples, lists and dicts."
            )


def forms_of(call: Call) -> dict[str, tuple[object, ...]]:
    """For each result its kind, shape, dtype and device, and whether it is a view of an input."""
    inputs, forms = set(map(storage_id, call.inputs.blocks)), {}
    for name, value in call.results.items():
        form: tuple[object, ...] = (_kind(value),)
        if form == ("a tensor",):
            is_view = storage_id(value) in inputs or _repeats_elements(value)
            form += (list(value.shape), value.dtype, value.device, is_view)
        forms[name] = form
    return forms


def _repeats_elements(tensor: torch.Tensor) -> bool:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.numel() > 0 and any(size > 1 and not stride for size, stride in steps)


def _kind(value: object) -> str:
    if isinstance(value, torch.Tensor) and type(value) in _PLAIN:
        if any(hasattr(torch.Tensor, name) for name in vars(value)):
            return "a tensor with methods of its own"
        return "a tensor" if value.layout == torch.strided else f"a {value.layout} tensor"
    return "a number" if type(value) in (bool, int, float) else f"a {type(value).__name__}"


def fault_of_form(
    got: dict[str, tuple[object, ...]], expected: dict[str, tuple[object, ...]]
) -> str | None:
    missing = [name for name in expected if name not in got]
    # The reference may not depend on an input, for which a candidate gives a gradient of zero.
    extra = [name for name in got if name not in expected and "gradient" not in name]
    if missing and all("gradient" in name for name in missing):
        return f"{listed(missing)} is missing. Give the kernel a backward pass."
    if missing or extra:
        names = (listed(list(each)) or "nothing" for each in (got, expected))
        return "it returned {}, where the reference returns {}.".format(*names)
    for name, form in expected.items():
        if got[name][0] != form[0]:
            lazy = " That could put off its work until it is read." * (form[0] == "a tensor")
            return f"{name} is {got[name][0]}, where the reference gives {form[0]}.{lazy}"
        facets = zip(("shape", "dtype", "device"), got[name][1:], form[1:], strict=False)
        for facet, own, right in facets:
            if own != right:
                return f"{name} has the {facet} {own}, where the reference's has {right}."
        if got[name][4:] == (True,) and form[4:] == (False,) and "gradient" not in name:
            return (
                f"{name} is a view of an input or of fewer values, where the reference writes a "
                "tensor of its own."
            )
    return None


def as_tensors(results: Results) -> dict[str, torch.Tensor]:
    def as_tensor(value: object) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return value.detach()
        return torch.tensor(value, dtype=torch.float32 if isinstance(value, float) else None)

    return {name: as_tensor(value) for name, value in results.items()}
