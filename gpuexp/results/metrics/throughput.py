"""The metrics of a step that says how many tokens or items it handles."""

import math
from collections.abc import Mapping
from numbers import Real

from gpuexp.results.metrics.metric import Metric, rate, unlisted
from gpuexp.results.metrics.own import Value


def _rate(noun: str) -> Metric:
    return rate(f"{noun}s_per_s", f"The step's {noun}s over time_s", f"{noun}s/s", "Throughput")


def _energy(noun: str) -> Metric:
    return unlisted(
        f"energy_per_{noun}_j",
        f"energy_j over the step's {noun}s",
        unit="J",
        better="lower",
        title=f"Energy per {noun}",
        interval_from="energy_ci",
    )


_NOUNS = ("token", "item")
# A table or an answer leads with the first of these that it has.
THROUGHPUTS = tuple(_rate(noun).name for noun in _NOUNS)
# They are added to a record like a step's own metrics, so a step may also report them itself.
PER_UNIT = {metric.name: metric for noun in _NOUNS for metric in (_rate(noun), _energy(noun))}


def require_count(name: str, count: object) -> None:
    is_number = isinstance(count, Real) and not isinstance(count, bool)
    if count is not None and not (is_number and 0 < float(count) < math.inf):  # type: ignore[arg-type]
        raise ValueError(f"Step({name}={count!r}): it must be a number above 0, for one call.")


def per_unit_metrics(
    measured: Mapping[str, float], tokens: float | None, items: float | None
) -> dict[Metric, Value]:
    values: dict[Metric, Value] = {}
    for noun, count in zip(_NOUNS, (tokens, items), strict=True):
        if count:
            values[_rate(noun)] = count / measured["time_s"]
        if count and "energy_j" in measured:
            values[_energy(noun)] = measured["energy_j"] / count
    return values
