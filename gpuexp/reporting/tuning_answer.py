"""The answer of a tuned sweep."""

import math
from collections import Counter

from gpuexp.analysis.tuned import Tuned
from gpuexp.results.folder.sweep import BEST_FILE
from gpuexp.results.labels import short_settings
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.metrics.lookup import describe
from gpuexp.results.record import Record
from gpuexp.results.tuning import Tuning
from gpuexp.results.validity import flaw_of
from gpuexp.support.units import counted
from gpuexp.support.words import listed

_MAX_SIZES = 8


def tuning_answer(tuned: Tuned) -> list[str]:
    extent = _extent(tuned)
    if not tuned.has_ended:
        return [f"The search has not ended, so it has no winner yet. {extent}"]
    if not tuned.winners:
        return [f"The search has no winner, since no point held up. {extent}"]
    sizes = list(tuned.standings)
    sentences = [sentence for size in sizes[:_MAX_SIZES] for sentence in _of_size(tuned, size)]
    if more := len(sizes[_MAX_SIZES:]):
        sentences.append(f"That leaves {counted(more, 'more size')}.")
    whose = "each winner's" if sizes[1:] else "the winner's"
    return [*sentences, f"{extent} {BEST_FILE} has {whose} overrides and metrics."]


def _extent(tuned: Tuned) -> str:
    trials = [record for one in tuned.standings.values() for record in one.trials.values()]
    reasons = Counter(filter(None, (_why_out(tuned.tuning, record) for record in trials)))
    extent = f"{len(trials)} of {counted(tuned.tuning.choices, 'point')} were tried"
    skipped = listed([f"{count} {why}" for why, count in reasons.items()], len(reasons))
    return f"{extent}, of which {skipped}." if skipped else f"{extent}."


def _why_out(tuning: Tuning, trial: Record) -> str | None:
    if trial.status != "ok":
        return "gave no number"
    if flaw := flaw_of([trial]):
        return f"had the finding {flaw.code}"
    for name in (tuning.metric, *tuning.at_most, *tuning.at_least):
        if metric_of(trial, name) is None:
            return f"gave no {name}"
    return "broke a bound" if math.isinf(tuning.loss([trial])) else None


def _of_size(tuned: Tuned, size: str) -> list[str]:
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
