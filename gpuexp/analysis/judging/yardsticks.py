"""What a point's value is held against, where a claim's bounds are shares of something."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from gpuexp.analysis.points import PooledPoint, TooLittleDataError, partners_among
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import find_card, rated_sms
from gpuexp.studies.atlas import Entry, expected_rate
from gpuexp.studies.claim import ATLAS, OTHERS, Claim

ATLAS_SOURCE, DATASHEET_SOURCE = "the atlas's", "the datasheet's"
# By a rate, the metrics that may hold its peak.
_PEAKS = {"tflops": ["peak_tflops"], "bandwidth_gb_s": ["peak_bandwidth_gb_s", "link_peak_gb_s"]}
# Public rates come from other shapes, libraries and hosts.
_OF_PUBLIC_RATE = 0.7
# With a lower limit than this, a claim's share of the datasheet shrinks in proportion.
_FULL_POWER_W = 300


@dataclass(frozen=True)
class Yardstick:
    value: float
    # Whose value it is, as in "the atlas's".
    source: str
    # The claim holds between these shares of the value.
    shares: tuple[float, float]
    # A bound may be wide enough to show a fault, and too wide to rule one out. The claim then holds
    # only from this value up.
    sure_from: float = -math.inf

    @property
    def bounds(self) -> tuple[float, float]:
        return self.shares[0] * self.value, self.shares[1] * self.value


def source_of(claim: Claim) -> str:
    name = claim.relative_to or "their median"
    return {ATLAS: ATLAS_SOURCE, OTHERS: "the others'"}.get(name, name)


def yardstick_of(
    claim: Claim, point: PooledPoint, selected: Sequence[PooledPoint], atlas: Sequence[Entry]
) -> Yardstick | None:
    """None for a claim whose bounds stand by themselves."""
    if claim.relative_to == ATLAS:
        return _from_atlas(claim, point, atlas)
    if claim.kind == "plateau":
        value = _median(selected, claim.metric)
    elif claim.relative_to == OTHERS:
        value = _median(others_of(claim, point, selected), claim.metric)
    elif claim.relative_to:
        value = point.required(claim.relative_to).value
    else:
        return None
    if value <= 0:
        raise TooLittleDataError(f"For {point.label}, {source_of(claim)} is {value:g}.")
    return Yardstick(value, source_of(claim), claim.bounds)


def others_of(
    claim: Claim, point: PooledPoint, selected: Sequence[PooledPoint]
) -> list[PooledPoint]:
    """The points of its arm that differ from it only in the key `across`."""
    candidates = [other for other in selected if other is not point and other.arm == point.arm]
    if claim.across == "placement.device":  # only cards of one model should be alike
        candidates = [other for other in candidates if _model(other) in (None, _model(point))]
    return partners_among(candidates, point, {str(claim.across)})


def _model(point: PooledPoint) -> str | None:
    return point.device["name"] if point.device else None


def _median(points: Sequence[PooledPoint], metric: str) -> float:
    if not (
        values := [p.value(metric) for p in points if p.estimate(metric) and not p.flaw(metric)]
    ):
        raise TooLittleDataError(f"No other point has {metric} to hold it against.")
    return median(values)


def _from_atlas(claim: Claim, point: PooledPoint, atlas: Sequence[Entry]) -> Yardstick:
    device = point.records[0].environment["device"]
    if rate := expected_rate(
        atlas, device["name"], rated_sms(device), point.settings, claim.metric
    ):
        return Yardstick(rate, ATLAS_SOURCE, claim.bounds)
    lack = f"The atlas has no {claim.metric} for {point.label} on {device['name']}"
    if claim.or_datasheet is None:
        raise TooLittleDataError(f"{lack}.")
    if peak := next(filter(None, map(point.estimate, _PEAKS.get(claim.metric, []))), None):
        least = claim.or_datasheet
        if claim.metric == "tflops":
            least = _least_share_of_peak(device, point.settings["dtype"], least)
        sure_from = max(claim.bounds[0], least) * peak.value
        return Yardstick(peak.value, DATASHEET_SOURCE, (least, math.inf), sure_from)
    raise TooLittleDataError(f"{lack}, and no peak is known.")


def _least_share_of_peak(device: DeviceInfo, dtype: str, usual: float) -> float:
    """Under this, products are too slow. A low power limit keeps a card far from its peak."""
    card = find_card(device)
    public = {d: rate / card.tflops[d] for d, rate in card.public_tflops.items()} if card else {}
    if dtype in public:
        return round(_OF_PUBLIC_RATE * public[dtype], 2)
    by_power = usual * min(1, (device.get("power_limit_w") or math.inf) / _FULL_POWER_W)
    return round(min([by_power, *(_OF_PUBLIC_RATE * share for share in public.values())]), 2)
