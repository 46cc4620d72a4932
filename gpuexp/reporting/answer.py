"""The few sentences with which a report leads."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpuexp.analysis.fitting import largest_batches
from gpuexp.analysis.judging.claims import VERDICTS
from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import PooledPoint
from gpuexp.analysis.suite import are_kernels
from gpuexp.reporting.kernel_answer import kernel_answer
from gpuexp.reporting.notes import name_points
from gpuexp.reporting.sweep_answer import baseline_answer, sweep_answer
from gpuexp.reporting.tuning_answer import tuning_answer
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
    "weak_check": "The check is weaker than usual",
    "host_to_host": "Copies went from host to host",
    "no_interconnect": "No interconnect between GPUs was measured",
}


@dataclass(frozen=True)
class Answer:
    sentences: list[str]
    # By heading: the claims that fail, and those that were measured but stay undecided.
    unconfirmed: dict[str, list[str]]
    tally: str
    caveats: list[str]


def answer_of(sweep: LoadedSweep) -> Answer:
    study, judgements = sweep.study, sweep.judgements
    sentences = study_answer(study, judgements) if study and judgements else []
    if sweep.tuned:
        sentences += tuning_answer(sweep.tuned)
    elif sweep.speedups:
        sentences += baseline_answer(sweep.speedups)
    elif are_kernels(sweep.pooled):
        sentences += kernel_answer(sweep.pooled)
    elif not judgements:
        sentences = sweep_answer(sweep.pooled)
    sentences += largest_batches(sweep.pooled)[:_MAX_BATCH_SENTENCES]
    summed_up = tally(judgements) if judgements else ""
    return Answer(sentences, unconfirmed(judgements), summed_up, _caveats(sweep))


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
    """None if the study has no such words, or if nothing was decided."""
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
            heading = "Not so on this machine" if j.verdict == "fails" else "Undecided"
            that = "that it " if j.claim.kind in ("order", "trend") else ""
            expected = f"expected {that}{j.expected_text}"
            figures = f"measured {j.measured_text or 'otherwise'}, {expected}"
            why = j.reason if j.verdict == "inconclusive" else ""
            if any(case.verdict == "holds" for case in j.cases) and not why:
                heading = "Only partly so on this machine"
            if j.cases and not why:
                figures = f"{expected}. It {j.spread_text}"
            if j.verdict == "fails":
                detail = j.reason if j.claim.kind in ("runs", "step") else ""
                why = " ".join(filter(None, [detail, j.cause_text, j.fix_text]))
            lines[heading].append(f"“{j.statement}”: {figures}. {why}".strip())
    return dict(lines)


def tally(judgements: Sequence[Judgement], noun: str = "claim") -> str:
    counts = Counter(judgement.verdict for judgement in judgements)
    parts = [f"{counts[v]} {_TALLY_WORDS[v][counts[v] > 1]}" for v in VERDICTS if counts[v]]
    return f"Of {counted(len(judgements), noun)}, {', '.join(parts)}."


def departures(study: Study | None) -> list[str]:
    """How this run differs from the study as it is written."""
    caveats = []
    if study and study.edited:
        caveats.append(study.edited)
    if study and study.is_cpu_form:
        caveats.append(
            "This is the study's quick form for a CPU. An arm may not do there what its name says."
        )
    elif study and study.quick:
        caveats.append("This is the study's quick form.")
    if study and study.changed:
        caveats.append(f"The study's settings were changed: {' '.join(study.changed)}.")
    if study and study.narrowed:
        caveats.append(f"Only a part of the study ran: {' '.join(study.narrowed)}.")
    return caveats


def _caveats(sweep: LoadedSweep) -> list[str]:
    """What a reader must know before trusting the answer."""
    caveats = departures(sweep.study)
    if shortfalls := _shortfalls(sweep):
        planned = counted(len(sweep.plan["points"]), "measurement")
        caveats.append(f"Of {planned}, some gave no number: {', '.join(shortfalls)}.")
    caveats += doubts(sweep)
    if sweep.speedups and sweep.speedups.unmatched:
        names = listed([one.point for one in sweep.speedups.unmatched])
        caveats.append(f"There is no single baseline for {names}.")
    return caveats


def doubts(sweep: LoadedSweep) -> list[str]:
    invalid, valid = defaultdict[str, list[PooledPoint]](list), list[PooledPoint]()
    for point in sweep.pooled:
        (invalid[flaw.text] if (flaw := point.flaw()) else valid).append(point)
    sentences = [
        f"Invalid, since {why}: {name_points(points, sweep.pooled)}."
        for why, points in invalid.items()
    ]
    for code, meaning in _DOUBTS.items():
        if doubtful := [p for p in valid if any(code in r.finding_codes for r in p.records)]:
            sentences.append(f"{meaning} in {name_points(doubtful, sweep.pooled)} ({code}).")
    return sentences


def _shortfalls(sweep: LoadedSweep) -> list[str]:
    by_status = defaultdict(list)
    for point in sweep.pooled:
        for record in (done.record for done in point.finished if done.record.status != "ok"):
            by_status[record.status].append(point)
    parts = [
        f"{len(points)} {status} ({name_points(points, sweep.pooled)})"
        for status, points in by_status.items()
    ]
    if damaged := [point.folder.name for point in sweep.damaged]:
        parts.append(f"{len(damaged)} with a damaged record ({listed(damaged)})")
    if missing := len(sweep.plan["points"]) - len(sweep.finished_points) - len(damaged):
        parts.append(f"{missing} not run")
    return parts
