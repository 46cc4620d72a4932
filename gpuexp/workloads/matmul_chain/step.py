"""Builds the step of workload=matmul_chain."""

from collections.abc import Callable
from functools import partial

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.workloads.base import Arithmetic, Context, Step, resolved_shape
from gpuexp.workloads.closeness import check_rows, chunk_scratch_bytes
from gpuexp.workloads.counting import dtype_of_products
from gpuexp.workloads.gemm.check import check_product, scratch_bytes
from gpuexp.workloads.matmul_chain import Link, MatmulChain, parse_chain, peak_elements

_Function = Callable[[torch.Tensor], torch.Tensor]
_PLAIN_OPS: dict[str, _Function] = {
    "relu": torch.relu,
    "square": torch.square,
    "softmax": partial(torch.softmax, dim=-1),
    "copy": torch.clone,
}


def build(keys: MatmulChain, context: Context) -> Step:
    if context.dtype.itemsize == 1:
        raise UnsupportedError(f"A chain cannot stay in {context.dtype_name}. Use workload=gemm.")
    links, shape, itemsize = parse_chain(keys.steps), context.shape(), context.dtype.itemsize
    m, n, k, batch = shape.m, shape.n, shape.k, shape.batch
    scratch = max(scratch_bytes(shape), chunk_scratch_bytes(batch * m * max(n, k)))
    require_memory(context.device, itemsize * peak_elements(links, shape) + scratch)
    a, b = context.input(batch, m, k), context.input(batch, k, n)
    if batch == 1:  # so that torch runs mm, as in a script, and not bmm
        a, b = a[0], b[0]
    functions = [_function(link, b) for link in links]

    def run() -> torch.Tensor:
        x = a
        for function in functions:
            x = function(x)
        return x

    has_products = any(link.op == "matmul" for link in links)
    return Step(
        run,
        flops=batch * sum(link.flops(m, n, k) for link in links) or None,
        bytes=batch * itemsize * sum(link.elements_moved(m, n, k) for link in links),
        check=partial(_check, links, functions, a, b),
        observe=lambda: Arithmetic(dtype_of_products(context), has_products=has_products),
        resolved=resolved_shape(shape),
    )


def _factor(link: Link, b: torch.Tensor) -> torch.Tensor:
    return b if link.argument == "B" else b.mT


def _function(link: Link, b: torch.Tensor) -> _Function:
    if link.op == "matmul":
        return partial(torch.matmul, other=_factor(link, b))
    if link.op in _PLAIN_OPS:
        return _PLAIN_OPS[link.op]
    return partial(torch.add if link.op == "add" else torch.mul, other=link.argument)


def _check(
    links: list[Link], functions: list[_Function], a: torch.Tensor, b: torch.Tensor
) -> float:
    """The largest error of any step, each judged on the input that it really got.

    End to end there is no bound: a softmax turns the rounding of its input into any error.
    """
    x, errors = a, []
    for link, function in zip(links, functions, strict=True):
        y = function(x)
        if link.op == "matmul":
            matrices = (x, _factor(link, b), y)
            errors.append(check_product(*(t if t.dim() == 3 else t[None] for t in matrices)))
            del matrices
        else:
            # A softmax sums a row, and fp16 keeps few bits of its small results.
            what, most = f"The result of {link.op}", min(64 * torch.finfo(y.dtype).eps, 0.06)
            errors.append(check_rows(what, y.flatten(0, -2), function, [x.flatten(0, -2)], most))
        x = y
    return max(errors)
