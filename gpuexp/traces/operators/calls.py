"""Assigns each span of the host to one operator call.

That is the outermost product around the span, or else the outermost operator that contains no
product. So linear appears as the addmm and casts that it calls, and layer_norm as one call.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, filterfalse
from typing import NamedTuple

from gpuexp.traces.host import LABEL, NO_NUMBER, OPERATOR, RUNTIME, Description, HostSpans
from gpuexp.traces.injected.gpuexp_capture.recorder import MODULE_LABEL
from gpuexp.traces.operators.formulas import Work, work_by_formula
from gpuexp.traces.operators.kinds import is_product
from gpuexp.traces.operators.operands import Signature, signatures_of

FORWARD, BACKWARD, UPDATE = "forward", "backward", "optimizer"
COMPILED_CODE = Description(OPERATOR, "(compiled code)")
_OF_COMPILER = ("Torch-Compiled Region", "## Call CompiledFxGraph", "CompiledFunction")
# During a shorter wait, the sample of the host's stack may be of another line.
_SAMPLED_NS = 1_500_000
_WAITS = re.compile(
    r"(cuda|hip|cu)(Stream|Device|Event|Ctx)Synchronize|(cuda|hip)Memcpy(WithStream)?$"
)


@dataclass(eq=False, slots=True)
class OperatorCall:
    what: Description
    phase: str = FORWARD
    module: str = ""
    # It is a part of a decomposed scaled_dot_product_attention.
    is_in_attention: bool = False
    work: Work = field(default_factory=Work)
    # These are filled in from the GPU's events. Each kernel is a name and a time in ns.
    time_ns: float = 0
    kernels: tuple[tuple[str, float], ...] = ()
    kind: str = ""
    step: int = 0


class Scope(NamedTuple):
    """The context of a span, which the spans inside it inherit."""

    phase: str = FORWARD
    module: str = ""
    is_in_attention: bool = False
    is_compiled: bool = False
    call: OperatorCall | None = None
    # The call's work already includes that of the spans inside this one.
    is_counted: bool = False


class Wait(NamedTuple):
    """A call in which the host waits for the GPU."""

    start_ns: int
    duration_ns: int
    where: str


class Attribution:
    """`counted` has the work of calls that were counted live. Other calls use a formula."""

    def __init__(self, host: HostSpans, counted: Mapping[Signature, Work] | None = None) -> None:
        self.host, self._counted = host, counted or {}
        self.scopes = [Scope()] * (len(host) + 1)
        # In this order, a span comes after its parent, which is the span around it.
        self.order, self.parents = host.nesting()
        self.waits: list[Wait] = []
        # By correlation id: the index of the launch.
        self.launches: dict[int, int] = {}
        # By an autograd node's sequence number: the scope of the operator that created it.
        self._origins: dict[int, Scope] = {}
        holds_product, repeats = bytearray(len(host)), bytearray(len(host))
        for index in reversed(self.order):
            if (parent := self.parents[index]) != NO_NUMBER:
                holds_product[parent] |= holds_product[index] or is_product(self._name(index))
                # Autocast casts a product's operands, and calls it again.
                repeats[parent] |= self._name(index) == self._name(parent)
        # Backward spans go last, since they need the modules of their forward operators.
        later = bytearray(len(host) + 1)  # the last is for NO_NUMBER, as in `scopes`
        for index in self.order:
            later[index] = later[self.parents[index]] or _is_backward(self._name(index))
        is_later = later.__getitem__
        for index in chain(filterfalse(is_later, self.order), filter(is_later, self.order)):
            is_wrapper = bool((repeats if is_product(self._name(index)) else holds_product)[index])
            self.scopes[index] = self._scope(index, self.scopes[self.parents[index]], is_wrapper)

    def _name(self, index: int) -> str:
        return self.host.descriptions[index].name

    def _scope(self, index: int, outer: Scope, is_wrapper: bool) -> Scope:
        what, number = self.host.descriptions[index], self.host.numbers[index]
        if what.category == RUNTIME:
            self._note_runtime_call(index, outer)
            return outer
        scope = self._with_context(what, number, outer)
        is_operator = "::" in what.name and "autograd::" not in what.name
        if (is_operator or what.name.startswith("triton_")) and what.category != LABEL:
            if scope.call is None and not is_wrapper:
                call = OperatorCall(what, scope.phase, scope.module, scope.is_in_attention)
                scope = scope._replace(call=call)
            if scope.call and not scope.is_counted and (work := self._work(what)):
                scope.call.work = _sum(scope.call.work, work)
                scope = scope._replace(is_counted=True)
        if number != NO_NUMBER and scope.phase != BACKWARD:
            self._origins[number] = scope  # the last operator with a number created its node
        return scope

    def _with_context(self, what: Description, number: int, outer: Scope) -> Scope:
        name = what.name
        if name.startswith(MODULE_LABEL):
            phase = FORWARD if outer.phase == UPDATE else outer.phase  # as in Lightning's closure
            return outer._replace(module=name.removeprefix(MODULE_LABEL), phase=phase)
        if outer.phase != BACKWARD and _is_backward(name):
            origin = self._origins.get(number, outer)
            return Scope(BACKWARD, origin.module, origin.is_in_attention, origin.is_compiled)
        if name.startswith(("Optimizer.", "aten::_amp_")):
            return outer._replace(phase=UPDATE)
        if name == "aten::scaled_dot_product_attention":
            return outer._replace(is_in_attention=True)
        return outer._replace(is_compiled=True) if name.startswith(_OF_COMPILER) else outer

    def _work(self, what: Description) -> Work | None:
        for key in signatures_of(what) if self._counted else ():
            if work := self._counted.get(key):
                return work
        return work_by_formula(what) if is_product(what.name) else None

    def _note_runtime_call(self, index: int, scope: Scope) -> None:
        host = self.host
        self.launches[host.numbers[index]] = index
        if _WAITS.match(self._name(index)):
            where = scope.call.what.name if scope.call else self._name(index)
            where += f" in {scope.module}" if scope.module else ""
            duration_ns = host.ends_ns[index] - (start_ns := host.starts_ns[index])
            if duration_ns > _SAMPLED_NS and (place := host.place_at(start_ns + duration_ns // 2)):
                where += f" at {place}"
            self.waits.append(Wait(start_ns, duration_ns, where))


@lru_cache(maxsize=65536)
def _is_backward(name: str) -> bool:
    """Before torch 1.10, only the name of the autograd node marks the backward pass."""
    return bool(re.fullmatch(r"autograd::engine::evaluate_function: .*|\w+Backward\d*", name))


def _sum(a: Work, b: Work) -> Work:
    if a == Work():
        return b
    flops = (a.flops or 0) + (b.flops or 0) or None
    moved_bytes = None if a.bytes is None or b.bytes is None else a.bytes + b.bytes
    return Work(flops, moved_bytes, a.dtype or b.dtype)
