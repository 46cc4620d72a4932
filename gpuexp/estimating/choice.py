"""Prices, targets, and the card and point that meet the targets for the least."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gpuexp.analysis.points import grouped
from gpuexp.errors import ConfigError
from gpuexp.estimating.estimates import Estimate
from gpuexp.results.stored import Option
from gpuexp.support.units import parse_quantity
from gpuexp.workloads.lookup import settings_with_role, subjects_of

# What a target may bound, with its unit.
_TARGETS = {"time_s": "s", "peak_memory_bytes": "B", "dollars_per_million": ""}


def read_price(text: str) -> tuple[str, float]:
    card, _, typed = text.rpartition("=")
    if card and (dollars := _positive(typed.removesuffix("/h"), "")):
        return card, dollars
    raise ConfigError(f"--price '{text}': write CARD=DOLLARS_AN_HOUR, as in L4=0.80.")


def read_target(text: str) -> tuple[str, float]:
    metric, _, typed = text.replace(" ", "").partition("=")
    if metric in _TARGETS and (most := _positive(typed, _TARGETS[metric])):
        return metric, most
    raise ConfigError(
        f"--at-most '{text}': write time_s=25ms, peak_memory_bytes=20GiB or "
        "dollars_per_million=0.5, with a value of your own above 0."
    )


def _positive(text: str, unit: str) -> float | None:
    quantity, value = parse_quantity(text), 0.0
    with suppress(ValueError):
        value = quantity.value if quantity and quantity.unit == unit else float(text.strip(" $"))
    return value if 0 < value < math.inf else None


def choose(
    jobs: Sequence[tuple[str, Estimate]], prices: Mapping[str, float], targets: Mapping[str, float]
) -> list[list[Estimate]]:
    """Adds costs, and ranks: what meets the targets comes first, by cost or else by rate.

    The points of one job compete, if all count tokens, or all items. Any other is ranked alone.
    """
    for _, one in jobs:
        if one.time_s and one.on in prices:
            one.dollars_per_million = prices[one.on] * one.cards / 3600 / one.rate * 1e6
        met = [getattr(one, name) and getattr(one, name) <= most for name, most in targets.items()]
        met += [one.fits is not False, one.time_s and True]
        one.meets_targets = False if False in met else None if None in met else True
    compete = {
        job: {one.unit for one in own if one.time_s} in ({"tokens"}, {"items"})
        for job, own in grouped(jobs).items()
    }
    groups = grouped((job if compete[job] else one.point, one) for job, one in jobs).values()
    return [sorted(group, key=_rank) for group in groups]


def job_of(option: Option) -> str:
    """What a workload does, whatever its sizes: a cheap prefill is no answer for decoding."""
    return repr((option["name"], subjects_of(option), settings_with_role(option, "job")))


def _rank(one: Estimate) -> tuple[float, ...]:
    """Where the host sets the time, cards tie, and the one whose own work is briefest leads."""
    cost, gpu_s = one.dollars_per_million or math.inf, sum(one.kinds_s.values())
    return not one.meets_targets, one.fits is False, cost, -one.rate, gpu_s


def is_sure(one: Estimate, targets: Mapping[str, float]) -> bool:
    """Whether the slow end of its range meets the targets too."""
    slowdown, timed = (one.high_s or 0) / (one.time_s or 1), targets.keys() - {"peak_memory_bytes"}
    return all(getattr(one, metric) * slowdown <= targets[metric] for metric in timed)
