"""Findings on torch.compile: recompilations and graph breaks."""

from gpuexp.results.record import Record
from gpuexp.support.units import counted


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
