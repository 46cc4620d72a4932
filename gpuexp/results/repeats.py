"""How many processes a point gets under `repeats`."""

from collections.abc import Sequence
from datetime import datetime
from statistics import geometric_mean

from gpuexp.results.metrics.registry import METRICS, own_metrics
from gpuexp.results.record import Record
from gpuexp.results.statistics import confidence_interval
from gpuexp.results.validity import flaw_of

# The smallest relative difference that a comparison reports.
DEFAULT_THRESHOLD = 0.01
AUTO = "auto"
MIN_AUTO_REPEATS, MAX_AUTO_REPEATS = 3, 100
# A point stops before the maximum once it has had both this many processes and this much time.
_MANY, _LONG_S = 20, 120
# On an H100, a short kernel's time takes one of a few values in each process, up to this far apart.
# Three processes often agree by chance, and ten do not.
_PROCESS_JITTER_S, _LEAST_IF_SHORT = 0.3e-6, 10
# The interval of two such points' ratio is then about half the threshold wide on each side, which
# leaves the other half for the ratio's own noise. Equal points pass a gate 99 times in 100.
_SHARE_OF_THRESHOLD = 1 / 3
_NARROWED = [METRICS[name] for name in ("time_s", "energy_j")]


def planned_repeats(repeats: int | str) -> int:
    """The processes that a point gets before any has run."""
    return MIN_AUTO_REPEATS if repeats == AUTO else int(repeats)


def needs_another(
    records: Sequence[Record], repeats: int | str, threshold: float = DEFAULT_THRESHOLD
) -> bool:
    """Whether a point with these records needs another process. Not if it failed or is invalid."""
    if any(record.status != "ok" for record in records):
        return False
    if len(records) < planned_repeats(repeats):
        return True
    if repeats != AUTO or flaw_of(records) or _is_at_limit(records):
        return False
    precision, time_s = _SHARE_OF_THRESHOLD * threshold, records[0].metrics["time_s"]
    if len(records) < _LEAST_IF_SHORT and precision * time_s < _PROCESS_JITTER_S:
        return True
    judged = (m for m in (*_NARROWED, *own_metrics(records)) if m.better and not m.exact)
    return any(_is_wide(records, metric.name, precision) for metric in judged)


def _is_at_limit(records: Sequence[Record]) -> bool:
    if not _MANY <= len(records) < MAX_AUTO_REPEATS:
        return len(records) >= MAX_AUTO_REPEATS
    spans = ([record.environment["started"], record.environment["ended"]] for record in records)
    times = (map(datetime.fromisoformat, span) for span in spans)
    return sum((end - start).total_seconds() for start, end in times) >= _LONG_S


def _is_wide(records: Sequence[Record], metric: str, precision: float) -> bool:
    values = [abs(record.metrics.get(metric, 0)) for record in records]
    interval = confidence_interval(geometric_mean(values), values) if all(values) else None
    return bool(interval and not interval.within(precision))
