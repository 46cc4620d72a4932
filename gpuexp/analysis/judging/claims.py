"""Judges a study's claims on what was measured."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

from gpuexp.analysis.judging.evidence import Evidence, gather, selected_by
from gpuexp.analysis.judging.judgement import Case, Judgement
from gpuexp.analysis.judging.yardsticks import DATASHEET_SOURCE, Yardstick, others_of
from gpuexp.analysis.points import Estimate, PooledPoint, TooLittleDataError, records_of
from gpuexp.hardware.architectures import lacks_dtype
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import find_card, name_includes
from gpuexp.results.metrics.lookup import describe
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.claim import Claim
from gpuexp.studies.study import Study
from gpuexp.support.units import counted
from gpuexp.support.words import gist

VERDICTS = ("holds", "fails", "inconclusive", "not_applicable")
_DEVICE_TYPES = {"gpu": "cuda", "cuda": "cuda", "cpu": "cpu"}
# A measurement without an interval decides nothing that is closer than this. Counts are exact.
_TOO_CLOSE = 0.01
_FLAT_SHARE = 0.03
_FAILURES = Metric("failures", unit="failed", exact=True)
_BY_DATASHEET = "The atlas lacks this card or this point, so the datasheet's wider bound applies."


class _Outcome(NamedTuple):
    verdict: str
    reason: str
    measured: Estimate | None = None
    cases: Sequence[Case] = ()
    yardstick: Yardstick | None = None


def judge_study(study: Study, points: Sequence[PooledPoint]) -> list[Judgement]:
    judgements = [judge(claim, study, points) for claim in study.claims]
    failing = {one.claim.name for one in judgements if one.verdict == "fails"}
    return [
        replace(one, follows_from=[name for name in one.claim.explained_by if name in failing])
        if one.verdict == "fails"
        else one
        for one in judgements
    ]


def judge(claim: Claim, study: Study, points: Sequence[PooledPoint]) -> Judgement:
    judgement = _judged(claim, study, points)
    if judgement.verdict == "not_applicable":  # without any GPU, it may be the machine that broke
        return replace(judgement, is_out_of_scope=any(point.is_on_gpu for point in points))
    return judgement


def _judged(claim: Claim, study: Study, points: Sequence[PooledPoint]) -> Judgement:
    if claim.kind in ("value", "runs"):  # on a host with several kinds of card, those that fit
        fitting = [p for p in points if not (p.device and _hardware_needed(claim, p.device))]
        points = fitting if any(point.device for point in _covered(claim, fitting)) else points
    selected = _covered(claim, points)
    records = records_of(selected or points)
    measures = (
        _FAILURES if claim.kind == "runs" else describe(claim.bounded or claim.metric, records)
    )
    claim = claim.in_unit(measures.unit)
    judged = partial(Judgement, claim, measures)
    if reason := _why_not_applicable(claim, selected, points):
        return judged("not_applicable", reason)
    if reason := study.unmeasured_claims.get(claim.name):
        return judged("inconclusive", reason)
    if claim.full_only and study.departure:
        reason = f"It needs the study as written; this run {study.departure}."
        return judged("inconclusive", reason, is_out_of_scope=True)
    if claim.if_supported:
        points = [point for point in points if not _is_unsupported(point)]
    if claim.across:  # a card of another model has none to be held against
        points = [point for point in points if others_of(claim, point, selected)]
    is_cut = claim.name in study.cut_claims
    # What ran is fine, and the rest was left out on purpose.
    is_only_cut = is_cut and all(point.is_sound for point in _covered(claim, points))
    try:
        if claim.kind == "runs":
            outcome = _judge_runs(selected_by(claim.where, points), is_cut)
            return judged(*outcome, is_out_of_scope=is_only_cut)
        evidence = gather(claim, points, is_cut, study.atlas)
    except TooLittleDataError as error:
        return judged("inconclusive", str(error), is_out_of_scope=is_only_cut)
    if problem := claim.why_unit_is_wrong(measures.unit):
        return judged("inconclusive", problem)
    names = filter(None, (claim.metric, claim.to_metric))
    is_exact = claim.kind == "correlation" or all(describe(name, records).exact for name in names)
    if claim.kind == "step":
        outcome = _judge_step(claim, evidence, measures)
    else:
        outcome = (_judge_trend if claim.kind == "trend" else _judge_bounds)(
            claim, evidence, is_exact
        )
    is_only_cut &= outcome.verdict == "holds"
    if evidence.lacking and outcome.verdict == "holds":
        reason = "What was measured agrees, but it is not all."
        outcome = outcome._replace(verdict="inconclusive", reason=reason)
    spread = judged(*outcome).spread_text
    sentences = [spread and f"It {spread}.", outcome.reason, evidence.basis, evidence.lacking]
    if any(one.source == DATASHEET_SOURCE for one in evidence.yardsticks.values()):
        sentences.append(_BY_DATASHEET)
    reason = " ".join(filter(None, sentences))
    return judged(*outcome._replace(reason=reason), is_out_of_scope=is_only_cut)


def _covered(claim: Claim, points: Sequence[PooledPoint]) -> list[PooledPoint]:
    return [point for point in points if any(map(point.is_in, claim.selections))]


def _is_unsupported(point: PooledPoint) -> bool:
    """torch runs some dtypes that a card lacks in another."""
    device = point.device
    return point.is_unsupported or bool(device and lacks_dtype(device, point.settings["dtype"]))


def _why_not_applicable(
    claim: Claim, selected: Sequence[PooledPoint], points: Sequence[PooledPoint]
) -> str | None:
    for device in filter(None, (point.device for point in selected or points)):
        if needed := _hardware_needed(claim, device):
            return f"It needs {needed}; this is {device['name']}."
    if claim.if_supported and selected and all(map(_is_unsupported, selected)):
        error = selected[0].finished[0].record.error
        return gist(error) if error else f"This card has no {selected[0].settings['dtype']}."
    models = {point.device["name"] for point in selected if point.device}
    if claim.across and selected and not any(others_of(claim, p, selected) for p in selected):
        return f"There is only one {claim.across}{' of each model' * (len(models) > 1)}."
    return None


def _hardware_needed(claim: Claim, device: DeviceInfo) -> str | None:
    def matches(name: str) -> bool:
        if name.lower() in _DEVICE_TYPES:
            return bool(device["type"] == _DEVICE_TYPES[name.lower()])
        card = find_card(device)
        return any(name_includes(own, name) for own in (device["name"], card and card.alias) if own)

    if claim.hardware and not any(map(matches, claim.hardware)):
        names = (f"a {n.upper()}" if n.lower() in ("gpu", "cpu") else n for n in claim.hardware)
        return " or ".join(names)
    major, minor = device.get("compute_capability", (0, 0))
    capability = float(f"{major}.{minor}")
    if (least := claim.min_compute_capability) and capability < least:
        return f"a GPU of compute capability {least:.1f} or later"
    if (most := claim.max_compute_capability) and not 0 < capability <= most:
        return f"a GPU of compute capability {most:.1f} or earlier"
    return None


def _reach(estimate: Estimate, is_exact: bool) -> tuple[float, float]:
    """The values that the measurement does not rule out."""
    is_known = is_exact or estimate.interval or estimate.is_unanimous
    margin = 0 if is_known else _TOO_CLOSE * abs(estimate.value)
    return estimate.low - margin, estimate.high + margin


def _verdict(reach: tuple[float, float], bounds: tuple[float, float]) -> str:
    (least, most), (low, high) = reach, bounds
    if most < low or least > high:
        return "fails"
    return "holds" if low <= least and most <= high else "inconclusive"


def _judge_bounds(claim: Claim, evidence: Evidence, is_exact: bool) -> _Outcome:
    """Every interval must lie inside; one that lies wholly outside is enough to fail."""

    def bounds_of(yardstick: Yardstick | None) -> tuple[float, float]:
        return yardstick.bounds if yardstick else claim.bounds

    def room(case: Case) -> float:
        (low, high), value = bounds_of(case.yardstick), case.measured.value
        return min(value - low, high - value) / (case.yardstick.value if case.yardstick else 1)

    cases = []
    for label, estimate in evidence.estimates:
        yardstick = evidence.yardsticks.get(label)
        verdict = _verdict(reach := _reach(estimate, is_exact), bounds_of(yardstick))
        if verdict == "holds" and yardstick and reach[0] < yardstick.sure_from:
            verdict = "inconclusive"
        cases.append(Case(label, estimate, verdict, yardstick))
    verdict = next(
        v for v in ("fails", "inconclusive", "holds") if any(c.verdict == v for c in cases)
    )
    case = min((case for case in cases if case.verdict == verdict), key=room)
    worst = case.measured
    reason = f"The figure is that of {case.point}, the least favourable." if cases[1:] else ""
    if verdict == "fails" and not reason:
        side = "below" if worst.high < bounds_of(case.yardstick)[0] else "above"
        reason = f"It is {side} what was expected."
    if verdict == "inconclusive" and case.yardstick and case.yardstick.sure_from > 0:
        reason = f"That bound is too wide to show that it is right. {reason}".strip()
    elif verdict == "inconclusive":
        cause = "The 95% interval reaches past" if worst.interval else "It is within 1% of"
        more = "points" if claim.kind == "correlation" else "repeats"
        reason = f"{cause} a bound; more {more} may decide it. {reason}".strip()
    return _Outcome(verdict, reason, worst, cases if cases[1:] else [], case.yardstick)


def _judge_runs(points: Sequence[PooledPoint], is_cut: bool) -> _Outcome:
    """A lack of memory, or of support, says nothing of whether the results would be right."""
    records = [done.record for point in points for done in point.finished]
    if failed := [record for record in records if record.status in ("failed", "timeout")]:
        first, count = failed[0], len(failed)
        reason = f"{first.point}: {gist(first.error)}"
        more = f" {count - 1} more failed too." if count > 1 else ""
        return _Outcome("fails", reason + more, Estimate(count, count, count))
    if lacking := [point for point in points if not point.records]:
        return _Outcome("inconclusive", lacking[0].why_lacking("result"))
    if problem := next(filter(None, (point.why_invalid() for point in points)), None):
        return _Outcome("inconclusive", problem)
    if is_cut:
        return _Outcome("inconclusive", "The command line left out some of its points.")
    return _Outcome("holds", f"From {counted(len(points), 'point')}.", Estimate(0, 0, 0))


def _judge_step(claim: Claim, evidence: Evidence, x_metric: Metric) -> _Outcome:
    """The step lies between the last point that has not changed enough and the one after it."""
    factor, (first, *later) = claim.by or 1, [y.value for _, y in evidence.estimates]
    if first <= 0:
        return _Outcome("inconclusive", f"The first {claim.metric} is not above 0.")
    is_past = [y >= factor * first if factor > 1 else y <= factor * first for y in later]
    if not is_past[-1]:
        return _Outcome("fails", f"It ends at {later[-1] / first:.3g}× its first value: no step.")
    last_before = max((n for n, past in enumerate(is_past, start=1) if not past), default=0)
    before, after = evidence.xs[last_before : last_before + 2]
    verdict = _verdict((before, after), claim.bounds)
    reason = f"It passes {factor:g}× its first value between {x_metric.text(before)} and "
    reason += f"{x_metric.text(after)}."
    if verdict == "inconclusive":
        reason += " A bound lies in that gap; more points may decide it."
    return _Outcome(verdict, reason, Estimate(after, before, after))


def _judge_trend(claim: Claim, evidence: Evidence, is_exact: bool) -> _Outcome:
    """No later point may go clearly the other way, and the last must be clearly past the first."""
    estimates = evidence.estimates
    first, last = estimates[0][1].value, estimates[-1][1].value
    measured = Estimate(last / first, last / first, last / first) if first else None
    verdict, reason = _trend(claim, {label: _reach(y, is_exact) for label, y in estimates})
    reason += " The figure is the last point's value over the first's."
    return _Outcome(verdict, reason, measured)


def _trend(claim: Claim, reaches: dict[str, tuple[float, float]]) -> tuple[str, str]:
    def direction(earlier: str, later: str) -> str | None:
        (low, high), (later_low, later_high) = reaches[earlier], reaches[later]
        return "rises" if later_low > high else "falls" if later_high < low else None

    for earlier, later in combinations(reaches, 2):
        if (seen := direction(earlier, later)) not in (None, claim.direction):
            return "fails", f"It {seen} from {earlier} to {later}."
    first, *_, last = reaches
    if direction(first, last):
        return "holds", f"It {claim.direction}, and never turns back."
    ends = [end for reach in reaches.values() for end in reach]
    if max(ends) - min(ends) <= _FLAT_SHARE * abs(max(ends)):
        return "fails", f"It is flat to within {_FLAT_SHARE:.0%}."
    return "inconclusive", "The first and last intervals overlap."
