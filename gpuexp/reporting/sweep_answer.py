"""The answer of a sweep that has no claims: which point is the fastest, and by how much."""

from collections.abc import Sequence

from gpuexp.analysis.comparing.baseline import Speedup, Speedups
from gpuexp.analysis.comparing.pairs import TIME
from gpuexp.analysis.points import Points, PooledPoint, grouped
from gpuexp.analysis.ranking import (
    Ranking,
    differ_in_size,
    headline_metric,
    kinds_of_item,
    rank,
    size_keys,
    sizes_used,
)
from gpuexp.reporting.blocks import first_few
from gpuexp.results.metrics.derived import is_bound_by_memory
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import PER_UNIT, THROUGHPUTS
from gpuexp.results.metrics.registry import METRICS, own_metrics
from gpuexp.results.scaling import RANKS_KEY, SCALING_EFFICIENCY
from gpuexp.studies.claim import selection_text
from gpuexp.support.units import significant
from gpuexp.support.words import listed, within_a_sentence
from gpuexp.workloads.lookup import settings_with_role

# An answer names at most so many winners, rivals or variants. The table has the rest.
_MAX_NAMED = 4
_NO_ONE_RATE = "These points do different work, and no one rate ranks them."
_HOW_TO_COUNT = "A gpuexp.Step can say how many items or tokens it handles."
_PHRASES = {
    "first_token_s": "{} to the first token",
    "token_time_s": "{} for each later one",
    "quantization_error": "an error of {} from quantizing",
}


def sweep_answer(points: Points) -> list[str]:
    measured = {job: each for job, each in points.by(_job).items() if each.records}
    if len(measured) < 2:
        return _answer_for_one_job(points)
    return [
        f"{f'At {job}: ' if job and each[1:] else ''}{' '.join(_answer_for_one_job(each))}"
        for job, each in measured.items()
    ]


def scaling_answer(points: Points) -> list[str]:
    """A sentence for each variant that ran with several numbers of ranks."""
    name, sentences = SCALING_EFFICIENCY.name, []
    scaled = sorted((p for p in points if p.values(name)), key=lambda point: point.value(RANKS_KEY))
    for variant, each in grouped((p.short_label(without=[RANKS_KEY]), p) for p in scaled).items():
        shares = [
            f"{SCALING_EFFICIENCY.text(p.value(name))} on {p.swept[RANKS_KEY]}" for p in each[1:]
        ]
        sentences.append(
            f"{f'At {variant}, the' if variant else 'The'} scaling efficiency is "
            f"{listed(shares, len(shares))} ranks, against {each[0].swept[RANKS_KEY]}."
        )
    return first_few(sentences, _MAX_NAMED, "The table has the other {}.")


def _job(point: PooledPoint) -> str | None:
    """Such as "task=train". Points with different jobs are not ranked against each other."""
    settings = settings_with_role(point.planned["workload"], "job")
    return next((f"{key}={value}" for key, value in settings.items()), None)


def _answer_for_one_job(points: Points) -> list[str]:
    if not points.records:
        return ["No point gave a number.", points[0].why_lacking("time_s")]
    if not (points := points.having(lambda point: point.is_sound)):
        return ["No point gave a valid number."]
    ranking = rank(points)
    metric = ranking.metric.name
    if len(ranking.points) == 1:
        [only] = ranking.points
        return [f"{only.short_label()}: {_figures(only, metric)}."]
    if kinds := [*map(rank, kinds_of_item(points))]:
        names = [kind.metric.name for kind in kinds]
        return [_NO_ONE_RATE, *(_best_of_kind(k, names.count(k.metric.name) > 1) for k in kinds)]
    groups = points.by_keys(size_keys(points))
    contests = [contest for contest in map(rank, groups) if len(contest.points) > 1]
    if len(groups) > 1 and contests:
        return [*_winners_by_size(contests, size_keys(points)), *_highest_rate(ranking)]
    if metric == "time_s" and (keys := size_keys(ranking.points)):
        return _times_of_unknown_work(ranking, keys)
    workloads = {point.config["workload"]["name"] for point in ranking.points}
    if metric == "time_s" and len(workloads) > 1 and differ_in_size(ranking.points):
        lines = [f"{p.short_label()}: {_figures(p, headline_metric(Points([p])))}." for p in points]
        return [_NO_ONE_RATE, *first_few(lines, _MAX_NAMED, "The table has {} more.")]
    return _one_ranking(ranking)


def _best_of_kind(ranking: Ranking, shares_its_unit: bool) -> str:
    points, best = ranking.points, ranking.points[0]
    among = f"Of the {len(points)} in {ranking.metric.unit}"
    if shares_its_unit and (sizes := sizes_used(best)):
        among += f" that are sized by {listed(sorted(sizes))}"
    if len(ranking.leaders) > 1:
        return f"{among}, {within_a_sentence(_no_winner(ranking))}"
    lead = f"{among}, the fastest is " if points[1:] else ""
    return f"{lead}{best.short_label()}: {_figures(best, ranking.metric.name, is_brief=True)}."


def _one_ranking(ranking: Ranking) -> list[str]:
    metric, best, worst = ranking.metric.name, ranking.points[0], ranking.points[-1]
    has_winner = len(ranking.leaders) == 1
    label = within_a_sentence(ranking.metric.label)
    is_speed = metric in (*METRICS, *THROUGHPUTS)  # a record may lead with a score of its own
    first, last = ("fastest", "slowest") if is_speed else ("best", "worst")
    sentences = [f"The {first} is {best.short_label()}: {_figures(best, metric)}."]
    if not has_winner:
        sentences = [_no_winner(ranking)]
    if worst not in ranking.leaders:
        ends = "They are" if has_winner else "It and the best are"
        sentences += [
            f"The {last} is {worst.short_label()}: {_figures(worst, metric)}.",
            f"{ends} {significant(ranking.lead_over(worst))}× apart in {label}.",
        ]
    if has_winner and len(ranking.points) > 2:
        second = ranking.points[1]
        lead = significant(ranking.lead_over(second))
        sentences[-1] += f" The {first} leads the next, {second.short_label()}, by {lead}×."
    by_time = rank(ranking.points, "time_s")
    if is_speed and best not in by_time.leaders:
        briefest, time = by_time.points[0], by_time.points[0].metric_text("time_s")
        sentences.append(f"A step is shortest at {briefest.short_label()}, {time}, but does less.")
    return sentences


def _no_winner(ranking: Ranking) -> str:
    span = _span([p.value(ranking.metric.name) for p in ranking.leaders], ranking.metric)
    names = listed([point.short_label() for point in ranking.leaders], _MAX_NAMED)
    return f"No point is clearly ahead: the intervals of {names} overlap, at {span}."


def _times_of_unknown_work(ranking: Ranking, keys: Sequence[str]) -> list[str]:
    """Names no winner, since the shortest step may only do less work."""
    if len(ranking.leaders) == len(ranking.points):
        return [_no_winner(ranking)]
    shortest, longest = ranking.points[0], ranking.points[-1]
    names = listed([point.short_label() for point in ranking.leaders], _MAX_NAMED)
    tie = ", whose intervals overlap" if len(ranking.leaders) > 1 else ""
    sentences = [
        f"A step is shortest at {names}{tie}: {_figures(shortest, 'time_s')}.",
        f"It is longest at {longest.short_label()}: {_figures(longest, 'time_s')}, which is "
        f"{significant(ranking.lead_over(longest))}× as long.",
    ]
    if not any(map(shortest.values, ("flops", "bytes", *THROUGHPUTS))):
        sentences.append(
            f"Whether {listed(keys)} changes the work in a step is not known. {_HOW_TO_COUNT}"
        )
    return sentences


def _winners_by_size(contests: Sequence[Ranking], keys: Sequence[str]) -> list[str]:
    """Variants are compared only where they solve the same problem."""
    ties = [contest for contest in contests if contest.leaders[1:]]
    decided = (contest for contest in contests if len(contest.leaders) == 1)
    wins = grouped((contest.points[0].short_label(without=keys), contest) for contest in decided)
    sentences = []
    for winner, won in sorted(wins.items(), key=lambda item: -len(item[1]))[:_MAX_NAMED]:
        beaten = ((contest, rival) for contest in won for rival in contest.points[1:])
        leads = grouped((p.short_label(without=keys), c.lead_over(p)) for c, p in beaten)
        rivals = [f"{_span(each)} as fast as {rival}" for rival, each in leads.items()]
        where = _where([contest.points[0] for contest in won], len(contests), keys)
        sentences.append(f"The fastest {where} is {winner}: {listed(rivals, _MAX_NAMED)}.")
    return sentences + (_ties(ties, len(contests), keys) if ties else [])


def _ties(ties: Sequence[Ranking], total: int, keys: Sequence[str]) -> list[str]:
    where = _where([tie.points[0] for tie in ties], total, keys)
    close = dict.fromkeys(point.short_label(without=keys) for tie in ties for point in tie.leaders)
    gap = significant(max(tie.lead_over(tie.leaders[-1]) for tie in ties))
    sentences = [
        f"{where[0].upper()}{where[1:]}, none is clearly ahead: {listed([*close], _MAX_NAMED)} are "
        f"up to {gap}× apart, and their intervals overlap."
    ]
    losers = ((p, tie.lead_over(p)) for tie in ties for p in tie.points if p not in tie.leaders)
    behind = grouped((point.short_label(without=keys), (point, lead)) for point, lead in losers)
    for name, found in list(behind.items())[:_MAX_NAMED]:
        points, leads = zip(*found, strict=True)
        sentences.append(f"{name} is behind {_where(points, total, keys)}, by {_span(leads)}.")
    return sentences


def _highest_rate(ranking: Ranking) -> list[str]:
    metric, best = ranking.metric, ranking.points[0]
    if metric.name == "time_s":
        return []
    label = within_a_sentence(metric.label)
    if (count := len(ranking.leaders)) > 1:
        value = metric.text(best.value(metric.name))
        return [f"The {label} reaches {value}, where the intervals of {count} points overlap."]
    return [f"The highest {label} is at {best.short_label()}: {_figures(best, metric.name)}."]


def _where(points: Sequence[PooledPoint], total: int, keys: Sequence[str]) -> str:
    if len(points) == total > 1:
        return f"at all {total} sizes" if total > 2 else "at both sizes"
    names = listed([point.short_label(only=keys) for point in points], _MAX_NAMED)
    return f"at {len(points)} of {total} sizes ({names})" if len(points) > 1 else f"at {names}"


def _span(values: Sequence[float], metric: Metric | None = None) -> str:
    """From the least to the greatest. Without a metric, they are factors."""
    ends = (metric.text(v) if metric else f"{significant(v)}×" for v in (min(values), max(values)))
    return " to ".join(dict.fromkeys(ends))


def baseline_answer(speedups: Speedups) -> list[str]:
    """A sentence for each variant, over all the sizes at which it meets the baseline."""
    if speedups.metric is not TIME:  # its table has the verdicts
        return []
    baselines, timed = speedups.baselines, [one for one in speedups.pairs if one.factor]
    if not timed:
        return [f"No point could be compared with {selection_text(speedups.selection)}."]
    keys = [key for key in baselines.swept_keys if baselines[1:] and key not in speedups.selection]
    variants = grouped((one.b.short_label(without=keys), one) for one in timed)
    best = {name: max(o.factor.value for o in each if o.factor) for name, each in variants.items()}
    baseline = baselines[0].short_label(without=keys)
    names = sorted(variants, key=lambda name: -best[name])
    sentences = [_against_baseline(name, baseline, variants[name], keys) for name in names]
    return first_few(sentences, _MAX_NAMED, "The table has the other {}, which gain less.")


def _against_baseline(
    variant: str, baseline: str, speedups: Sequence[Speedup], keys: Sequence[str]
) -> str:
    phrases = {
        "faster": "{span} as fast{where}",
        "slower": "slower{where}, at {span} the speed",
        "same": "the same{where}, at {span} the speed",
        "inconclusive": "at {span} the speed{where}, which is inconclusive",
    }
    if all(one.lacks_repeats for one in speedups):  # a later sentence gives the reason
        phrases["inconclusive"] = "at {span} the speed{where}"
    parts = []
    for verdict, phrase in phrases.items():
        if found := [one for one in speedups if one.verdict == verdict]:
            where = f" {_where([one.b for one in found], len(speedups), keys)}" if keys else ""
            factors = [one.factor.value for one in found if one.factor]
            parts.append(phrase.format(span=_span(factors), where=where))
    rates = {one.speedup_in for one in speedups} - {"time_s"}
    units = listed(sorted(speedups[0].b.metric(rate).unit or rate for rate in rates))
    return f"Against {baseline}, {variant} is {'; '.join(parts)}{f' in {units}' if rates else ''}."


def _figures(point: PooledPoint, metric: str, is_brief: bool = False) -> str:
    phrases = {metric: "{}", "time_s": "{} a step", "mfu": "{} of the peak"}
    # mbu counts only the minimum bytes, so it is shown only for a step that is bound by memory.
    if any(map(is_bound_by_memory, point.records)) and not point.value("mfu") > point.value("mbu"):
        del phrases["mfu"]
        phrases["mbu"] = "{} of the peak bandwidth"
    phrases["power_w"] = "{}"
    if metric in THROUGHPUTS:
        phrases["peak_memory_bytes"] = "{} of memory"
    if point.values("spikes"):
        phrases |= {"time_p99_s": "{} at the 99th percentile", "time_max_s": "{} at most"}
    for own in own_metrics(point.records):
        if own.name.startswith("energy_per_") and own.name in PER_UNIT and own.shown == "always":
            phrases[own.name] = f"{{}} {own.heading}"
        elif own.better and own.shown != "never":  # one without `better` is not a result
            phrases[own.name] = "{}" if own.fixed_unit else f"{own.name} {{}}"
    phrases.pop(SCALING_EFFICIENCY.name, None)  # it has a sentence of its own
    phrases |= {name: text for name, text in _PHRASES.items() if name in phrases}
    if is_brief:
        phrases = {name: phrases[name] for name in (metric, "mfu", "mbu") if name in phrases}
    elif metric == "tokens_per_s":  # items_per_s would repeat it
        phrases.pop("items_per_s", None)
    return ", ".join(
        phrase.replace("{}", point.metric_text(name))
        for name, phrase in phrases.items()
        if point.values(name)
    )
