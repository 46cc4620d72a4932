"""A claim's verdict, and how its numbers are written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuexp.analysis.judging.evidence import Yardstick, source_of
from gpuexp.analysis.points import Estimate
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.claim import Claim
from gpuexp.support.units import significant, without_trailing_zeros
from gpuexp.support.words import listed

_CASE_VERBS = {"holds": "holds", "fails": "fails", "inconclusive": "is undecided"}
_MAX_NAMED_CASES = 3
# The kinds of claim whose value has a unit. The others give a factor or a correlation.
_WITH_UNIT = ("value", "plateau", "step", "runs")


@dataclass
class Judgement:
    claim: Claim
    metric: Metric
    verdict: str
    reason: str
    measured: Estimate | None = None
    # The value that the bounds are shares of, if they are relative.
    yardstick: Yardstick | None = None
    # If the claim covers several points or ratios, the verdict on each. `measured` is the worst.
    cases: Sequence["Judgement"] = ()
    # For a case, the label of its point.
    point: str = ""
    # If it fails: the claims under `explained_by` that fail too.
    follows_from: Sequence[str] = ()
    # This run could never have decided it: it is for another card, or for a part that was left out.
    is_out_of_scope: bool = False
    # How many processes a point had. Only JSON repeats this for each claim.
    repeats_text: str = ""

    @property
    def value(self) -> float | None:
        return self.measured.value if self.measured else None

    @property
    def statement(self) -> str:
        return (self.claim.says or self.claim.name).strip().removesuffix(".")

    @property
    def measured_text(self) -> str:
        if self.measured is None:
            return ""
        claim, value = self.claim, self.measured.value
        limits = self.yardstick.bounds if self.yardstick else (claim.above, claim.below)
        # Add digits until the value does not look equal to a bound that it differs from.
        bounds = {self._stated(b) for b in limits if b not in (None, value) and abs(b or 0) < 1e300}
        texts = [self._text(value, digits) for digits in range(3, 7)]
        text = next((t for t in texts if without_trailing_zeros(t) not in bounds), texts[0])
        return f"r = {text}" if claim.kind == "correlation" else text

    @property
    def spread_text(self) -> str:
        """As in "holds for 4 of 5, at 1.21× to 2.96×; fails for shape.m=64, at 0.868×"."""
        parts = []
        for verdict, verb in _CASE_VERBS.items():
            if not (cases := [case for case in self.cases if case.verdict == verdict]):
                continue
            which = f"{len(cases)} of {len(self.cases)}"
            if verdict != "holds" and len(cases) < len(self.cases):
                which += f" ({listed([case.point for case in cases], _MAX_NAMED_CASES)})"
            ends = (pick(cases, key=lambda case: case.value or 0) for pick in (min, max))
            texts = (end.measured_text for end in ends)
            parts.append(f"{verb} for {which}, at {' to '.join(dict.fromkeys(texts))}")
        return "; ".join(parts)

    @property
    def interval_text(self) -> str:
        interval = self.measured and self.measured.interval
        ends = dict.fromkeys(self._text(end) for end in interval or ())
        return " to ".join(ends) if len(ends) == 2 else ""

    @property
    def expected_text(self) -> str:
        claim = self.claim
        if claim.kind == "trend":
            return f"{claim.direction} with {claim.x}"
        if claim.kind == "order":
            slack = f", to within {_share_text(claim.within)}" if claim.within else ""
            return f"{claim.direction} at each step{slack}"
        if claim.kind == "runs":
            return "no failure"
        if claim.kind == "plateau":
            level = self._text(self.yardstick.value) if self.yardstick else "their median"
            return f"{level} ± {_share_text(claim.within)}"
        if claim.near is not None and not claim.relative_to:
            margin = claim.within if isinstance(claim.within, str) else self._stated(claim.within)
            return f"{self._stated(claim.near)} ± {margin}"
        return self._bounds_text()

    def _bounds_text(self) -> str:
        """As in "at most 3 ms", or "at least 604 TFLOP/s (88% of the atlas's 686 TFLOP/s)"."""
        yardstick = self.yardstick
        low, high = ends = yardstick.shares if yardstick else self.claim.bounds
        stated = [end for end in ends if abs(end) != float("inf")]
        lead = "" if len(stated) == 2 else "at least " if abs(low) < high else "at most "
        if not self.claim.relative_to:
            return lead + " to ".join(map(self._stated, stated))
        shares_text = " to ".join(map(_share_text, stated))
        if yardstick is None:
            return f"{lead}{shares_text} of {source_of(self.claim)}"
        if stated == [1]:
            return f"{lead}{self._stated(yardstick.value)} ({yardstick.source})"
        bounds = " to ".join(self._text(share * yardstick.value) for share in stated)
        return f"{lead}{bounds} ({shares_text} of {yardstick.source} {self._text(yardstick.value)})"

    @property
    def published_text(self) -> str:
        published = self.claim.published
        return self._stated(published) if isinstance(published, float) else published or ""

    @property
    def advice(self) -> dict[str, str]:
        """By title: the likely cause of a failure and its fix, if the study gives them."""
        texts = {"Likely cause": self.claim.cause, "What to do": self.claim.fix}
        if self.follows_from:
            texts = {"Likely cause": f"It follows from {listed(self.follows_from)}."}
        return {title: text for title, text in texts.items() if text and self.verdict == "fails"}

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.claim.name,
            "verdict": self.verdict,
            "measured": self.value,
            "expected": self.expected_text,
            "reason": f"{self.reason} {self.repeats_text}".strip(),
            "interval": self.measured and self.measured.interval,
            "published": self.claim.published,
            "says": self.claim.says,
            "cases": [
                {"point": case.point, "measured": case.value, "verdict": case.verdict}
                for case in self.cases
            ],
        }

    def _text(self, value: float, digits: int = 3) -> str:
        if self.claim.kind in _WITH_UNIT:
            return self.metric.text(value, digits)
        if self.claim.kind == "correlation":
            return f"{value:.{digits - 1}f}"
        return f"{significant(value, digits)}×"

    def _stated(self, value: float | None) -> str:
        """A number from the study's file, with all its digits."""
        return without_trailing_zeros(self._text(value or 0.0, digits=6))


def _share_text(share: float | str | None) -> str:
    return share if isinstance(share, str) else f"{100 * (share or 0):.6g}%"
