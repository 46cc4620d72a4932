"""The findings of workload=model."""

from gpuexp.results.record import Record
from gpuexp.support.units import counted, format_bytes
from gpuexp.workloads.model.sources import OWN, split_source


def one_rank_only(record: Record) -> str | None:
    workload = record.config["workload"]
    if not workload.get("one_rank"):
        return None
    sent = format_bytes(record.metrics.get("sent_bytes", 0))
    return (
        f"This is rank 0 of {workload['ranks']}, with nothing sent. Its figures are one card's. "
        f"They leave out the time to send {sent} a step, and the memory of NCCL's buffers. "
        "Its loss and its outputs mean nothing."
    )


def text_only(record: Record) -> str | None:
    if not (why := record.method["model"].get("why_text_only")):
        return None
    return (
        f"The model ran on text alone, without its vision tower: {why}. Return it with its "
        "processor's inputs from a function, or set workload.images=0 if text is what you want."
    )


def error_of_random_weights(record: Record) -> str | None:
    workload = record.config["workload"]
    if "quantization_error" not in record.metrics or workload["weights"] != "random":
        return None
    if split_source(workload["source"])[0] == OWN:
        return None
    return (
        "Random weights amplify an error from layer to layer, several times as much as trained "
        "ones. To judge quantization_error, use workload.weights=pretrained."
    )


def no_scan_kernels(record: Record) -> str | None:
    if not record.method["model"].get("lacks_scan_kernels"):
        return None
    return (
        "Its recurrent layers ran as plain torch operators, which is slower and takes more memory "
        "than their fused kernels. Install mamba-ssm or flash-linear-attention, and causal-conv1d."
    )


def recompiled(record: Record) -> str | None:
    if not (count := int(record.metrics.get("recompilations", 0))):
        return None
    return (
        f"torch.compile compiled {counted(count, 'more graph')} after the warm-up, so the time may "
        "include compilation, or eager calls past the recompile limit. Something in the model "
        "changes between calls. To see what in the point's output.log, set TORCH_LOGS=recompiles."
    )


def graph_breaks(record: Record) -> str | None:
    if not (reasons := record.method["model"].get("graph_break_reasons")):
        return None
    breaks = counted(int(record.metrics["graph_breaks"]), "graph break")
    return (
        f"torch.compile hit {breaks} ({reasons[0].rstrip('.')}), and cannot fuse kernels across a "
        "break. To list them in the point's output.log, set TORCH_LOGS=graph_breaks."
    )
