"""A transformer block: attention and an MLP, forward or with its gradients."""

from gpuexp.results.stored import Option
from gpuexp.support.keys import key, one_of, positive
from gpuexp.workloads.base import Shape
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec

_GPU_SHAPE, _CPU_SHAPE = Shape(m=2048, n=16384, k=4096, batch=4), Shape(m=128, n=1024, k=256)
_OF_TRAINING = {"power_capped": "Real training meets the same limit, so this is its rate."}


def block_shape(asked: Option, on_gpu: bool) -> Shape:
    """m is the tokens of a sequence, k the model's width, and n the MLP's hidden width."""
    default = _GPU_SHAPE if on_gpu else _CPU_SHAPE
    m, k, batch = (asked.get(name) or default[name] for name in ("m", "k", "batch"))
    return Shape(m, asked.get("n") or k * default.n // default.k, k, batch)


def weight_elements(shape: Shape) -> int:
    return 4 * shape.k * shape.k + 2 * shape.n * shape.k


def held_elements(shape: Shape, is_training: bool) -> int:
    """A lower bound: the weights, and the activations that exist at once."""
    activations = shape.batch * shape.m * (6 * shape.k + 2 * shape.n)
    return (2 if is_training else 1) * (weight_elements(shape) + activations)


class Transformer(BuiltInWorkload):
    mode: str = key(
        "forward, or train for forward and backward",
        one_of("forward", "train"),
        default="forward",
        role="job",
    )
    compile: bool = key("Run through torch.compile", default=False)
    causal: bool = key("Mask attention to earlier tokens", default=False)
    heads: int | None = key(
        "Attention heads; null makes each 128 wide, or wider to fit", positive, is_open=True
    )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(
            variant_key="mode",
            remedies=_OF_TRAINING if self.mode == "train" else {},
            # After a few shapes in one process, torch gives up compiling.
            needs_own_process=bool(self.compile),
        )

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        sizes = block_shape(shape, on_gpu)
        held_bytes = element_bytes * held_elements(sizes, self.mode == "train")
        return Cost(flops=self.model_flops(sizes), memory_bytes=held_bytes)

    def model_flops(self, shape: Shape) -> int:
        """Products only, with no masked pair and nothing that a kernel recomputes."""
        pairs = shape.m * (shape.m + 1) // 2 if self.causal else shape.m**2
        forward = shape.batch * (2 * shape.m * weight_elements(shape) + 4 * pairs * shape.k)
        return 3 * forward if self.mode == "train" else forward
