"""How long an operator takes on a card. docs/guides/estimating.md explains the formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from gpuexp.errors import UnsupportedError
from gpuexp.estimating.operators import COLLECTIVES, Operator
from gpuexp.hardware.peaks import Card

_TILES = ((256, 128), (128, 128), (128, 64), (64, 64), (128, 16), (32, 32))
# cuBLAS splits a long sum among idle SMs, into parts of at least this depth.
_MIN_SPLIT_DEPTH = 1024
# Attention takes its queries in blocks, and its rates are for heads of this width.
_QUERY_BLOCK, _HEAD_WIDTH = 64, 128
# Loads and arithmetic overlap only in part: their times add up as this power.
_PRODUCT_OVERLAP, _OVERLAP = 3, 2
# The power limit has half of its effect on a load of this length.
_THROTTLE_DELAY_S = 0.1
# A step stays below the power limit if products take less than this share of it.
_COOL_SHARE = 0.2
# Of what an operator moves, at most this share is still in the L2, up to a quarter of its size.
_CACHED_SHARE, _CACHED_BYTES_A_MIB = 0.4, 2**18
_TWINS = {"fp16": "bf16", "bf16": "fp16"}


@dataclass(frozen=True)
class Rates:
    """What one kind of operator reaches on one card."""

    # Trillions a second: of FLOPs for a product, and else of elements.
    rate: float
    gb_s: float
    latency_us: float
    # A tile's or a row's start and end cost as much as this many further terms of its sum.
    depth: float = 0
    # How much slower a tile is that loads twice as much for each FLOP, or a head of half the width.
    small_tiles: float = 0
    # By how much the power limit lengthens a cycle of the clock, if a product runs all the time.
    throttle: float = 0
    # Fewer rows than this for each SM leave SMs idle, and take no less time.
    least_rows: float = 0


@dataclass(frozen=True)
class Default:
    """A row of atlas/datasheet.operators.yaml: a kind's rates on a card that has none measured."""

    like: str | None = None
    share: float = 1
    per_sm_cycle: float = math.inf
    bandwidth_share: float = 1
    fixed: dict[str, float] = field(default_factory=dict)
    is_assumed: bool = False


class Times(NamedTuple):
    total_s: float
    # The arithmetic of a product, which draws the power.
    product_s: float
    throttle: float
    bound: str
    # What the card's peaks allow.
    least_s: float


@dataclass(frozen=True)
class CardModel:
    card: Card
    defaults: Mapping[str, Default]
    # By an operator's key, such as "matmul bf16".
    fitted: Mapping[str, Rates] = field(default_factory=dict)

    @property
    def has_flash_attention(self) -> bool:
        """It came with Ampere, as bf16 did."""
        return "bf16" in self.card.tflops

    def dtype_for(self, dtype: str) -> str:
        if dtype in self.card.tflops:
            return dtype
        if dtype == "tf32":
            return "fp32"
        offered = ", ".join(name for name in self.card.tflops if "_" not in name)
        raise UnsupportedError(f"The card has no {dtype}. It has {offered}.")

    def has_measured(self, times: Mapping[Operator, Times]) -> bool:
        """Whether the rates were measured on which this work depends most."""
        assumed = {kind for kind, row in self.defaults.items() if row.is_assumed}
        assumed -= {key.split()[0] for key in self.fitted}
        assumed_s = sum(part.total_s for one, part in times.items() if one.kind in assumed)
        if assumed_s > sum(part.total_s for part in times.values()) / 4:
            return False
        main = max(times, key=lambda one: times[one].product_s, default=None)
        if main is None or not main.is_product:
            return bool(self.fitted)
        dtype = self.dtype_for(main.variant or "")
        return any(f"matmul {name}" in self.fitted for name in (dtype, _TWINS.get(dtype)))

    def rates(self, kind: str, variant: str | None = None) -> Rates:
        for name in (variant, _TWINS.get(variant or "", variant)):
            if rates := self.fitted.get(f"{kind} {name}" if name else kind):
                return rates
        if kind.endswith("aligned_matmul") and variant == "fp32":  # only tensor cores mind
            return self.rates("matmul", variant)
        default, card = self.defaults[kind], self.card
        if default.like:
            base = self.rates(default.like, variant)
        else:
            peak = self._sustained_tflops(variant or "") if kind == "matmul" else math.inf
            base = Rates(peak, card.bandwidth_gb_s, 0)
        sm_mhz = card.sms * card.clock_mhz
        most = default.per_sm_cycle * sm_mhz / (2e6 if variant == "tf32" else 1e6)
        rate, gb_s = default.share * base.rate, default.bandwidth_share * base.gb_s
        throttle = base.throttle * min(1, most / rate) ** 2 if base.throttle else 0
        derived = {"rate": min(rate, most), "gb_s": gb_s, "throttle": throttle}
        return replace(base, **derived | default.fixed)

    def _sustained_tflops(self, dtype: str) -> float:
        """A card that falls far short of one peak, for want of power, does so of the others too."""
        card = self.card
        if dtype in card.public_tflops:
            return card.public_tflops[dtype] / self.defaults["matmul"].share
        # A GeForce card's tensor cores reach their peak, at a clock halfway to its boost.
        if "fp16_accumulate" in card.tflops and dtype in ("tf32", "fp16", "bf16", "fp8"):
            return card.tflops[dtype] * math.sqrt(card.boost) / self.defaults["matmul"].share
        reached = [
            rates.rate / (1 + rates.throttle) / card.tflops[name] / self.defaults["matmul"].share
            for name in card.tflops
            if (rates := self.fitted.get(f"matmul {name}"))
        ]
        return card.tflops[dtype] * math.sqrt(min(reached, default=1))

    def _times(self, one: Operator, count: float, slowdown: float, is_cached: bool) -> Times:
        variant = self.dtype_for(one.variant or "") if one.is_product else one.variant
        rates, size_bytes = self.rates(one.kind, variant), one.bytes
        if is_cached and not variant:
            size_bytes -= min(_CACHED_SHARE * size_bytes, _CACHED_BYTES_A_MIB * self.card.l2_mib)
        work = _padded_work(one, rates, self.card.sms) * slowdown
        compute_s, memory_s = work / rates.rate / 1e12, size_bytes / rates.gb_s / 1e9
        power = _PRODUCT_OVERLAP if one.is_product else _OVERLAP
        busy_s = (compute_s**power + memory_s**power) ** (1 / power)
        latency_s = one.kernels * rates.latency_us / 1e6
        bound = "latency" if latency_s > max(compute_s, memory_s) else "memory"
        bound = "compute" if one.is_product and compute_s > max(memory_s, latency_s) else bound
        bound = "links" if one.kind in (*COLLECTIVES, "host_copy") else bound
        least_s = size_bytes / self.card.bandwidth_gb_s / 1e9
        if one.is_product and variant:
            peak = self.card.ceiling_tflops(variant, self.card.tflops[variant], self.card.clock_mhz)
            least_s = max(least_s, one.work / peak / self.card.boost / 1e12)
        total_s, product_s = count * (latency_s + busy_s), count * compute_s * one.is_product
        return Times(total_s, product_s, rates.throttle, bound, count * least_s)

    def with_work_for(self, one: Operator, time_s: float) -> Operator:
        """Gives it as much work as explains a measured time, beyond what its bytes take."""
        rates = self.rates(one.kind)
        if rates.rate == math.inf:
            return one
        latency_s = rates.latency_us / 1e6
        memory_s = self._times(one, 1, 1, True).total_s - latency_s
        rest = max(time_s - latency_s, memory_s) ** _OVERLAP - memory_s**_OVERLAP
        return one._replace(work=rest ** (1 / _OVERLAP) * rates.rate * 1e12)

    def step_times(
        self, counts: Mapping[Operator, float], run_s: float, is_cached: bool = True
    ) -> dict[Operator, Times]:
        """The power limit lowers the whole step's clock, by the products' share of the time."""
        cool = [self._times(one, count, 1, is_cached) for one, count in counts.items()]
        total_s = sum(times.total_s for times in cool) or math.inf
        settled = 1 - _THROTTLE_DELAY_S / (run_s + _THROTTLE_DELAY_S)
        product_s = sum(times.product_s for times in cool)
        throttle = sum(times.product_s * times.throttle for times in cool) / (product_s or 1)
        load = max(0, product_s / total_s - _COOL_SHARE) / (1 - _COOL_SHARE)
        slowdown = 1 + settled * load * throttle
        return {one: self._times(one, n, slowdown, is_cached) for one, n in counts.items()}


def _padded_work(operator: Operator, rates: Rates, sms: int) -> float:
    """Its work, with what short rows, few rows, whole tiles and whole waves of them add."""
    if operator.row:
        rows = max(operator.work / operator.row, rates.least_rows * sms)
        return rows * (operator.row + rates.depth)
    if operator.sizes is None:
        return operator.work
    _, m, n, k = operator.sizes
    if "attention" in operator.kind:
        narrowness = 1 + rates.small_tiles * max(0, _HEAD_WIDTH / n - 1)
        return operator.work * (1 + -m % _QUERY_BLOCK / m) * (1 + rates.depth / k) * narrowness
    return min(
        elements * 2 * (depth + rates.depth) * (1 + rates.small_tiles * loads)
        for elements, depth, loads in _tilings(operator.sizes, sms)
    )


@lru_cache(maxsize=65536)
def _tilings(sizes: tuple[int, int, int, int], sms: int) -> list[tuple[int, float, float]]:
    """For each tile: the elements in whole waves, the depth of their sums, and its extra loads."""
    batch, m, n, k = sizes
    tilings = []
    for rows, columns in _TILES:
        upright = math.ceil(m / rows) * math.ceil(n / columns)
        tiles = batch * min(upright, math.ceil(n / rows) * math.ceil(m / columns))
        splits = max(1, min(sms // tiles, k // _MIN_SPLIT_DEPTH))
        elements = math.ceil(tiles * splits / sms) * sms * rows * columns
        tilings.append((elements, k / splits, (1 / rows + 1 / columns) / (1 / 256 + 1 / 128) - 1))
    return tilings
