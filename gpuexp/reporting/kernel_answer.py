"""The answer of a sweep of kernels: which are right, and which is the fastest for each problem."""

from collections.abc import Sequence

from gpuexp.analysis.points import Estimate, Points, PooledPoint
from gpuexp.analysis.ranking import rank
from gpuexp.analysis.suite import Attempt, SuiteScore, lists_shapes, problem_keys, suite_scores
from gpuexp.support.units import counted, significant
from gpuexp.support.words import listed

_MAX_PROBLEMS, _MAX_SCORES = 8, 6
# The answer gives call_speedup too if it differs from speedup by this factor.
_DIFFERENT_PER_CALL = 1.1


def kernel_answer(points: Points) -> list[str]:
    scores, keys = suite_scores(points), problem_keys(points)
    if scores and len(points.by_keys(["workload.problem"])) == 1:
        scores.sort(key=lambda score: score.speedups, reverse=True)
        return [_shapes_sentence(one.name, one.attempts[0][0]) for one in scores[:_MAX_SCORES]]
    sentences = [_suite_sentence(score) for score in scores[:_MAX_SCORES]]
    groups = [group for group in points.by_keys(keys) if any(p.finished for p in group)]
    if scores and (len(groups) > _MAX_PROBLEMS or any(map(lists_shapes, points))):
        return sentences
    for group in groups[:_MAX_PROBLEMS]:
        place = f"At {group[0].short_label(only=keys)}, " if keys else ""
        sentences.append(place + _winner_sentence(group, keys))
    if more := len(groups[_MAX_PROBLEMS:]):
        sentences.append(f"The table has the other {counted(more, 'size')}.")
    return sentences


def _name(point: PooledPoint, keys: Sequence[str]) -> str:
    rest = point.short_label(without=(*keys, "workload.candidate"))
    is_named_by_arm = point.arm and rest and "workload.candidate" not in point.swept
    return rest if is_named_by_arm else f"{point.settings['workload.candidate']} {rest}".strip()


def _winner_sentence(group: Points, keys: Sequence[str]) -> str:
    # The reference as a candidate is only a control.
    group = group.having(lambda one: one.settings["workload.candidate"] != "reference") or group
    ranking = rank(group, "speedup")
    if not ranking.points:
        names = listed([_name(point, keys) for point in group if point.finished])
        valid = "valid " if any(point.flaw() for point in group) else ""
        return f"{names} {'got' if len(group) == 1 else 'all got'} no {valid}speed-up."
    best, tied = ranking.points[0], [_name(point, keys) for point in ranking.leaders[1:]]
    name, speedup = _name(best, keys), best.estimate("speedup")
    if len(group) == 1:
        sentence = f"{name} is right, and {_against_reference(best)}."
    elif speedup and speedup.low > 1:
        sentence = f"{name} {'leads' if tied else 'wins'}: {_against_reference(best)}."
    else:
        sentence = f"{'none' if keys else 'None'} clearly beats the reference. "
        sentence += f"The best, {name}, is {_against_reference(best)}."
    ratio = best.value("call_speedup") / best.value("speedup")
    if ratio > 0 and max(ratio, 1 / ratio) >= _DIFFERENT_PER_CALL:
        is_charged = "charged_for_host" in best.records[0].finding_codes
        sentence += " That counts its host time." if is_charged else " That is by the GPU's time."
        per_call = significant(best.value("call_speedup"))
        sentence += f" Whole calls, with launch overhead on both sides, give {per_call}×."
    if tied:
        return f"{sentence} Its interval overlaps with that of {listed(tied)}."
    if len(ranking.points) > 1:
        second = ranking.points[1]
        sentence += f" Next is {_name(second, keys)}, at {significant(second.value('speedup'))}×."
    return sentence


def _against_reference(point: PooledPoint) -> str:
    speedup = point.estimate("speedup") or Estimate(1, 1, 1)
    value, low, high = (significant(x, 4) for x in (speedup.value, speedup.low, speedup.high))
    interval = f" ({low} to {high})" if speedup.interval else ""
    if speedup.interval and speedup.low <= 1 <= speedup.high:
        verdict = f"neither clearly faster nor slower, at {value}×{interval}"
    elif speedup.value < 1:
        verdict = f"slower than the reference, at {value}× its speed{interval}"
    else:
        verdict = f"{value}× as fast as the reference{interval}"
    verdict += f", in {point.metric_text('time_s')}"
    if share := point.shown_value("roofline_share"):
        verdict += f", at {share:.0%} of the roofline"
    return verdict


def _shapes_sentence(name: str, attempt: Attempt) -> str:
    shapes = counted(len(attempt.points), "shape")
    if not attempt.is_correct:
        count, why = sum(not point.is_sound for point in attempt.points), attempt.why_unjudged
        verdict = f"has no verdict ({why})" if why else "is not right"
        return f"{name} {verdict} at {count} of {shapes}."
    timed = f" at the {len(attempt.scored)} that are no tests" * (attempt.scored != attempt.points)
    return (
        f"{name} is right at all {shapes}. The geometric mean of its speed-ups"
        f"{timed} is {significant(attempt.speedup)}×."
    )


def _suite_sentence(score: SuiteScore) -> str:
    figures, total = score.figures(), score.problems
    sentence = "With the best of its tries at each, " * any(each[1:] for each in score.attempts)
    sentence += f"{score.name} is correct on {len(score.best)} of {counted(total, 'problem')}"
    if score.best:
        clearly_faster = sum(attempt.is_clearly_faster for attempt in score.best)
        sentence += (
            f" ({figures['correct']:.0%}), and also faster than the reference on "
            f"{figures['fast_1']:.0%} (fast_1); on {clearly_faster} its whole interval is above "
            f"1. The geometric mean of its speed-ups is {significant(figures['geometric_mean'])}×"
        )
    codes = ([point.records[0].finding_codes for point in one.scored] for one in score.best)
    if borrowing := sum(all("reference_kernels_only" in own for own in each) for each in codes):
        sentence += f". On {borrowing}, it only calls the reference's own kernels"
    if reasons := listed([f"{count} {reason}" for reason, count in score.unjudged.items()]):
        sentence += f". Problems without a verdict count as not correct: {reasons}"
    return f"{sentence}."
