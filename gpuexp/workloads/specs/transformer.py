"""The spec of workload=transformer."""

from dataclasses import dataclass

from gpuexp.results.stored import Option
from gpuexp.support.keys import (
    ComponentSchema,
    key,
    one_of,
    positive,
)
from gpuexp.workloads.base import Shape
from gpuexp.workloads.specs.spec import Cost, WorkloadSpec

_GPU_SHAPE, _CPU_SHAPE = Shape(m=2048, n=16384, k=4096, batch=4), Shape(m=128, n=1024, k=256)
_OF_TRAINING = {"power_capped": "Real training meets the same limit, so this is its rate."}


@dataclass
class TransformerSchema(ComponentSchema):
    mode: str = key("forward, or train for forward and backward", one_of("forward", "train"))
    compile: bool = key("Run through torch.compile")
    causal: bool = key("Mask attention to earlier tokens")
    heads: int | None = key("Attention heads; null makes each 128 wide, or wider to fit", positive)


def block_shape(asked: Option, on_gpu: bool) -> Shape:
    """m is the tokens of a sequence, k the model's width, and n the MLP's hidden width."""
    default = _GPU_SHAPE if on_gpu else _CPU_SHAPE
    m, k, batch = (asked.get(name) or default[name] for name in ("m", "k", "batch"))
    return Shape(m, asked.get("n") or k * default.n // default.k, k, batch)


def _weight_elements(shape: Shape) -> int:
    return 4 * shape.k * shape.k + 2 * shape.n * shape.k


def held_elements(shape: Shape, is_training: bool) -> int:
    """A lower bound: the weights, and the activations that exist at once."""
    activations = shape.batch * shape.m * (6 * shape.k + 2 * shape.n)
    return (2 if is_training else 1) * (_weight_elements(shape) + activations)


def _cost(option: Option, shape: Shape) -> Cost:
    per_token = 2 * _weight_elements(shape) + (2 if option.get("causal") else 4) * shape.m * shape.k
    return Cost(
        flops=(3 if option.get("mode") == "train" else 1) * shape.batch * shape.m * per_token
    )


SPEC = WorkloadSpec(
    name="transformer",
    target="gpuexp.workloads.transformer.Transformer",
    keys=TransformerSchema,
    judges_its_error=True,
    marks=("compile",),
    variant_key="mode",
    open_values={"heads": None},
    # After a few shapes in one process, torch gives up compiling.
    needs_own_process=lambda option: bool(option["compile"]),
    remedies=lambda option: _OF_TRAINING if option.get("mode") == "train" else {},
    shape=block_shape,
    cost=_cost,
    memory_bytes=lambda option, shape, size: size * held_elements(shape, option["mode"] == "train"),
)
