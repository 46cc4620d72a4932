"""The latency of a paced run: its tail, its deadlines, and the period and causes of its spikes."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import numpy

from gpuexp.results.metrics.registry import SPIKE_CAUSES
from gpuexp.results.record import Record
from gpuexp.results.statistics import is_beyond_chance, rank_of
from gpuexp.results.step_log import Counts, Flags, Floats, StepLog

# A step that is slower by less than this may just have had one interrupt.
_MIN_EXCESS_S = 1e-5
# A delay explains a spike if it makes up this much of the excess.
_EXPLAINING_SHARE = 0.5
# A cause is named if it explains this much of the spikes, or of the time that they cost.
_MIN_SHARE = 0.1
# An event must come with spikes at this p-value, and this many times as often as by chance.
_CHANCE_LIMIT = 1e-3
_MIN_ENRICHMENT = 1.5
# Another process delays the steps by no more than its time on the GPU, known to within this factor.
_TAKEN_MARGIN = 4
# Spikes at most this many steps apart count as one event when looking for a period.
_EPISODE_STEPS = 2
# For the search for a period, in which some events may be missing or unrelated.
_MIN_EVENTS = 5
_MAX_EVENTS = 5000
_CANDIDATES = 200
# Up to this many unrelated events may come between two periodic ones.
_MAX_UNRELATED = 7
_TOLERANCE = 0.05
# Events are seen only once per step, so a shorter period cannot be told from the steps' own.
_MIN_STEPS, _STEP_TOLERANCE = 2.5, 0.6
# The share of events that must have a successor one period later.
_MIN_RECURRING = 0.3
# The p-value that a period must reach. It is this low because hundreds of candidates are tried.
_PERIOD_P_VALUE = 1e-5
# The same for a half, a third and a quarter of the period found, which are only three tries.
_PART_P_VALUE = 1e-3
_SCHEDULED = {"scheduled_p99_s": 99, "scheduled_p999_s": 99.9, "scheduled_max_s": 100}
_SPIKE_SHARES = {cause: f"spikes_{cause}_share" for cause in SPIKE_CAUSES}


@dataclass
class Bursts:
    """The periods in which a disturbance worked, sorted and on the time.monotonic clock."""

    starts_s: Floats = field(default_factory=lambda: numpy.empty(0))
    ends_s: Floats = field(default_factory=lambda: numpy.empty(0))

    def overlap_s(self, starts_s: Floats, ends_s: Floats) -> Floats:
        """How much of each of these time ranges falls within bursts."""
        if not len(self.starts_s):
            return numpy.zeros(len(starts_s))
        edges_s = numpy.column_stack([self.starts_s, self.ends_s]).ravel()
        totals_s = numpy.concatenate([[0], numpy.cumsum(self.ends_s - self.starts_s)])
        so_far_s = numpy.repeat(totals_s, 2)[1:-1]
        by_start_s, by_end_s = (numpy.interp(at, edges_s, so_far_s) for at in (starts_s, ends_s))
        return numpy.asarray(by_end_s - by_start_s)

    def chance_of_overlap(self, lengths_s: Floats) -> Floats:
        """For each length, the chance that a range with a random start overlaps a burst."""
        if len(self.starts_s) < 2:
            return numpy.ones(len(lengths_s))
        gaps_s = numpy.sort(self.starts_s[1:] - self.ends_s[:-1])
        # A range misses every burst only if it fits into a gap.
        first_fit = numpy.searchsorted(gaps_s, lengths_s)
        longer_s = numpy.concatenate([numpy.cumsum(gaps_s[::-1])[::-1], [0]])[first_fit]
        room_s = longer_s - lengths_s * (len(gaps_s) - first_fit)
        chances: Floats = 1 - room_s / (self.starts_s[-1] - self.starts_s[0])
        return chances


@dataclass(frozen=True)
class Cause:
    name: str
    spikes: int
    # The share of the other steps that had it too. For a cause that is not counted per step, the
    # share of spikes that would coincide with it by chance.
    base_rate: float
    # Its share of the time that all spikes cost.
    time_share: float


@dataclass(frozen=True)
class Spikes:
    count: int
    threshold_s: float
    # How many spikes lost most of their time before the step, in its call, or waiting for the GPU.
    where: dict[str, int] = field(default_factory=dict)
    period_s: float | None = None
    period_steps: float | None = None
    causes: list[Cause] = field(default_factory=list)
    unexplained: int = 0


@dataclass(frozen=True)
class RunConditions:
    """Facts about the whole run that help to explain its spikes."""

    bursts: Bursts | None = None
    # Above 0 if another process was seen to run on the GPU.
    gpu_taken_share: float = 0.0
    # The step's call itself waits for the GPU, so time in the call may be the GPU's too.
    step_blocks: bool = False
    on_gpu: bool = True


def find_spikes(log: StepLog, factor: float, conditions: RunConditions) -> Spikes:
    steps = _Steps(log, factor, conditions)
    if not steps.count:
        return Spikes(0, steps.threshold_s)
    causes, unexplained = [], numpy.ones(steps.count, bool)
    for name, explains, base_rate in steps.possible_causes(unexplained):
        time_share = steps.excess_s[explains].sum() / steps.excess_s.sum()
        if max(explains.mean(), time_share) >= _MIN_SHARE:
            causes.append(Cause(name, int(explains.sum()), float(base_rate), float(time_share)))
            unexplained &= ~explains
    return Spikes(
        steps.count,
        steps.threshold_s,
        {side: int(flags.sum()) for side, flags in steps.sides.items()},
        *steps.period(),
        sorted(causes, key=lambda cause: -cause.spikes),
        int(unexplained.sum()),
    )


class _Steps:
    """The step log, with arrays that have an entry for each spike."""

    def __init__(self, log: StepLog, factor: float, conditions: RunConditions) -> None:
        # Waking from a sleep always takes a while, so only an unusual stall counts towards a spike.
        latency_s = log.time_s + numpy.maximum(log.stall_s - numpy.median(log.stall_s), 0)
        median_s = float(numpy.median(latency_s))
        self.threshold_s = max(factor * median_s, median_s + _MIN_EXCESS_S)
        self._is_spike = is_spike = latency_s > self.threshold_s
        self._log, self._conditions, self.count = log, conditions, int(is_spike.sum())
        self._length_s = log.stall_s[is_spike] + log.wall_s[is_spike]
        self.excess_s = latency_s[is_spike] - median_s
        self._began_s = log.start_s[is_spike] - log.stall_s[is_spike]
        host_s = log.host_s if conditions.on_gpu else log.wall_s
        parts = {"before": log.stall_s, "host": host_s, "device": log.wall_s - host_s}
        largest = numpy.argmax([self._above_usual(part) for part in parts.values()], axis=0)
        self.sides: dict[str, Flags] = {side: largest == i for i, side in enumerate(parts)}

    def period(self) -> tuple[float | None, float | None]:
        """The interval at which spikes recur, in seconds and in steps. None if they do not."""
        indices = numpy.flatnonzero(self._is_spike)
        opens_episode = numpy.diff(indices, prepend=-numpy.inf) > _EPISODE_STEPS
        indices, times_s = indices[opens_episode], self._began_s[opens_episode]
        step_s = float(numpy.ptp(self._log.start_s)) / max(1, len(self._log) - 1)
        if (period_s := find_period_s(times_s, step_s)) is None:
            return None, None
        successors = numpy.searchsorted((times_s[:-1] + times_s[1:]) / 2, times_s + period_s)
        return period_s, float(numpy.median((indices[successors] - indices)[:-1]))

    def possible_causes(self, unexplained: Flags) -> Iterator[tuple[str, Flags, float]]:
        """Yields each possible cause, the spikes that it explains, and its base rate.

        The caller updates `unexplained` in place after each. Causes trigger each other: garbage
        collection faults pages in, and a preemption moves the thread. So causes that were timed
        come first, and those that were only counted are tried on the remaining spikes.
        """
        log, conditions = self._log, self._conditions
        yield "gc", self._explained_by(log.gc_s), self._base_rate(log.gc_s > 0)
        preempted = log.preemptions > 0
        if numpy.isnan(log.queued_s[0]):
            yield "preempted", *self._coinciding(preempted, unexplained)
        else:
            queued = self._explained_by(log.queued_s)
            yield "preempted", queued & unexplained, self._base_rate(preempted)
        yield "page_fault", *self._coinciding(_above_median(log.page_faults), unexplained)
        yield "blocked", *self._coinciding(_above_median(log.blocks), unexplained)
        if taken_share := conditions.gpu_taken_share:
            waited = self.sides["device"] | (self.sides["host"] & conditions.step_blocks)
            waited &= ~preempted[self._is_spike] & unexplained
            taken_s = taken_share * float(numpy.ptp(log.start_s) + log.wall_s[-1])
            if self.excess_s[waited].sum() <= _TAKEN_MARGIN * taken_s:
                yield "gpu_process", waited, taken_share
        moved = numpy.diff(log.cpu, prepend=log.cpu[0]) != 0
        yield "cpu_change", *self._coinciding(moved, unexplained)
        # A disturbance acts through the causes above, so it is tried on every spike.
        if bursts := conditions.bursts:
            met = bursts.overlap_s(self._began_s, self._began_s + self._length_s) > 0
            chance = float(bursts.chance_of_overlap(self._length_s).mean())
            yield "disturbance", met & _is_significant(met, chance), chance

    def _above_usual(self, part_s: Floats) -> Floats:
        return part_s[self._is_spike] - float(numpy.median(part_s))

    def _explained_by(self, delay_s: Floats) -> Flags:
        """The spikes in which this delay makes up enough of the excess over the median."""
        return self._above_usual(delay_s) >= _EXPLAINING_SHARE * self.excess_s

    def _base_rate(self, happened: Flags) -> float:
        return float(happened[~self._is_spike].mean())

    def _coinciding(self, happened: Flags, among: Flags) -> tuple[Flags, float]:
        """The spikes in `among` that had an event, and the event's base rate.

        No spike is flagged unless spikes had it more often than by chance. A longer step meets more
        random events, so that chance grows with a spike's length.
        """
        met, others = happened[self._is_spike] & among, happened[~self._is_spike]
        if met.any():
            usual_s = float(numpy.median(numpy.diff(self._log.start_s)))
            rate = (others.sum() + 1) / (len(others) + 1)
            chance = numpy.mean(1 - (1 - rate) ** (1 + self.excess_s[among] / usual_s))
            met &= _is_significant(met[among], float(chance))
        return met, self._base_rate(happened)


def _above_median(counts: Counts) -> Flags:
    return counts > float(numpy.median(counts))


def _is_significant(met: Flags, chance: float) -> bool:
    enriched = bool(met.mean() >= _MIN_ENRICHMENT * chance)
    return enriched and is_beyond_chance(int(met.sum()), len(met), chance, _CHANCE_LIMIT)


def find_period_s(times_s: Floats, step_s: float) -> float | None:
    """The shortest interval at which many events are followed by another."""
    times_s = times_s[:_MAX_EVENTS]
    if len(times_s) < _MIN_EVENTS:
        return None
    lags = range(1, min(_MAX_UNRELATED + 2, len(times_s)))
    gaps_s = numpy.sort(numpy.concatenate([times_s[lag:] - times_s[:-lag] for lag in lags]))
    span_s = times_s[-1] - times_s[0]
    gaps_s = gaps_s[(gaps_s >= _MIN_STEPS * step_s) & (gaps_s <= 1.1 * span_s / (_MIN_EVENTS - 1))]
    candidates_s = gaps_s[:: len(gaps_s) // _CANDIDATES + 1]
    shares = dict(filter(None, (_fit(times_s, s, step_s, _PERIOD_P_VALUE) for s in candidates_s)))
    if not shares:
        return None
    # Multiples of the period fit as well as it does, so take the shortest good fit.
    period_s = min(s for s in shares if shares[s] >= 0.6 * max(shares.values()))
    parts_s = (period_s / parts for parts in (4, 3, 2) if period_s / parts >= _MIN_STEPS * step_s)
    fits = filter(None, (_fit(times_s, s, step_s, _PART_P_VALUE) for s in parts_s))
    return next((part_s for part_s, _ in fits), period_s)


def _fit(
    times_s: Floats, period_s: float, step_s: float, p_value: float
) -> tuple[float, float] | None:
    """Tests one candidate period. None if it does not fit.

    Otherwise it returns the period as measured, and the share of events that have a successor at
    that distance, beyond those that chance would give.
    """
    tolerance_s = max(_TOLERANCE * period_s, _STEP_TOLERANCE * step_s)
    matched_s, tried = _successors(times_s, period_s, tolerance_s)
    # Clustered events have successors at any distance, so the chance rate is also measured at a
    # shorter and a longer distance. Those differ by whole steps, so that the same tolerance covers
    # the same number of steps.
    apart_s = step_s * max(1, round(0.3 * period_s / step_s))
    beside = (_successors(times_s, period_s + way * apart_s, tolerance_s) for way in (-1, 1))
    at_random = 1 - numpy.exp(-2 * tolerance_s * len(times_s) / (times_s[-1] - times_s[0]))
    chance = max(at_random, *(len(found) / max(count, 1) for found, count in beside))
    hits = len(matched_s)
    if hits < _MIN_RECURRING * tried or not is_beyond_chance(hits, tried, chance, p_value):
        return None
    # Subtract the chance rate, since a longer period has a wider tolerance and matches more.
    return float(numpy.median(matched_s)), (hits / tried - chance) / (1 - chance)


def _successors(times_s: Floats, period_s: float, tolerance_s: float) -> tuple[Floats, int]:
    """The gaps that match the period, and how many events could have had such a successor."""
    early_s = times_s[times_s + period_s - tolerance_s <= times_s[-1]]
    gaps_s = times_s[numpy.searchsorted(times_s, early_s + period_s - tolerance_s)] - early_s
    return gaps_s[gaps_s <= period_s + tolerance_s], len(early_s)


def add_latency(record: Record, log: StepLog, bursts: Bursts | None) -> None:
    record.metrics["time_p999_s"] = _percentile(log.time_s, 99.9)
    _add_deadlines(record, log, record.config["policy"].get("period_us"))
    conditions = RunConditions(
        bursts,
        record.metrics.get("gpu_taken_share", 0.0),
        record.method.get("route", {}).get("blocking", False),
        record.environment["device"]["type"] == "cuda",
    )
    spikes = find_spikes(log, record.config["policy"]["spike_factor"], conditions)
    record.method["spikes"] = asdict(spikes)
    record.metrics["spikes"] = spikes.count
    if spikes.period_s:
        record.metrics["spike_period_s"] = spikes.period_s
    else:
        record.unavailable["spike_period_s"] = "The spikes have no fixed period."
    if not spikes.count:
        record.unavailable.update(dict.fromkeys(_SPIKE_SHARES.values(), "There were no spikes."))
        return
    counts = {one.name: one.spikes for one in spikes.causes} | {"unexplained": spikes.unexplained}
    for cause, name in _SPIKE_SHARES.items():
        record.metrics[name] = counts.get(cause, 0) / spikes.count


def _add_deadlines(record: Record, log: StepLog, period_us: float | None) -> None:
    if not period_us:
        names = ("scheduled_p50_s", *_SCHEDULED, "missed_deadlines")
        reason = "The steps ran back to back. Give them a schedule with policy.period_us=."
        record.unavailable.update(dict.fromkeys(names, reason))
        return
    since_due_s = log.late_s + log.wall_s
    record.metrics.update(
        {name: _percentile(since_due_s, percent) for name, percent in _SCHEDULED.items()},
        scheduled_p50_s=float(numpy.median(since_due_s)),
        missed_deadlines=int((since_due_s > period_us / 1e6).sum()),
    )


def _percentile(values: Floats, percent: float) -> float:
    rank = rank_of(len(values), percent)
    return float(numpy.partition(values, rank)[rank])
