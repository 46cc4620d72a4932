"""Reads and writes the atlas's models of cards, and finds the cards that a user names."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import yaml

from gpuexp.config import BUILT_IN_DIR
from gpuexp.config.yaml_text import read_text
from gpuexp.errors import ConfigError
from gpuexp.estimating.card_model import CardModel, Default, Rates
from gpuexp.estimating.operators import COLLECTIVES
from gpuexp.hardware.peaks import Card, cards, cards_named, nearest_names, product_name
from gpuexp.studies.atlas import FOLDER
from gpuexp.support.words import did_you_mean, listed

SUFFIX = ".operators.yaml"
_DEFAULTS_FILE = BUILT_IN_DIR.parent / FOLDER / f"datasheet{SUFFIX}"


@dataclass(frozen=True)
class _Entry:
    card: str
    sms: int
    source: str
    operators: dict[str, Rates]
    # For a card that peaks.yaml lacks.
    datasheet: Card | None = None


def read_defaults() -> dict[str, Default]:
    return msgspec.yaml.decode(_DEFAULTS_FILE.read_bytes(), type=dict[str, Default])


def card_models() -> list[CardModel]:
    """The user's ./atlas adds cards and replaces rates. Its files count in their names' order."""
    defaults = read_defaults()
    models = [CardModel(card, defaults) for card in cards()]
    for folder in (_DEFAULTS_FILE.parent, Path(FOLDER)):
        for path in sorted(folder.glob(f"[!.]*{SUFFIX}")):
            for entry in [] if path.name == _DEFAULTS_FILE.name else _read_entries(path):
                _add(entry, models, path)
    return [_with_twins(model, models) for model in models]


def _read_entries(path: Path) -> list[_Entry]:
    try:
        return msgspec.convert(yaml.safe_load(read_text(path)), list[_Entry], strict=False)
    except (msgspec.ValidationError, yaml.YAMLError) as error:
        raise ConfigError(f"{path}: {error}. Correct it, or write it with gpuexp atlas.") from None


def _add(entry: _Entry, models: list[CardModel], path: Path) -> None:
    for key, rates in entry.operators.items():
        if (kind := key.partition(" ")[0]) not in models[0].defaults:
            hint = did_you_mean(kind, models[0].defaults)
            raise ConfigError(f"{path}: there is no kind of operator '{kind}'.{hint}")
        if not (rates.rate > 0 and rates.gb_s > 0 and all(v >= 0 for v in vars(rates).values())):
            raise ConfigError(f"{path}: {key} needs a rate and gb_s above 0, and none below 0.")
    if (found := model_of(models, entry.card, entry.sms)) is None:
        if entry.datasheet is None:
            raise ConfigError(f"{path}: no known card is '{entry.card}' with {entry.sms} SMs.")
        models.append(found := CardModel(entry.datasheet, models[0].defaults))
    models[models.index(found)] = replace(found, fitted={**found.fitted, **entry.operators})


def _with_twins(model: CardModel, models: Sequence[CardModel]) -> CardModel:
    """The same chip at the same clocks differs only in its memory, as a GH200 from an H200."""
    card, fitted = model.card, dict[str, Rates]()
    for twin in sorted(models, key=lambda m: -abs(m.card.bandwidth_gb_s - card.bandwidth_gb_s)):
        if (twin.card.sms, twin.card.tflops) == (card.sms, card.tflops):
            factor = card.bandwidth_gb_s / twin.card.bandwidth_gb_s
            rows = (row for row in twin.fitted.items() if not row[0].startswith(COLLECTIVES))
            fitted |= {key: replace(rates, gb_s=rates.gb_s * factor) for key, rates in rows}
    return replace(model, fitted=fitted | dict(model.fitted))


def model_of(models: Sequence[CardModel], name: str, sms: int | None = None) -> CardModel | None:
    """By the driver's name. The SM count tells a card from its variants and MIG slices."""
    for model in models:
        names = map(product_name, [*model.card.names, model.card.variant_of or ""])
        if product_name(name) in names and sms in (None, model.card.sms):
            return model
    return None


def model_named(typed: str, models: Sequence[CardModel]) -> CardModel:
    known = [model.card for model in models]
    if len(found := cards_named(typed, known)) == 1:
        return models[known.index(found[0])]
    if found:
        names = [card.names[0] for card in found]
        raise ConfigError(f"'{typed}': several cards match. Name one of {', '.join(names)}.")
    nearest = listed(nearest_names(typed, known))
    raise ConfigError(
        f"'{typed}': no such card is known. The nearest names are {nearest}. "
        "--on all shows every card, and experiment=calibration adds one."
    )


def entry_text(model: CardModel, source: str) -> str:
    def figures(rates: Rates) -> dict[str, float]:
        return {name: value for name, value in asdict(rates).items() if value or "us" in name}

    card = model.card
    entry: dict[str, Any] = {"card": card.names[0], "sms": card.sms, "source": source}
    if card not in cards():
        entry["datasheet"] = {name: value for name, value in asdict(card).items() if value}
    entry["operators"] = {key: figures(rates) for key, rates in model.fitted.items()}
    return yaml.safe_dump([entry], sort_keys=False, default_flow_style=None, width=200)
