"""Summarizes a sweep for its parent run in MLflow: its answer, and its main metrics."""

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import records_of
from gpuexp.analysis.ranking import headline_metric, rank
from gpuexp.analysis.suite import suite_scores
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.table import main_metrics
from gpuexp.results.metrics.lookup import describe
from gpuexp.tracking.messages import Overview

# The overview must fit into a pipe's buffer, or a store that hangs would block its sender.
_MAX_SENTENCES, _MAX_SENTENCE_LENGTH, _MAX_FIGURES = 12, 400, 50


def overview_of(sweep: LoadedSweep) -> Overview:
    answer, records = answer_of(sweep), records_of(sweep.pooled)
    headline = headline_metric(sweep.pooled)
    sentences = [
        *answer.sentences,
        *(f"{heading}: {line}" for heading, lines in answer.unconfirmed.items() for line in lines),
        *answer.caveats,
        *filter(None, [answer.tally]),
    ]
    stored = {name for record in records for name in record.metrics}
    shown = [m.name for m in main_metrics(records) if m.name in stored and m.name != "time_ci"]
    metrics = list(dict.fromkeys([headline, *shown]))[:_MAX_FIGURES]
    figures = {f"claim.{j.claim.name}": j.measured.value for j in sweep.judgements if j.measured}
    scores = suite_scores(sweep.pooled)
    for number, score in enumerate(scores, start=1):
        prefix = f"suite.{number}" if len(scores) > 1 else "suite"
        figures |= {f"{prefix}.{name}": value for name, value in score.figures().items()}
    if sweep.tuned:
        goal, has_sizes = sweep.tuned.tuning.metric, len(sweep.tuned.standings) > 1
        for size, winner in sweep.tuned.winners.items():
            name = f"best.{goal}.{size}" if has_sizes else f"best.{goal}"
            figures[name] = sweep.tuned.metrics_of(winner)[goal]
    elif ranked := rank(sweep.pooled, headline).points:
        figures[f"best.{headline}"] = ranked[0].value(headline)
    return {
        "answer": [sentence[:_MAX_SENTENCE_LENGTH] for sentence in sentences[:_MAX_SENTENCES]],
        "metrics": metrics,
        "is_lower_better": describe(headline, records).better == "lower",
        "figures": dict(list(figures.items())[-_MAX_FIGURES:]),
    }
