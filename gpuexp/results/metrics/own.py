"""Adds the metrics of a user's step or plugin to a record, including its throughput."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from gpuexp.errors import UnsupportedError
from gpuexp.results.metrics.metric import Metric, cost, half_width, name_of, rate
from gpuexp.results.metrics.registry import METRICS, describe
from gpuexp.results.record import Record

# A number, or a function of the record's other metrics that gives one.
Value = float | Callable[[Mapping[str, float]], float]
# Columns of results.csv that are neither a metric nor a config key.
_OTHER_COLUMNS = ("point", "arm", "repeat", "status", "findings", "error", "device", "folder")


def require_free_names(metrics: Iterable[Metric | str], config_keys: Iterable[str]) -> None:
    """Refuses a name that is not valid, or that a built-in metric or a config key has."""
    taken = {*METRICS, *_OTHER_COLUMNS, *config_keys}
    for name in map(name_of, metrics):
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
            raise ValueError(
                f"The step's metric {name!r} needs a name of letters, digits and '_', such as "
                "tokens_per_s. Put other text in its heading or its unit."
            )
        if name in taken:
            raise ValueError(f"The name of the step's metric {name} is taken. Choose another.")
        taken.add(name)


def declare(record: Record, metrics: Iterable[Metric | str]) -> None:
    """Stores each description in the record, since reading results runs no user code."""
    for metric in metrics:
        if isinstance(metric, Metric) and metric.name not in METRICS:
            record.method.setdefault("metrics", {})[metric.name] = metric.as_stored()


def add_own_metrics(record: Record, values: Mapping[Any, Value]) -> None:
    """Evaluates them in order, so each can use earlier ones. One that fails is left out."""
    for key, value in values.items():
        metric = key if isinstance(key, Metric) else Metric(key)
        declare(record, [metric])
        if metric.name in record.metrics:
            raise ValueError(f"Both the step and a plugin report {metric.name}. Rename one.")
        inputs = _Inputs(record.metrics)
        try:
            record.metrics[metric.name] = _evaluate(value, inputs, record)
        except UnsupportedError as error:
            record.unavailable[metric.name] = str(error)
            continue
        if callable(value) and not (metric.exact or metric.interval_from):
            _add_interval(record, metric, value, inputs.names_read)


class _Inputs(dict[str, float]):
    """A copy of the metrics that notes which of them are read."""

    def __init__(self, metrics: Mapping[str, float]) -> None:
        super().__init__(metrics)
        self.names_read: set[str] = set()

    def __getitem__(self, name: str) -> float:
        self.names_read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.names_read.add(name)
        return super().get(name, default)


def _evaluate(value: Value, inputs: _Inputs, record: Record) -> float:
    """Raises UnsupportedError, with the reason, if there is no number."""
    try:
        number = value(inputs) if callable(value) else value
        number = number if type(number) is int else float(number)  # JSON takes no NumPy scalar
        is_finite = math.isfinite(number)
    except UnsupportedError:
        raise
    except Exception as error:
        if lacking := sorted(inputs.names_read - inputs.keys(), key=str):
            why = record.unavailable.get(lacking[0], "'gpuexp list metrics' shows the names.")
            raise UnsupportedError(f"It needs {lacking[0]}, which is absent. {why}") from error
        raise UnsupportedError(f"Computing it failed ({type(error).__name__}: {error}).") from error
    if not is_finite:
        raise UnsupportedError(f"It came out as {number}.")
    return number


def _add_interval(record: Record, metric: Metric, function: Value, names_read: set[str]) -> None:
    """Estimates an interval by moving each input metric to the ends of its own interval.

    The effects are added up, which can only widen the interval.
    """
    value, half_widths = record.metrics[metric.name], []
    for name in sorted(names_read & record.metrics.keys()):
        input_half_width = record.metrics.get(describe(name, [record]).interval_from)
        if input_half_width is None:
            continue
        factors = (1 + input_half_width, 1 / (1 + input_half_width))
        moved = (record.metrics | {name: record.metrics[name] * factor} for factor in factors)
        try:
            ends = [_evaluate(function, _Inputs(inputs), record) for inputs in moved]
        except UnsupportedError:
            return
        if any(end * value <= 0 for end in ends):  # a share of the value cannot describe that
            return
        half_widths.append(max(max(end / value, value / end) - 1 for end in ends))
    interval_name = f"{metric.name}_ci"
    if half_widths and interval_name not in record.metrics and interval_name not in METRICS:
        interval = half_width(interval_name, metric.name)
        declare(record, [replace(metric, interval_from=interval_name), interval])
        record.metrics[interval_name] = sum(half_widths)


def _rate(noun: str) -> Metric:
    unit = f"{noun}s/s"
    return rate(f"{noun}s_per_s", f"The step's {noun}s over time_s", unit, "Throughput", unit=unit)


def _energy(noun: str) -> Metric:
    name, meaning = f"energy_per_{noun}_j", f"energy_j over the step's {noun}s"
    return cost(name, meaning, title=f"Energy per {noun}", unit="J", interval_from="energy_ci")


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
