"""A device's peak rates, from the table or from the user."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from gpuexp.hardware.gpu import DeviceInfo

_TENSORS_SHARE, _CONTEXT_GIB = 0.95, 0.5


@dataclass(frozen=True)
class Card:
    """A row of peaks.yaml."""

    names: list[str]
    sms: int
    clock_mhz: float
    bandwidth_gb_s: float
    tflops: dict[str, float]
    tensor_clock_mhz: float | None = None
    memory_gib: float | None = None
    # Given only where the L2 cache is large enough to hold a step's activations.
    l2_mib: float = 0
    # ECC is on by default, and takes a sixteenth of its memory.
    has_inline_ecc: bool = False
    # What people call it, where the driver's name does not say.
    alias: str | None = None
    # The card may run at up to about this many times clock_mhz.
    boost: float = 1.0
    # The driver reports it under this other card's name. Only the SM count tells them apart.
    variant_of: str | None = None
    # Published measurements of large matrix products, by dtype.
    public_tflops: dict[str, float] = field(default_factory=dict)
    # Some servers connect it with as few PCIe lanes as this, by design.
    least_lanes: int | None = None

    @property
    def room_bytes(self) -> float:
        """What torch's tensors can take, beside the driver, a context and the allocator's gaps."""
        total_gib = (self.memory_gib or 0) * (15 / 16 if self.has_inline_ecc else 1)
        return max(0.0, _TENSORS_SHARE * total_gib - _CONTEXT_GIB) * 2**30

    def rated_clock_mhz(self, dtype: str) -> float:
        if dtype in ("fp64", "fp32") or self.tensor_clock_mhz is None:
            return self.clock_mhz
        return self.tensor_clock_mhz

    def ceiling_tflops(self, dtype: str, rated_tflops: float, top_clock_mhz: float) -> float:
        """Scales a peak from the clock at which it is rated to the card's top clock."""
        return rated_tflops * top_clock_mhz / self.rated_clock_mhz(dtype)


@dataclass(frozen=True)
class Peak:
    tflops: float
    # Cards boost past their rated clock, so only a rate above this is impossible.
    ceiling_tflops: float
    source: str
    rated_clock_mhz: float | None = None


@cache
def cards() -> list[Card]:
    rows = yaml.safe_load(Path(__file__).with_name("peaks.yaml").read_text(encoding="utf-8"))
    return [Card(**row) for row in rows]


def product_name(name: str) -> str:
    return name.strip().lower().removeprefix("nvidia ")


def find_card(device: DeviceInfo) -> Card | None:
    """The table's row for a device, or None.

    The SM count must match too, since MIG slices and cut-down variants keep the product's name.
    """
    for card in cards():
        names = [card.variant_of] if card.variant_of else card.names
        named = product_name(device["name"]) in map(product_name, names)
        if named and device.get("sm_count") == card.sms:
            return card
    return None


def rated_sms(device: DeviceInfo) -> int | None:
    """The SMs that a whole card of this name has, or None if the table lacks it."""
    name = product_name(device["name"].partition(" MIG ")[0])
    named = (card for card in cards() if name in map(product_name, card.names))
    card = find_card(device) or next(named, None)
    return card.sms if card else None


def name_includes(name: str, part: str) -> bool:
    """Whether `name` holds every word of `part`. Words match whole: "A10" is not in "A100"."""
    name_words, words = (set(re.findall(r"[a-z0-9]+", product_name(text))) for text in (name, part))
    return bool(words) and words <= name_words


def cards_named(typed: str, known: Sequence[Card] = ()) -> list[Card]:
    """The card with exactly this name, or else every card whose name holds all of its words.

    A name that fits both a card and its variant means the card.
    """
    known = known or cards()
    named = [(card, name) for card in known for name in (*card.names, card.alias) if name]
    exact = [card for card, name in named if product_name(typed) == product_name(name)]
    found = exact or [card for card, name in named if name_includes(name, typed)]
    names = {name for card in found for name in card.names}
    return [card for card in known if card in found and card.variant_of not in names]


def nearest_names(typed: str, known: Sequence[Card]) -> list[str]:
    def likeness(name: str) -> float:
        one, other = (re.sub(r"\W|tesla|geforce", "", product_name(text)) for text in (typed, name))
        return SequenceMatcher(None, one, other).ratio()

    return sorted((card.names[0] for card in known), key=likeness, reverse=True)[:3]


def _override(device: DeviceInfo, overrides: Mapping[str, Any], key: str) -> float | None:
    """The value of peaks.KEY, unless peaks.product says that it is for another card."""
    product = overrides.get("product")
    if product and product_name(product) != product_name(device["name"]):
        return None
    return overrides.get(key)


def compute_peak(
    device: DeviceInfo,
    dtype: str,
    overrides: Mapping[str, Any],
    fp16_accumulation: bool = False,
) -> Peak | None:
    if tflops := _override(device, overrides, dtype):
        return Peak(tflops, tflops, f"peaks.{dtype}")
    card = find_card(device)
    if card is None or dtype not in card.tflops:
        return None
    tflops = card.tflops[dtype]
    if dtype == "fp16" and fp16_accumulation:
        tflops = card.tflops.get("fp16_accumulate", tflops)
    max_clock_mhz = max(device.get("max_sm_clock_mhz") or 0, card.clock_mhz)
    ceiling_tflops = card.ceiling_tflops(dtype, tflops, max_clock_mhz)
    return Peak(tflops, ceiling_tflops, "datasheet", card.rated_clock_mhz(dtype))


def peak_bandwidth_gb_s(device: DeviceInfo, overrides: Mapping[str, Any]) -> float | None:
    card = find_card(device)
    from_table = card.bandwidth_gb_s if card else None
    return _override(device, overrides, "bandwidth_gb_s") or from_table
