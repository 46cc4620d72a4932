"""The answer of a tuned sweep."""

import math

from gpuexp.analysis.tuned import Tuned
from gpuexp.planning.labels import short_settings
from gpuexp.results.folder.sweep import BEST_FILE
from gpuexp.results.metrics.lookup import describe
from gpuexp.support.units import counted


def tuning_answer(tuned: Tuned) -> list[str]:
    tuning, standings = tuned.tuning, tuned.standings
    trials = list(standings.trials.values())
    failed = sum(record.status != "ok" for record in trials)
    beyond = sum(math.isinf(tuning.loss([record])) for record in trials) - failed
    skipped = [
        f"{n} {why}" for n, why in ((failed, "gave no number"), (beyond, "broke a bound")) if n
    ]
    extent = f"{len(trials)} of {counted(tuning.choices, 'point')} were tried"
    extent += f", of which {' and '.join(skipped)}." if skipped else "."
    if not standings.has_ended:
        return [f"The search has not ended, so it has no winner yet. {extent}"]
    if (winner := standings.winner) is None:
        return [f"The search has no winner, since no point held up. {extent}"]
    metric = describe(tuning.metric, trials)
    labels = dict(zip(tuned.points, short_settings(list(tuned.points.values())), strict=True))

    def text(index: int) -> str:
        name = " ".join(filter(None, [tuned.points[index]["arm"], *labels[index].values()]))
        return f"{name}, at {metric.text(tuned.metrics_of(index)[tuning.metric], 4)}"

    sentences = [
        f"The {'highest' if tuning.maximizes else 'lowest'} {tuning.metric} is at {text(winner)} "
        f"over {tuning.repeats} fresh processes. {BEST_FILE} has its overrides and its metrics."
    ]
    losses = {i: tuning.loss(standings.again[i]) for i in standings.finalists() if i != winner}
    if others := [text(i) for i in sorted(losses, key=losses.__getitem__) if losses[i] < math.inf]:
        sentences.append(f"Also measured again: {'; '.join(others)}.")
    return [*sentences, extent]
