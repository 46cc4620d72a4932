"""Findings on the time that `explain` shows a step to lose, and how to win it back."""

from gpuexp.results.record import Record, flat_keys
from gpuexp.results.sizes import sizes_of
from gpuexp.results.stored import Loss
from gpuexp.traces.operators.loss_messages import MIN_SHARE, aligned, loss_message
from gpuexp.workloads.advice import if_lacking, own_remedy, try_one_of
from gpuexp.workloads.spec import Rule


def losses_in(record: Record) -> dict[str, Loss]:
    """By code, the largest first."""
    losses = {loss["code"]: loss for loss in record.method.get("explain", {}).get("losses", ())}
    # A wait that was timed in every step is better known than one in a few traced steps.
    wait_s = record.metrics.get("data_wait_s", 0)
    if wait_s > MIN_SHARE * record.metrics.get("time_s", 0):
        names = losses.get("data_starved", {"names": []})["names"]
        timed = Loss(code="data_starved", time_s=wait_s, spent_s=wait_s, count=1, names=names)
        losses["data_starved"] = timed
    return dict(sorted(losses.items(), key=lambda item: -item[1]["time_s"]))


def _override_to_try(record: Record, loss: Loss) -> str:
    if loss["code"] == "launch_gaps" and not loss["names"]:
        return try_one_of(if_lacking(record, "timer=graph", " to time it in a CUDA graph")).strip()
    if loss["code"] != "misaligned_size":
        return ""
    sizes = {f"shape.{name}": size for name, size in sizes_of(record.config["shape"]).items()}
    sizes |= {key: v for key, v in flat_keys(record.config).items() if key.startswith("workload.")}
    sizes |= record.method.get("adjustable_sizes", {})
    keys = [key for key, size in sizes.items() if size == loss["size"]]
    return try_one_of(" ".join(f"{key}={aligned(loss['size'])}" for key in keys)).strip()


def _rule_for(code: str) -> Rule:
    def rule(record: Record) -> str | None:
        if (loss := losses_in(record).get(code)) is None:
            return None
        advice = own_remedy(record, code) or _override_to_try(record, loss)
        return loss_message(loss, record.metrics["time_s"], advice)

    rule.__name__ = code
    return rule


_CODES = ("launch_gaps", "sync_in_step", "misaligned_size", "unfused_chains", "slow_attention")
data_starved = _rule_for("data_starved")
LOSSES = [data_starved, *map(_rule_for, ("slow_logging", "slow_host_code", *_CODES))]
