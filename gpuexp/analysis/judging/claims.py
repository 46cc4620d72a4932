"""Judges a study's claims on what was measured."""

from dataclasses import replace
from functools import partial
from itertools import combinations

from gpuexp.analysis.judging.evidence import CUT_REASON, Evidence, Value, others_of
from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.points import Estimate, Points, PooledPoint, TooLittleDataError
from gpuexp.hardware.architectures import lacks_dtype
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import find_card, name_includes
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.claim import Claim
from gpuexp.studies.study import Study
from gpuexp.support.units import counted
from gpuexp.support.words import gist

VERDICTS = ("holds", "fails", "inconclusive", "not_applicable")
_WORST_FIRST = ("fails", "inconclusive", "holds")
_DEVICE_TYPES = {"gpu": "cuda", "cuda": "cuda", "cpu": "cpu"}
# A value without an interval is inconclusive this close to a bound, unless it is an exact count.
_TOO_CLOSE = 0.01
_FLAT_SHARE = 0.03
_FAILURES = Metric("failures", unit="failed", exact=True)


def judge_study(study: Study, points: Points) -> list[Judgement]:
    judgements = [_judge(claim, study, points) for claim in study.claims]
    failing = {one.claim.name for one in judgements if one.verdict == "fails"}
    for one in judgements:
        if one.verdict == "fails":
            one.follows_from = [name for name in one.claim.explained_by if name in failing]
        elif one.verdict == "not_applicable":  # without any GPU, the machine may be broken
            one.is_out_of_scope = any(point.is_on_gpu for point in points)
    return judgements


def _judge(claim: Claim, study: Study, points: Points) -> Judgement:
    if claim.kind in ("value", "runs"):  # on a host with mixed cards, judge those that fit
        fitting = points.having(lambda p: not (p.device and _hardware_needed(claim, p.device)))
        points = fitting if _covered(claim, fitting).device_names else points
    selected = _covered(claim, points)
    describe = (selected or points).metric
    metric = _FAILURES if claim.kind == "runs" else describe(claim.bounded or claim.metric)
    claim = claim.in_unit(metric.unit)
    judged = partial(Judgement, claim, metric)
    if reason := _why_not_applicable(claim, selected, points):
        return judged("not_applicable", reason)
    if reason := study.unmeasured_claims.get(claim.name):
        return judged("inconclusive", reason)
    if claim.full_only and study.departure:
        reason = f"It needs the study as written; this run {study.departure}."
        return judged("inconclusive", reason, is_out_of_scope=True)
    if claim.if_supported:
        points = points.having(lambda point: not _is_unsupported(point))
    if claim.across:  # a card that is the only one of its model cannot be compared
        points = points.having(lambda point: others_of(claim, point, selected))
    is_cut = claim.name in study.cut_claims
    # True if the points that ran are fine, and the user left out the others.
    is_only_cut = is_cut and all(point.is_sound for point in _covered(claim, points))
    try:
        if claim.kind == "runs":
            outcome = _judge_runs(points.selected(claim.where), is_cut)
            return judged(*outcome, is_out_of_scope=is_only_cut)
        evidence = Evidence(claim, points, is_cut, study.atlas)
    except TooLittleDataError as error:
        return judged("inconclusive", str(error), is_out_of_scope=is_only_cut)
    if problem := claim.why_unit_is_wrong(metric.unit):
        return judged("inconclusive", problem)
    names = filter(None, (claim.metric, claim.to_metric))
    is_exact = claim.kind == "correlation" or all(describe(name).exact for name in names)
    rule = {"step": _judge_step, "trend": _judge_trend}.get(claim.kind, _judge_bounds)
    one = rule(claim, metric, evidence.values, is_exact)
    one.is_out_of_scope = is_only_cut and one.verdict == "holds"
    one.repeats_text = f"Processes for each point: at least {evidence.fewest_processes}."
    if evidence.lacking and one.verdict == "holds":
        one.verdict, one.reason = "inconclusive", "What was measured agrees, but it is not all."
    spread = one.spread_text and f"It {one.spread_text}."
    sentences = [spread, one.reason, evidence.basis, evidence.lacking, evidence.caveat]
    one.reason = " ".join(filter(None, sentences))
    return one


def _covered(claim: Claim, points: Points) -> Points:
    return points.having(lambda point: any(map(point.is_in, claim.selections)))


def _is_unsupported(point: PooledPoint) -> bool:
    """If a card lacks a dtype, torch may silently run another one."""
    lacks_it = point.device and lacks_dtype(point.device, point.settings["dtype"])
    return {done.record.status for done in point.finished} == {"unsupported"} or bool(lacks_it)


def _why_not_applicable(claim: Claim, selected: Points, points: Points) -> str | None:
    for device in filter(None, (point.device for point in selected or points)):
        if needed := _hardware_needed(claim, device):
            return f"It needs {needed}; this is {device['name']}."
    if claim.if_supported and selected and all(map(_is_unsupported, selected)):
        error = selected[0].finished[0].record.error
        return gist(error) if error else f"This card has no {selected[0].settings['dtype']}."
    if claim.across and selected and not any(others_of(claim, p, selected) for p in selected):
        of_each = " of each model" if selected.device_names[1:] else ""
        return f"There is only one {claim.across}{of_each}."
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


def _plausible_range(estimate: Estimate, is_exact: bool) -> tuple[float, float]:
    """The values that the measurement does not rule out."""
    is_known = is_exact or estimate.interval or estimate.is_unanimous
    margin = 0 if is_known else _TOO_CLOSE * abs(estimate.value)
    return estimate.low - margin, estimate.high + margin


def _verdict(reach: tuple[float, float], bounds: tuple[float, float]) -> str:
    (least, most), (low, high) = reach, bounds
    if most < low or least > high:
        return "fails"
    return "holds" if low <= least and most <= high else "inconclusive"


def _judge_bounds(claim: Claim, metric: Metric, values: list[Value], is_exact: bool) -> Judgement:
    """The claim holds if every interval is inside the bounds, and fails if one is fully outside."""
    cases = []
    for one in values:
        yardstick, reach = one.yardstick, _plausible_range(one.y, is_exact)
        low, high = yardstick.bounds if yardstick else claim.bounds
        verdict = _verdict(reach, (low, high))
        if verdict == "holds" and yardstick and reach[0] < yardstick.sure_from:
            verdict = "inconclusive"
        margin = min(one.y.value - low, high - one.y.value) / (yardstick.value if yardstick else 1)
        reason = f"It is {'below' if one.y.high < low else 'above'} what was expected."
        case = Judgement(claim, metric, verdict, reason, one.y, yardstick, point=one.label)
        cases.append((_WORST_FIRST.index(verdict), margin, case))
    *_, case = min(cases, key=lambda item: item[:2])
    verdict, reason = case.verdict, case.reason if case.verdict == "fails" else ""
    if cases[1:]:
        # The list of the cases names a point if it is the only one that does not hold.
        is_named = verdict != "holds" and sum(one.verdict == verdict for *_, one in cases) == 1
        reason = "" if is_named else f"The value shown is the least favourable, at {case.point}."
    if verdict == "inconclusive" and case.yardstick and case.yardstick.sure_from > 0:
        reason = f"That bound is too wide to show that it is right. {reason}".strip()
    elif verdict == "inconclusive":
        has_interval = case.measured and case.measured.interval
        cause = "The 95% interval reaches past" if has_interval else "It is within 1% of"
        more = "points" if claim.kind == "correlation" else "repeats"
        reason = f"{cause} a bound; more {more} may decide it. {reason}".strip()
    return replace(case, reason=reason, cases=[one for *_, one in cases] if cases[1:] else [])


def _judge_runs(points: Points, is_cut: bool) -> tuple[str, str, Estimate | None]:
    """A point that is out of memory or unsupported is inconclusive: it may still be correct."""
    records = [done.record for point in points for done in point.finished]
    if failed := [record for record in records if record.status in ("failed", "timeout")]:
        first, count = failed[0], len(failed)
        reason = f"{first.point}: {gist(first.error)}"
        more = f" {count - 1} more failed too." if count > 1 else ""
        return "fails", reason + more, Estimate(count, count, count)
    problems = [point.why_lacking("result") for point in points if not point.records]
    problems += filter(None, (point.why_invalid() for point in points))
    if problems or is_cut:
        return "inconclusive", problems[0] if problems else CUT_REASON, None
    return "holds", f"From {counted(len(points), 'point')}.", Estimate(0, 0, 0)


def _judge_step(claim: Claim, metric: Metric, values: list[Value], _is_exact: bool) -> Judgement:
    """The step lies between the last point that has not changed enough and the next one."""
    judged = partial(Judgement, claim, metric)
    factor, (first, *later) = claim.by or 1, [one.y.value for one in values]
    if first <= 0:
        return judged("inconclusive", f"The first {claim.metric} is not above 0.")
    is_past = [y >= factor * first if factor > 1 else y <= factor * first for y in later]
    if not is_past[-1]:
        return judged("fails", f"It ends at {later[-1] / first:.3g}× its first value: no step.")
    last_before = max((n for n, past in enumerate(is_past, start=1) if not past), default=0)
    before, after = values[last_before].x, values[last_before + 1].x
    verdict = _verdict((before, after), claim.bounds)
    reason = f"It passes {factor:g}× its first value between {metric.text(before)} and "
    reason += f"{metric.text(after)}."
    if verdict == "inconclusive":
        reason += " A bound lies in that gap; more points may decide it."
    return judged(verdict, reason, Estimate(after, before, after))


def _judge_trend(claim: Claim, metric: Metric, values: list[Value], is_exact: bool) -> Judgement:
    """No later point may go clearly the other way, and the last must be clearly past the first."""
    first, last = values[0].y.value, values[-1].y.value
    measured = Estimate(last / first, last / first, last / first) if first else None
    verdict, reason = _trend(claim, {v.label: _plausible_range(v.y, is_exact) for v in values})
    reason += " The value shown is the last point's divided by the first's."
    return Judgement(claim, metric, verdict, reason, measured)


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
