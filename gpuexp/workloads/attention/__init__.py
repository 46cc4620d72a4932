"""Attention alone: softmax(Q·Kᵀ/√d)·V, forward or with its gradients."""

from gpuexp.support.keys import key, one_of, positive
from gpuexp.workloads.spec import BuiltInWorkload, Size, WorkloadSpec

SDPA_BACK_ENDS = ("flash", "efficient", "cudnn", "math")


class Attention(BuiltInWorkload):
    back_end: str = key(
        "auto; torch's flash, efficient, cudnn or math; or unfused, as separate operators",
        one_of("auto", *SDPA_BACK_ENDS, "unfused"),
        default="auto",
    )
    mask: str = key(
        "none, causal, or window for the latest workload.window tokens",
        one_of("none", "causal", "window"),
        default="none",
    )
    window: int = key(
        "Under mask=window, how many tokens each sees, itself included", positive, default=1024
    )
    mode: str = key(
        "forward, or train for forward and backward",
        one_of("forward", "train"),
        default="forward",
        role="job",
    )

    def spec(self) -> WorkloadSpec:
        remedies = {"latency_bound": "Another workload.back_end may be faster."}
        if self.back_end in ("unfused", "math"):
            codes = ("slow_attention", "unfused_chains", "latency_bound")
            remedies = dict.fromkeys(codes, "Try workload.back_end=auto.")
        return WorkloadSpec(
            sizes={
                "tokens": Size("A sequence's length; null is 4,096 (CPU: 128)"),
                "heads": Size("Heads of queries", 16),
                "kv_heads": Size("Heads of keys and values; null is as many as of queries"),
                "head_size": Size("A head's width", 128),
            },
            variant_key="back_end",
            remedies=remedies,
        )
