"""Prices, targets, and the card and point that meet the targets for the least."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gpuexp.errors import ConfigError
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import model_named
from gpuexp.estimating.estimates import Estimate
from gpuexp.support.units import parse_quantity
from gpuexp.support.words import did_you_mean

# What a target may bound, with its unit.
TARGETS = {"time_s": "s", "peak_memory_bytes": "B", "dollars_per_million": ""}


def read_prices(texts: Sequence[str], models: Sequence[CardModel]) -> dict[str, float]:
    """Dollars an hour, by the card's name."""
    prices: dict[str, float] = {}
    for text in texts:
        typed, _, price = text.rpartition("=")
        if not (typed and (dollars := _positive(price.strip().strip("$").removesuffix("/h"), ""))):
            raise ConfigError(f"--price '{text}': write CARD=DOLLARS_AN_HOUR, as in L4=0.80.")
        name = model_named(typed, models, "--price").card.names[0]
        if prices.setdefault(name, dollars) != dollars:
            raise ConfigError(f"--price gives {name} two prices. Keep one.")
    return prices


def read_targets(texts: Sequence[str]) -> dict[str, float]:
    targets: dict[str, float] = {}
    for text in texts:
        metric, _, typed = (part.strip() for part in text.partition("="))
        if metric not in TARGETS:
            hint = did_you_mean(metric, TARGETS)
            raise ConfigError(f"--at-most '{text}': bound one of {', '.join(TARGETS)}.{hint}")
        if not (most := _positive(typed.strip("$"), TARGETS[metric])):
            raise ConfigError(
                f"--at-most '{text}': give a value above 0, as in time_s=25ms, "
                "peak_memory_bytes=20GiB or dollars_per_million=0.5."
            )
        targets[metric] = min(most, targets.get(metric, most))
    return targets


def _positive(text: str, unit: str) -> float | None:
    quantity, value = parse_quantity(text), 0.0
    with suppress(ValueError):
        value = quantity.value if quantity and quantity.unit == unit else float(text)
    return value if 0 < value < math.inf else None


def rate_of(one: Estimate) -> float:
    """Tokens, items or else steps a second."""
    return one.tokens_per_s or one.items_per_s or 1 / (one.time_s or math.inf)


def judge(one: Estimate, prices: Mapping[str, float], targets: Mapping[str, float]) -> None:
    if one.time_s and one.on in prices:
        one.dollars_per_million = prices[one.on] * one.cards / 3600 / rate_of(one) * 1e6
    values = [(getattr(one, metric), most) for metric, most in targets.items()]
    if one.fits is False or any(value is not None and value > most for value, most in values):
        one.meets_targets = False
    elif one.time_s and all(value is not None for value, _ in values):
        one.meets_targets = True


def is_sure(one: Estimate, targets: Mapping[str, float]) -> bool:
    """Whether the slow end of its range meets the targets too."""
    slowdown = (one.high_s or 0) / (one.time_s or 1)
    timed = targets.keys() - {"peak_memory_bytes"}
    return all(getattr(one, metric) * slowdown <= targets[metric] for metric in timed)


def ranked(estimates: Sequence[Estimate]) -> list[Estimate]:
    """Those that fit and meet the targets: the cheapest first, and without a price the fastest."""
    meeting = (one for one in estimates if one.meets_targets)
    return sorted(meeting, key=lambda one: (one.dollars_per_million or math.inf, -rate_of(one)))
