"""Did torch.compile do to a model what its user would expect?"""

from gpuexp.results.record import Record
from gpuexp.support.units import counted


def recompiled(record: Record) -> str | None:
    if not (count := int(record.metrics.get("recompilations", 0))):
        return None
    return (
        f"torch.compile made {counted(count, 'more graph')} after its warm-up, so the time may "
        "hold compiling, or eager calls once it gave up. Something in the model changes from call "
        "to call: TORCH_LOGS=recompiles writes what into the point's output.log."
    )


def graph_breaks(record: Record) -> str | None:
    if not (reasons := record.method["model"].get("graph_break_reasons")):
        return None
    breaks = counted(int(record.metrics["graph_breaks"]), "graph break")
    return (
        f"torch.compile counts {breaks} ({reasons[0].rstrip('.')}), and fuses "
        "nothing across one. TORCH_LOGS=graph_breaks writes each into the point's output.log."
    )
