"""The answer of a sweep: the few sentences at the top of its report, and their caveats."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpuexp.analysis.judging.claims import VERDICTS
from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import Points, grouped
from gpuexp.analysis.suite import are_kernels
from gpuexp.analysis.tuned import Tuned
from gpuexp.reporting.kernel_answer import kernel_answer
from gpuexp.reporting.notes import name_points
from gpuexp.reporting.sweep_answer import baseline_answer, scaling_answer, sweep_answer
from gpuexp.results.folder.sweep import BEST_FILE
from gpuexp.results.labels import short_settings
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.metrics.registry import describe
from gpuexp.results.record import Record
from gpuexp.results.tuning import Tuning
from gpuexp.results.validity import flaw_of
from gpuexp.studies.study import CITATION, Study
from gpuexp.support.units import counted
from gpuexp.support.words import listed

_MAX_BATCH_SENTENCES = 6
_TALLY_WORDS = {
    "holds": ("holds", "hold"),
    "fails": ("fails", "fail"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "not_applicable": ("is for other hardware", "are for other hardware"),
}
# Findings that leave a number valid, but that a reader must know of.
_DOUBTS = {
    "host_time_hidden": "A caller waits longer than the time shown",
    "reference_kernels_only": "A candidate only calls the reference's own kernels",
    "weak_baseline": "The reference is a weak baseline",
    "charged_for_host": "The candidate's time includes work on the host",
    "weak_check": "The check is weaker than usual",
    "host_to_host": "Copies went from host to host",
    "no_interconnect": "No interconnect between GPUs was measured",
    "one_rank_only": "One rank ran alone, so the time of communication is left out",
    "error_of_random_weights": "Random weights overstate the error from quantizing",
    "text_only": "The vision tower did not run",
    "no_scan_kernels": "Recurrent layers ran without their fused kernels",
}
_BATCH = "shape.batch"
_MAX_SIZES = 8


@dataclass(frozen=True)
class Answer:
    sentences: list[str]
    # By heading: the claims that fail, and those that were measured but stay undecided.
    unconfirmed: dict[str, list[str]]
    tally: str
    # What a reader must know before trusting it.
    caveats: list[str]


def answer_of(sweep: LoadedSweep) -> Answer:
    study, judgements = sweep.study, sweep.judgements
    sentences = study_answer(study, judgements) if study else []
    if sweep.tuned:
        sentences += _tuning_answer(sweep.tuned)
    elif sweep.speedups:
        sentences += baseline_answer(sweep.speedups)
        if any(pair.lacks_repeats for pair in sweep.speedups.pairs):
            sentences.append("One process gives no verdict. For one, run with repeats=auto.")
    elif are_kernels(sweep.pooled) and not (study and study.answer and sentences):
        sentences += kernel_answer(sweep.pooled)
    elif not (judgements or sentences):
        sentences = scaling_answer(sweep.pooled) + sweep_answer(sweep.pooled)
    sentences += _largest_batches(sweep.pooled)[:_MAX_BATCH_SENTENCES]
    caveats = [*(departures(study) if study else ()), *_shortfalls(sweep), *doubts(sweep)]
    if sweep.speedups and sweep.speedups.unmatched:
        names = listed([point.label for point in sweep.speedups.unmatched])
        caveats.append(f"There is no single baseline for {names}.")
    return Answer(sentences, unconfirmed(judgements), tally(judgements), caveats)


def study_answer(study: Study, judgements: Sequence[Judgement]) -> list[str]:
    """A sentence of the study's answer appears only if every claim that it cites holds."""
    held = {j.claim.name: j for j in judgements if j.verdict == "holds"}
    sentences = [
        CITATION.sub(lambda cited: held[cited[1]].measured_text, sentence)
        for sentence in study.answer
        if held.keys() >= set(CITATION.findall(sentence))
    ]
    if study.overall:
        return [*filter(None, [overall_text(study, judgements)]), *sentences]
    return sentences or [
        f"{j.statement}: it {j.spread_text}."
        if j.cases
        else f"{j.statement}: measured {j.measured_text}."
        for j in held.values()
    ]


def overall_text(study: Study, judgements: Sequence[Judgement]) -> str | None:
    """The study's `overall` sentence. None if it has none, or if no claim was decided."""
    verdicts = {judgement.verdict for judgement in judgements}
    if not (study.overall and verdicts & {"holds", "fails"}):
        return None
    if "fails" in verdicts:
        return study.overall.fails
    return study.overall.inconclusive if "inconclusive" in verdicts else study.overall.holds


def unconfirmed(judgements: Sequence[Judgement]) -> dict[str, list[str]]:
    lines = defaultdict(list)
    for j in sorted(judgements, key=lambda j: (VERDICTS.index(j.verdict), bool(j.follows_from))):
        if j.verdict == "fails" or (j.verdict == "inconclusive" and j.measured):
            that = "that it " if j.claim.kind in ("order", "trend") else ""
            expected = f"expected {that}{j.expected_text}"
            figures = f"measured {j.measured_text or 'otherwise'}, {expected}"
            heading, why = "Undecided", j.reason
            if j.verdict == "fails":
                is_partly_so = any(case.verdict == "holds" for case in j.cases)
                heading = f"{'Only partly' if is_partly_so else 'Not'} so on this machine"
                figures = f"{expected}. It {j.spread_text}" if j.cases else figures
                detail = j.reason if j.claim.kind in ("runs", "step") else ""
                why = " ".join(filter(None, [detail, *j.advice.values()]))
            lines[heading].append(f"“{j.statement}”: {figures}. {why}".strip())
    return dict(lines)


def tally(judgements: Sequence[Judgement], noun: str = "claim") -> str:
    counts = Counter(judgement.verdict for judgement in judgements)
    parts = [f"{counts[v]} {_TALLY_WORDS[v][counts[v] > 1]}" for v in VERDICTS if counts[v]]
    return f"Of {counted(len(judgements), noun)}, {', '.join(parts)}." if parts else ""


def departures(study: Study) -> list[str]:
    """How this run differs from the study as it is written."""
    caveats = [study.edited] if study.edited else []
    if study.quick:
        on_cpu = " for a CPU. An arm may not do there what its name says"
        caveats.append(f"This is the study's quick form{on_cpu if study.is_cpu_form else ''}.")
    if study.changed:
        caveats.append(f"The study's settings were changed: {' '.join(study.changed)}.")
    if study.narrowed:
        caveats.append(f"Only a part of the study ran: {' '.join(study.narrowed)}.")
    return caveats


def doubts(sweep: LoadedSweep, metric: str = "time_s") -> list[str]:
    """Names the invalid points, and the findings that a reader of valid numbers must know."""
    by_flaw = sweep.pooled.by(lambda point: (flaw := point.flaw(metric)) and flaw.text)
    valid = by_flaw.pop(None, Points())
    sentences = [
        f"Invalid, since {why}: {name_points(points, sweep.pooled)}."
        for why, points in by_flaw.items()
    ]
    for code, meaning in _DOUBTS.items():
        if doubtful := [p for p in valid if code in p.finding_codes]:
            sentences.append(f"{meaning} in {name_points(doubtful, sweep.pooled)} ({code}).")
    return sentences


def _shortfalls(sweep: LoadedSweep) -> list[str]:
    planned = len(sweep.plan["points"])
    by_status = grouped((done.record.status, p) for p in sweep.pooled for done in p.finished)
    parts = [
        f"{len(points)} {status} ({name_points(points, sweep.pooled)})"
        for status, points in by_status.items()
        if status != "ok"
    ]
    if damaged := [point.folder.name for point in sweep.damaged]:
        parts.append(f"{len(damaged)} with a damaged record ({listed(damaged)})")
    if missing := planned - len(sweep.finished_points) - len(damaged):
        parts.append(f"{missing} not run")
    sentence = f"Of {counted(planned, 'measurement')}, some gave no number: {', '.join(parts)}."
    return [sentence] if parts else []


def _largest_batches(points: Points) -> list[str]:
    """A sentence for each variant that ran out of memory at some batch size."""
    batched = points.having(lambda point: isinstance(point.swept.get(_BATCH), int))
    sentences = []
    for variant, each in batched.by(lambda point: point.short_label(without=[_BATCH])).items():
        fitting = [point.swept[_BATCH] for point in each if point.records]
        largest = max(fitting, default=0)
        too_large = [p.swept[_BATCH] for p in each if "oom" in p.failures and not p.records]
        if smallest := min((batch for batch in too_large if batch > largest), default=None):
            where = f" at {variant}" if variant else ""
            sentences.append(
                f"The largest batch that fits{where} is {largest}: {smallest} ran out of memory."
                if fitting
                else f"No batch fits{where}: even {smallest} ran out of memory."
            )
    return sentences


def _tuning_answer(tuned: Tuned) -> list[str]:
    trials = [record for one in tuned.standings.values() for record in one.trials.values()]
    reasons = Counter(filter(None, (_why_rejected(tuned.tuning, record) for record in trials)))
    skipped = listed([f"{count} {why}" for why, count in reasons.items()], len(reasons))
    extent = f"{len(trials)} of {counted(tuned.tuning.choices, 'point')} were tried"
    extent += f", of which {skipped}." if skipped else "."
    if not tuned.has_ended:
        return [f"The search has not ended, so it has no winner yet. {extent}"]
    if not tuned.winners:
        return [f"The search has no winner, since no point held up. {extent}"]
    sizes = list(tuned.standings)
    sentences = [text for size in sizes[:_MAX_SIZES] for text in _winner_at_size(tuned, size)]
    if more := len(sizes[_MAX_SIZES:]):
        sentences.append(f"That leaves {counted(more, 'more size')}.")
    whose = "each winner's" if sizes[1:] else "the winner's"
    return [*sentences, f"{extent} {BEST_FILE} has {whose} overrides and metrics."]


def _why_rejected(tuning: Tuning, trial: Record) -> str | None:
    if trial.status != "ok":
        return "gave no number"
    if flaw := flaw_of([trial]):
        return f"had the finding {flaw.code}"
    for name in (tuning.metric, *tuning.at_most, *tuning.at_least):
        if metric_of(trial, name) is None:
            return f"gave no {name}"
    return "broke a bound" if math.isinf(tuning.loss([trial])) else None


def _winner_at_size(tuned: Tuned, size: str) -> list[str]:
    tuning, standings = tuned.tuning, tuned.standings[size]
    if (winner := standings.winner) is None:
        return [f"At {size}, no point held up."]
    metric = describe(tuning.metric, standings.trials.values())
    labels = dict(zip(tuned.points, short_settings(list(tuned.points.values())), strict=True))

    def text(index: int) -> str:
        settings = [text for key, text in labels[index].items() if key not in tuning.size_keys]
        name = " ".join(filter(None, [tuned.points[index]["arm"], *settings])) or "the only point"
        return f"{name}, at {metric.text(tuned.metrics_of(index)[tuning.metric], 4)}"

    is_one_of_several = len(tuned.standings) > 1
    sentences = [
        f"{f'At {size}, the' if is_one_of_several else 'The'} "
        f"{'highest' if tuning.maximizes else 'lowest'} {tuning.metric} is at {text(winner)} "
        f"over {len(standings.again[winner])} fresh processes."
    ]
    losses = {i: tuning.loss(standings.again[i]) for i in standings.finalists() if i != winner}
    others = [text(i) for i in sorted(losses, key=losses.__getitem__) if losses[i] < math.inf]
    if others and not is_one_of_several:
        sentences.append(f"Also measured again: {'; '.join(others)}.")
    return sentences
