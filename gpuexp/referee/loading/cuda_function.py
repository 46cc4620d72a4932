"""Calls a CUDA C++ function through ctypes, once its parameters are known to fit the problem."""

import copy
import ctypes
import re
from collections.abc import Iterator
from itertools import takewhile, zip_longest
from pathlib import Path
from types import NoneType
from typing import Any

import torch

from gpuexp.errors import UserCodeError
from gpuexp.hardware.cuda.private_torch import flatten_tree
from gpuexp.referee.judging.structure import as_tensor
from gpuexp.referee.loading.nvcc import CudaFile
from gpuexp.referee.loading.problems import Problem
from gpuexp.referee.loading.source import blamed_on
from gpuexp.referee.parameters import state_of
from gpuexp.support.words import listed

# Types are named as the Itanium C++ ABI mangles them.
_NUMBERS: dict[str, Any] = {
    **{"b": ctypes.c_bool, "f": ctypes.c_float, "d": ctypes.c_double},
    **{"s": ctypes.c_int16, "i": ctypes.c_int32, "l": ctypes.c_int64, "x": ctypes.c_int64},
    **{"t": ctypes.c_uint16, "j": ctypes.c_uint32, "m": ctypes.c_uint64, "y": ctypes.c_uint64},
}
# The dtypes that a pointer may point to. One to void, to bytes or to a struct takes any.
_POINTEES = {
    **{"f": "float32", "float": "float32", "d": "float64", "double": "float64", "b": "bool"},
    **{"__half": "float16", "__nv_bfloat16": "bfloat16", "t": "int16 uint16 float16 bfloat16"},
    **{"__nv_fp8_e4m3": "float8_e4m3fn", "__nv_fp8_e5m2": "float8_e5m2", "s": "int16"},
    **dict.fromkeys("ij", "int32 uint32"),
    **dict.fromkeys("lmxy", "int64 uint64"),
}
_STREAM = "P11CUstream_st"


class CudaFunction(torch.nn.Module):
    """As a module with a copy of the reference's parameters, it is checked as a ModelNew is."""

    def __init__(self, file: CudaFile, path: Path, problem: Problem) -> None:
        super().__init__()
        reference, self.model = problem.reference, copy.deepcopy(problem.reference.function)
        with torch.no_grad(), blamed_on(reference.label, "on its own inputs", reference.path):
            made = problem.make_inputs()
            inputs = made if isinstance(made, tuple | list) else [made]
            results, self._nest = flatten_tree(reference.function(*inputs))
        outputs = [as_tensor(one, inputs) for one in results if one is not None]
        self._types = list(map(type, results))
        given = {f"input {i}": one for i, one in enumerate(flatten_tree(inputs)[0])}
        given |= {f"output {i}": one for i, one in enumerate(outputs)}
        state = {name.replace(".", "_"): one for name, one in state_of(self.model).items()}
        named = {**problem.sizes, **state}

        with blamed_on(file.source.label, "to load"):
            self._library = library = ctypes.CDLL(str(path))
        library.gpuexp_error.restype = ctypes.c_char_p
        library.gpuexp_types.restype = ctypes.POINTER(ctypes.c_char_p)
        types, self._rest = [one.decode() for one in takewhile(bool, library.gpuexp_types())], []
        for kind, declared, role in zip_longest(types, file.declarations(), given, fillvalue=""):
            name = role or "".join(re.findall(r"(\w+)\s*(?:=.*)?$", declared))
            if kind == _STREAM and not role:
                self._rest.append(torch.cuda.current_stream().cuda_stream)
            elif why := _misfit(kind, declared, name, (given | named).get(name)):
                raise UserCodeError(
                    f"{file.source.label}: {file.function} {why}. It gets {listed([*given], 12)}, "
                    f"and then by name any of: {', '.join(named) or 'none'}.",
                    kind="signature",
                )
            elif not role:
                self._rest.append(_as_argument(named[name]))
        self._outputs = [(one.shape, one.dtype, one.device) for one in outputs]
        prototype = ctypes.CFUNCTYPE(None, *(_NUMBERS.get(kind, ctypes.c_void_p) for kind in types))
        self._function = prototype.in_dll(library, "gpuexp_function")

    def forward(self, *inputs: Any) -> Any:
        leaves = [x.contiguous() if torch.is_tensor(x) else x for x in flatten_tree(inputs)[0]]
        outputs = [torch.empty(s, dtype=dtype, device=device) for s, dtype, device in self._outputs]
        self._function(*map(_as_argument, leaves + outputs), *self._rest)
        if error := self._library.gpuexp_error():
            raise RuntimeError(f"CUDA error: {error.decode()}")
        written = iter(outputs)
        return self._nest([_as_result(kind, written) for kind in self._types])


def _as_result(kind: type, written: Iterator[torch.Tensor]) -> Any:
    """The next output, in the reference's form: a tensor, a number or nothing."""
    if kind is NoneType:
        return None
    return next(written) if issubclass(kind, torch.Tensor) else next(written).item()


def _misfit(kind: str, declared: str, name: str, value: object) -> str | None:
    """Why a parameter of this type cannot take the value, or None if it can."""
    is_output, what = name.startswith("output "), f"{value!r:.40}"
    if not kind:
        return f"has no parameter for {name}"
    if value is None:
        return f"has '{declared}', and the problem has no {name}"
    if isinstance(value, torch.Tensor):
        dtype, pointee = str(value.dtype).removeprefix("torch."), re.sub(r"^PV?K?\d*", "", kind)
        # A vector, such as float4, is named after its elements.
        dtypes = _POINTEES.get(pointee) or _POINTEES.get(pointee[:-1], dtype)
        fits = bool(re.match("P(?!V?K)" if is_output else "P", kind)) and dtype in dtypes.split()
        what = f"a tensor of {dtype}{' to write to' * is_output}"
    elif kind in ("f", "d"):
        fits = isinstance(value, int | float)
    else:
        fits = isinstance(value, int) and kind in _NUMBERS and _NUMBERS[kind](value).value == value
    return None if fits else f"has '{declared}' for {name}, which is {what}"


def _as_argument(value: Any) -> Any:
    return value.data_ptr() if isinstance(value, torch.Tensor) else value
