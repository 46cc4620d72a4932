"""What is shown of models beside their rates: their memory, and what compiling them took."""

from collections.abc import Sequence

from gpuexp.analysis.points import PooledPoint
from gpuexp.reporting.cells import Columns, Table, cells_of
from gpuexp.workloads.model.metrics import MEMORY_PARTS, OF_MODELS


def model_table(points: Sequence[PooledPoint]) -> Table | None:
    if not (models := [p for p in points if p.records and "model" in p.records[0].method]):
        return None

    def count(name: str) -> Columns[PooledPoint]:
        return {
            name.replace("_", " "): lambda p: f"{p.value(name):,.0f}" if p.values(name) else "-"
        }

    def amount(name: str, heading: str) -> Columns[PooledPoint]:
        metric = OF_MODELS[name]
        return {heading: lambda p: metric.text(p.value(name)) if p.values(name) else "-"}

    def compiling(point: PooledPoint) -> str:
        """Later processes find the first one's work in the compiler's cache."""
        first = point.records[0]
        if "compile_time_s" not in first.metrics:
            return "-"
        cached = ", from cache" if first.method["model"].get("graphs_from_cache") else ""
        return OF_MODELS["compile_time_s"].text(first.metrics["compile_time_s"]) + cached

    columns = count("parameters")
    for part in MEMORY_PARTS:
        columns |= amount(part.name, part.name.removesuffix("_bytes"))
    columns |= {"compiling": compiling} | count("graph_breaks")
    labels = {"point": [point.short_label() for point in models]} if len(points) > 1 else {}
    return Table("Memory", labels, cells_of(models, columns))
