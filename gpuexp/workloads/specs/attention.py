"""The spec of workload=attention."""

from dataclasses import dataclass

from gpuexp.results.stored import Option
from gpuexp.support.keys import ComponentSchema, key, one_of, positive
from gpuexp.workloads.specs.model import SDPA_BACK_ENDS
from gpuexp.workloads.specs.spec import Size, WorkloadSpec

_MASKS = ("none", "causal", "window")


@dataclass
class AttentionSchema(ComponentSchema):
    back_end: str = key(
        "auto; torch's flash, efficient, cudnn or math; or unfused, as separate operators",
        one_of("auto", *SDPA_BACK_ENDS, "unfused"),
    )
    mask: str = key(
        "none, causal, or window for the latest workload.window tokens", one_of(*_MASKS)
    )
    window: int = key("Under mask=window, how many tokens each sees, itself included", positive)
    mode: str = key("forward, or train for forward and backward", one_of("forward", "train"))


def _remedies(option: Option) -> dict[str, str]:
    is_unfused = option["back_end"] in ("unfused", "math")
    fuse = "Try workload.back_end=auto."
    if is_unfused:
        return dict.fromkeys(("slow_attention", "unfused_chains", "latency_bound"), fuse)
    return {"latency_bound": "Another workload.back_end may be faster."}


SPEC = WorkloadSpec(
    name="attention",
    target="gpuexp.workloads.attention.Attention",
    keys=AttentionSchema,
    sizes={
        "tokens": Size("A sequence's length; null is 4,096 (CPU: 128)"),
        "heads": Size("Heads of queries", 16),
        "kv_heads": Size("Heads of keys and values; null is as many as of queries"),
        "head_size": Size("A head's width", 128),
    },
    judges_its_error=True,
    variant_key="back_end",
    job_key="mode",
    remedies=_remedies,
)
