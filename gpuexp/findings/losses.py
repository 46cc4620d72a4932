"""What do the faults that `explain` found cost the step, and what would mend each?"""

from collections.abc import Callable

from gpuexp.results.record import Record, flat_config
from gpuexp.results.sizes import sizes_of
from gpuexp.results.stored import Loss
from gpuexp.traces.operators.loss_messages import aligned, loss_sentence, usual_remedy
from gpuexp.workloads.advice import if_lacking, own_remedy, try_one_of


def losses_in(record: Record) -> dict[str, Loss]:
    """By code, the largest first."""
    return {loss["code"]: loss for loss in record.method.get("explain", {}).get("losses", ())}


def _message(
    record: Record, code: str, remedy: Callable[[Loss], str | None] = lambda _: None
) -> str | None:
    if (loss := losses_in(record).get(code)) is None:
        return None
    advice = own_remedy(record, code) or remedy(loss) or usual_remedy(loss)
    return f"{loss_sentence(loss, record.metrics['time_s'])} {advice}"


def launch_gaps(record: Record) -> str | None:
    def remedy(loss: Loss) -> str | None:
        graph = if_lacking(record, "timer=graph", " for the rate in a CUDA graph")
        return None if loss["names"] else try_one_of(graph).strip()

    return _message(record, "launch_gaps", remedy)


def sync_in_step(record: Record) -> str | None:
    return _message(record, "sync_in_step")


def misaligned_size(record: Record) -> str | None:
    def remedy(loss: Loss) -> str | None:
        config = flat_config(record)
        sizes = {f"shape.{name}": size for name, size in sizes_of(record.config["shape"]).items()}
        sizes |= {key: size for key, size in config.items() if key.startswith("workload.")}
        sizes |= record.method.get("adjustable_sizes", {})
        keys = [key for key, size in sizes.items() if size == loss["size"]]
        overrides = " ".join(f"{key}={aligned(loss['size'])}" for key in keys)
        return overrides and f"Try {overrides}."

    return _message(record, "misaligned_size", remedy)


def unfused_chains(record: Record) -> str | None:
    return _message(record, "unfused_chains")


def slow_attention(record: Record) -> str | None:
    return _message(record, "slow_attention")


LOSSES = (launch_gaps, sync_in_step, misaligned_size, unfused_chains, slow_attention)
