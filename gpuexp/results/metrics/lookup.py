"""Finds a metric's description: in the records that declare it, or among the built-in ones."""

from collections.abc import Iterable

from gpuexp.errors import ConfigError
from gpuexp.results.metrics.built_in import METRICS
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.record import Record

# A config key can be on an axis too. Other keys have their unit in their name.
_KEYS = {name: Metric(name, unit="B") for name in ("shape.bytes", "workload.bytes")}


def describe(name: str, records: Iterable[Record] = ()) -> Metric:
    """Finds a metric in the records or among the built-ins. An unknown one has no unit."""
    for record in records:
        if (stored := record.method.get("metrics", {}).get(name)) is not None:
            try:
                return Metric.from_stored(name, stored)
            except ValueError as error:
                raise ConfigError(f"Cannot read the record of {record.point}: {error}") from error
    return METRICS.get(name) or _KEYS.get(name) or Metric(name)


def own_metrics(records: Iterable[Record]) -> list[Metric]:
    """The metrics that a step or a plugin reported or declared, in order of first appearance."""
    found: dict[str, Metric] = {}
    for record in records:
        undeclared = (name for name in record.metrics if name not in METRICS)
        for name in (*record.method.get("metrics", {}), *undeclared):
            if name not in found:
                found[name] = describe(name, [record])
    return list(found.values())


def why_incomparable(name: str, records: Iterable[Record]) -> str | None:
    """A reason, if the records give this metric in different units."""
    units = {describe(name, [record]).unit for record in records if name in record.metrics}
    if len(units) < 2:
        return None
    listed = " and ".join(sorted(unit or "no unit" for unit in units))
    return f"The points give {name} in different units: {listed}."
