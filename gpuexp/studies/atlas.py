"""The atlas: the rates that healthy cards were measured to reach."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import truediv
from pathlib import Path
from typing import Any

from gpuexp.config import BUILT_IN_DIR
from gpuexp.config.yaml_text import parse_yaml, read_text
from gpuexp.errors import ConfigError, located
from gpuexp.hardware.peaks import Card, cards, product_name
from gpuexp.results.stored import Settings
from gpuexp.studies.atlas_settings import read_settings
from gpuexp.studies.sections import read_each, read_section
from gpuexp.support.words import did_you_mean

FOLDER, SUFFIX = "atlas", ".atlas.yaml"
_SHIPPED_DIR = BUILT_IN_DIR.parent / FOLDER
_RATES_KEY = re.compile(rb"^rates:", re.MULTILINE)


@dataclass(frozen=True)
class Rate:
    """A measured rate, which applies to every point that has all of these settings."""

    settings: dict[str, Any]
    metric: str
    value: float

    def __post_init__(self) -> None:
        if self.value <= 0:
            raise ConfigError("value must be above 0.")


@dataclass(frozen=True)
class Entry:
    """One card's results."""

    card: str
    sms: int
    rates: list[Rate]
    power_limit_w: float | None = None
    measured: str | None = None
    source: str | None = None
    software: dict[str, Any] = field(default_factory=dict)
    # It comes from the user's ./atlas, and not from the one that gpuexp ships.
    is_own: bool = False


def read_atlas() -> list[Entry]:
    own_dir = Path.cwd() / FOLDER
    folders = {own_dir.resolve(): True} | {_SHIPPED_DIR.resolve(): False}
    return [
        replace(_read_entry(path), is_own=is_own)
        for folder, is_own in folders.items()
        for path in sorted(folder.glob("[!.]*"))
        if _is_entry(path)
    ]


def _is_entry(path: Path) -> bool:
    """The folder's name is a common one, so it may hold other YAML files too."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    return path.stem.lower().endswith("atlas") or bool(_RATES_KEY.search(path.read_bytes()))


def _read_entry(path: Path) -> Entry:
    """Refuses any mistake, since ignoring it would silently use gpuexp's rate for the user's."""
    with located(str(path)):
        entry = read_section(Entry, parse_yaml(read_text(path)))
        rates = read_each(
            "rate", lambda r: replace(r, settings=read_settings(r.settings, r.metric)), entry.rates
        )
        return replace(entry, card=_card_name(entry), rates=rates)


def _card_name(entry: Entry) -> str:
    """The card's name as the driver gives it. An entry from `gpuexp atlas` has it already."""
    typed = product_name(entry.card)
    named = [
        card for card in cards() if typed in map(product_name, [*card.names, card.alias or ""])
    ]
    variants = [card for card in cards() if product_name(card.variant_of or "") == typed]
    if named and entry.sms not in [card.sms for card in (*named, *variants)]:
        raise ConfigError(f"sms is {entry.sms}, and {entry.card} has {named[0].sms}. Correct it.")
    if named:
        is_drivers_name = typed in map(product_name, named[0].names) and not named[0].variant_of
        return entry.card if is_drivers_name else named[0].variant_of or named[0].names[0]
    alike = [name for card in cards() if card.sms == entry.sms for name in card.names]
    if not entry.software and (hint := did_you_mean(typed, alike)):
        raise ConfigError(
            f"No known card is named '{entry.card}'.{hint} To add a new one, use gpuexp atlas."
        )
    return entry.card


def expected_rate(
    atlas: Sequence[Entry], card: str, sms: int | None, settings: Settings, metric: str
) -> float | None:
    """The lowest rate of a healthy card of this model. The user's entries replace the shipped."""
    found = [
        (not entry.is_own, rate.value)
        for entry in atlas
        if product_name(entry.card) == product_name(card) and entry.sms == sms
        for rate in entry.rates
        if rate.metric == metric
        and all(settings.get(key) == value for key, value in rate.settings.items())
    ]
    return min(found)[1] if found else None


def measured_ratio(
    atlas: Sequence[Entry], card: Card, other: Card, settings: Settings
) -> float | None:
    """One card's rate over the other's, at the best point with these settings that both have."""

    def rates_of(one: Card) -> Iterator[Rate]:
        names = [one.variant_of] if one.variant_of else one.names
        for entry in atlas:
            if product_name(entry.card) in map(product_name, names) and entry.sms == one.sms:
                yield from (r for r in entry.rates if settings.items() <= r.settings.items())

    pairs = [
        (here.value, there.value)
        for here, there in product(rates_of(card), rates_of(other))
        if all(there.settings.get(key, value) == value for key, value in here.settings.items())
    ]
    return truediv(*max(pairs)) if pairs else None
