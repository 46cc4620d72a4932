"""Works out a study's derived quantities for one record."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from gpuexp.results.folder.sweep import FinishedPoint
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.record import flat_config
from gpuexp.results.stored import Settings
from gpuexp.studies.layout import Derived


def with_derived(point: FinishedPoint, derived: Sequence[Derived]) -> FinishedPoint:
    """The point with a copy of its record, to which they are added as a step's metrics are."""
    stored = point.record
    if not derived or stored.status != "ok":
        return point
    record = replace(
        stored,
        metrics=dict(stored.metrics),
        unavailable=dict(stored.unavailable),
        method={**stored.method, "metrics": dict(stored.method.get("metrics", {}))},
    )
    settings = flat_config(record)
    new = (one for one in derived if one.name not in record.metrics)
    add_own_metrics(record, {one.metric: partial(_value, one, settings) for one in new})
    return replace(point, record=record)


def _value(derived: Derived, settings: Settings, metrics: Mapping[str, float]) -> float:
    def number(factor: float | str) -> float:
        if not isinstance(factor, str):
            return factor
        setting = settings.get(factor)
        return setting if isinstance(setting, int | float) else metrics[factor]

    return math.prod(map(number, derived.multiply)) / math.prod(map(number, derived.divide))
