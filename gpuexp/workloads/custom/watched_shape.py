"""Finds out which sizes a user's factory reads, so that a table shows no other."""

import weakref
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import torch

from gpuexp.results.sizes import STANDARD_SIZES
from gpuexp.workloads.base import Shape

_FIELDS = [field.name for field in fields(Shape)]
_names_read: set[str] = set()


def _note(name: str) -> None:
    if not torch.compiler.is_compiling():
        _names_read.add(name)


class _NotingField:
    """It has no __set__, so a value that is put on the instance hides it."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, watched: "_Watched", _: type) -> Any:
        _note(self._name)
        return getattr(watched._plain, self._name)


class _Watched(Shape):
    """A copy of it is a plain Shape."""

    _plain: Shape
    m, n, k, batch, size, bytes, own, __dict__ = (_NotingField() for _ in range(8))

    def __new__(cls, *sizes: Any, **named: Any) -> Any:
        return Shape(*sizes, **named)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Shape, tuple(getattr(self, name) for name in _FIELDS)

    def __getattr__(self, name: str) -> Any:
        _note(name)
        return getattr(self._plain, name)

    def __getitem__(self, name: str) -> Any:
        _note(name)
        return self._plain[name]

    def __eq__(self, other: object) -> bool:
        return self._plain == other

    def __hash__(self) -> int:
        return hash(self._plain)

    def __repr__(self) -> str:
        return repr(self._plain)


def call_watching(
    function: Callable[[Shape], object], shape: Shape
) -> tuple[object, set[str], bool]:
    """Returns its result, the sizes that it read, and whether it kept the shape for later."""
    watched = object.__new__(_Watched)
    object.__setattr__(watched, "_plain", shape)
    _names_read.clear()
    result = function(watched)
    sizes = vars(shape) | dict(shape.own)
    for name, value in sizes.items():  # so that a timed read costs nothing
        object.__setattr__(watched, name, value)
    kept = weakref.ref(watched)
    del watched
    every = {*STANDARD_SIZES, *shape.own}
    meant = {"size": {*"mnk"}, "own": {*shape.own}, "__dict__": every}
    read = {size for name in _names_read for size in meant.get(name, {name} & every)}
    return result, read, kept() is not None
