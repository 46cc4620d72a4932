"""Fits a card's rates to the measured times of single operators."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy
from scipy.optimize import least_squares

from gpuexp.estimating.card_model import CardModel, Rates
from gpuexp.estimating.operators import Operator

# Where the fit of a product starts from, for a figure that the default leaves at 0.
_STARTS = {"depth": 50, "small_tiles": 0.1, "throttle": 0.1}
# A figure that the times do not decide stays near its default. Doubling it costs as much as an
# error of about 2% in one time.
_PULL_TO_DEFAULT = 0.03
# Larger errors count less than by their square, since some shapes get a poor kernel.
_USUAL_ERROR = 0.05
# Shorter loads say nothing of the power limit.
_LEAST_THROTTLED_S = 0.02


class Case(NamedTuple):
    """One measured call. It may launch several kinds of kernel."""

    operators: Mapping[Operator, float]
    time_s: float
    # For how long it ran back to back.
    run_s: float


def fit(model: CardModel, cases: Sequence[Case], latency_factor: float = 3) -> CardModel:
    """Kinds are fitted in the defaults' order. A case counts towards the last of its kinds.

    A latency may become this many times its default. Times that include the host's need more.
    """
    order, by_key = list(model.defaults), dict[tuple[int, str], list[Case]]()
    for case in cases:
        last = max((order.index(one.kind), one.key) for one in case.operators)
        by_key.setdefault(last, []).append(case)
    for (_, key), own in sorted(by_key.items()):
        rates = _fit_kind(model, key, own, latency_factor)
        model = replace(model, fitted={**model.fitted, key: rates})
    return model


def error_of(model: CardModel, case: Case) -> float:
    """The logarithm of the estimated over the measured time."""
    times = model.step_times(case.operators, case.run_s, is_cached=False).values()
    return math.log(sum(part.total_s for part in times) / case.time_s)


def _fit_kind(model: CardModel, key: str, cases: Sequence[Case], latency_factor: float) -> Rates:
    default = model.rates(*key.split())
    is_product = any(one.is_product for one in cases[0].operators if one.key == key)
    figures = {
        name: value or _STARTS.get(name, 0) * is_product for name, value in asdict(default).items()
    }
    free = {name: value for name, value in figures.items() if 0 < value < math.inf}
    if max(case.run_s for case in cases) < _LEAST_THROTTLED_S:
        free.pop("throttle", None)

    def rates_at(logarithms: Any) -> Rates:
        values = numpy.exp(logarithms) * [*free.values()]
        return replace(default, **dict(zip(free, map(float, values), strict=True)))

    def errors(logarithms: Any) -> list[float]:
        trial = replace(model, fitted={**model.fitted, key: rates_at(logarithms)})
        return [*(error_of(trial, case) for case in cases), *_PULL_TO_DEFAULT * logarithms]

    most_gb_s = min(1.3 * default.gb_s, model.card.bandwidth_gb_s)
    # Or these would stand in for whatever the formula lacks.
    limits = {
        "throttle": (1e-3, 1),
        "gb_s": (0.7 * default.gb_s, most_gb_s) if is_product else (1, model.card.bandwidth_gb_s),
        "latency_us": (min(1, default.latency_us / 2), latency_factor * default.latency_us),
    }
    factors: Any = [
        numpy.divide(limits[name], value) if name in limits else (1e-3, 30)
        for name, value in free.items()
    ]
    least, most = numpy.log(factors).T
    # From a start on a bound, scipy's first step is so short that it stops there.
    start = numpy.zeros(len(free)).clip(least + _USUAL_ERROR, most - _USUAL_ERROR)
    found = least_squares(errors, start, bounds=(least, most), loss="soft_l1", f_scale=_USUAL_ERROR)
    return Rates(**{name: float(f"{v:.3g}") for name, v in asdict(rates_at(found.x)).items()})
