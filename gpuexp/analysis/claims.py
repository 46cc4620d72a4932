"""Judges a study's claims on what was measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuexp.analysis.evidence import TooLittleDataError, gather
from gpuexp.analysis.points import Estimate, PooledPoint
from gpuexp.analysis.quantities import format_quantity
from gpuexp.config.claim import Claim
from gpuexp.config.study import Study
from gpuexp.hardware.peaks import name_includes
from gpuexp.units import significant, without_trailing_zeros

VERDICTS = ("holds", "fails", "inconclusive", "not_applicable")
_DEVICE_TYPES = {"gpu": "cuda", "cpu": "cpu"}


@dataclass(frozen=True)
class Judgement:
    claim: Claim
    verdict: str
    reason: str
    measured: Estimate | None = None

    @property
    def statement(self) -> str:
        return (self.claim.says or self.claim.name).strip().removesuffix(".")

    @property
    def measured_text(self) -> str:
        prefix = "r = " if self.claim.kind == "correlation" else ""
        return prefix + _text(self.claim, self.measured.value) if self.measured else ""

    @property
    def interval_text(self) -> str:
        interval = self.measured and self.measured.interval
        ends = dict.fromkeys(_text(self.claim, end) for end in interval or ())
        return " to ".join(ends) if len(ends) == 2 else ""

    @property
    def expected_text(self) -> str:
        claim = self.claim
        if claim.direction:
            return f"{claim.direction} with {claim.x}"
        if claim.near is not None:
            margin = claim.within if isinstance(claim.within, str) else _stated(claim, claim.within)
            return f"{_stated(claim, claim.near)} ± {margin}"
        if claim.above is not None and claim.below is not None:
            return f"{_stated(claim, claim.above)} to {_stated(claim, claim.below)}"
        if claim.above is not None:
            return f"at least {_stated(claim, claim.above)}"
        return f"at most {_stated(claim, claim.below)}"

    @property
    def published_text(self) -> str:
        published = self.claim.published
        return _stated(self.claim, published) if isinstance(published, float) else published or ""

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.claim.name,
            "verdict": self.verdict,
            "measured": self.measured and self.measured.value,
            "expected": self.expected_text,
            "reason": self.reason,
            "interval": self.measured and self.measured.interval,
            "published": self.claim.published,
            "says": self.claim.says,
        }


def _text(claim: Claim, value: float, digits: int = 3) -> str:
    if claim.kind == "value":
        return format_quantity(claim.metric, value, digits)
    return f"{value:.2f}" if claim.kind == "correlation" else f"{significant(value, digits)}×"


def _stated(claim: Claim, value: float | None) -> str:
    """A number from the study's file, with all its digits."""
    return without_trailing_zeros(_text(claim, value or 0.0, digits=6))


def judge_study(study: Study, points: Sequence[PooledPoint]) -> list[Judgement]:
    return [judge(claim, study, points) for claim in study.claims]


def judge(claim: Claim, study: Study, points: Sequence[PooledPoint]) -> Judgement:
    selected = [point for point in points if any(map(point.is_in, claim.selections))]
    for device in filter(None, (point.device for point in selected or points)):
        if needed := _hardware_needed(claim, device):
            return Judgement(
                claim, "not_applicable", f"It needs {needed}; this is {device['name']}."
            )
    if claim.full_only and (study.quick or study.changed):
        cause = "is the quick form" if study.quick else f"has {' '.join(study.changed)}"
        return Judgement(claim, "inconclusive", f"It needs the study as written; this run {cause}.")
    try:
        evidence = gather(claim, points)
    except TooLittleDataError as error:
        return Judgement(claim, "inconclusive", str(error))
    if claim.direction:
        verdict, reason, measured = _judge_trend(claim, evidence.estimates)
    else:
        verdict, reason, measured = _judge_bounds(claim, evidence.estimates)
    if evidence.lacking and verdict == "holds":
        verdict, reason = "inconclusive", "The points that have it agree, but others lack it."
    reason = " ".join(filter(None, [reason, evidence.basis, evidence.lacking]))
    return Judgement(claim, verdict, reason, measured)


def _hardware_needed(claim: Claim, device: dict[str, Any]) -> str | None:
    def matches(name: str) -> bool:
        if name.lower() in _DEVICE_TYPES:
            return bool(device["type"] == _DEVICE_TYPES[name.lower()])
        return name_includes(device["name"], name)

    if claim.hardware and not any(map(matches, claim.hardware)):
        names = (f"a {n.upper()}" if n.lower() in _DEVICE_TYPES else n for n in claim.hardware)
        return " or ".join(names)
    major, minor = device.get("compute_capability", (0, 0))
    if claim.min_compute_capability and float(f"{major}.{minor}") < claim.min_compute_capability:
        return f"a GPU of compute capability {claim.min_compute_capability:.1f} or later"
    return None


_Outcome = tuple[str, str, Estimate | None]


def _judge_bounds(claim: Claim, estimates: list[tuple[str, Estimate]]) -> _Outcome:
    """Every interval must lie inside; one that lies wholly outside is enough to fail."""
    low, high = claim.bounds
    outside = [item for item in estimates if item[1].high < low or item[1].low > high]
    unsure = [item for item in estimates if item[1].low < low or item[1].high > high]
    label, worst = min(
        outside or unsure or estimates, key=lambda i: min(i[1].value - low, high - i[1].value)
    )
    which = f" The figure is that of {label}, the least favourable." * (len(estimates) > 1)
    if outside:
        count = f" for {len(outside)} of {len(estimates)}" * (len(estimates) > 1)
        side = "below" if worst.high < low else "above"
        return "fails", f"It is {side} what was expected{count}.{which}", worst
    if unsure:
        more = "points" if claim.kind == "correlation" else "repeats"
        reason = f"The 95% interval reaches past a bound; more {more} may decide it."
        return "inconclusive", reason + which, worst
    return "holds", which.strip(), worst


def _judge_trend(claim: Claim, estimates: list[tuple[str, Estimate]]) -> _Outcome:
    """No later point may go clearly the other way, and the last must be clearly past the first."""

    def goes(direction: str | None, earlier: Estimate, later: Estimate) -> bool:
        return later.low > earlier.high if direction == "rises" else later.high < earlier.low

    (_, first), (_, last) = estimates[0], estimates[-1]
    ratio = last.value / first.value if first.value else math.inf
    measured = Estimate(ratio, ratio, ratio) if math.isfinite(ratio) else None
    meaning = "The figure is the last point's value over the first's."
    opposite = "falls" if claim.direction == "rises" else "rises"
    for index, (label, later) in enumerate(estimates):
        for earlier_label, earlier in estimates[:index]:
            if goes(opposite, earlier, later):
                return (
                    "fails",
                    f"It {opposite} from {earlier_label} to {label}. {meaning}",
                    measured,
                )
    if goes(claim.direction, first, last):
        return "holds", f"It {claim.direction}, and never turns back. {meaning}", measured
    if first == last and first.interval is None:
        return "fails", f"It does not change. {meaning}", measured
    return "inconclusive", f"The first and last intervals overlap. {meaning}", measured
