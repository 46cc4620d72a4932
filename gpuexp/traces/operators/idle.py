"""Puts the time in which a GPU had no work down to what the host was doing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpuexp.results.stored import Loss
from gpuexp.traces.events import Intervals, Trace
from gpuexp.traces.injected.gpuexp_capture.host_samples import LOADER, LOGGING, OTHER

_LOADER_LABEL = "enumerate(DataLoader)"
# No launch takes this long, even under a profiler.
_LONG_GAP_NS = 10**6
_CODES = {LOADER: "data_starved", LOGGING: "slow_logging", OTHER: "slow_host_code"}
# A line with less of a loss than this is not worth naming.
_NAMED_SHARE = 0.15


def gaps_between(work: pd.DataFrame, bounds_ns: Sequence[tuple[int, int]]) -> Intervals:
    """The parts of these stretches of time in which none of the work ran."""
    busy, parts = Intervals.of(work), [np.empty((2, 0), np.int64)]
    for start_ns, end_ns in bounds_ns:
        edges_ns = np.array([np.r_[start_ns, busy.ends_ns], np.r_[busy.starts_ns, end_ns]])
        parts.append(edges_ns.clip(start_ns, end_ns))
    starts_ns, ends_ns = np.concatenate(parts, axis=1)
    return Intervals(starts_ns[starts_ns < ends_ns], ends_ns[starts_ns < ends_ns])


def added_up(losses: Sequence[Loss]) -> list[Loss]:
    """One loss for each code, from those of several ranks."""
    merged = {loss["code"]: loss for loss in sorted(losses, key=lambda loss: loss["time_s"])}
    totals_s = {
        code: sum(one["time_s"] for one in losses if one["code"] == code) for code in merged
    }
    return [merged[code] | {"time_s": s, "spent_s": s} for code, s in totals_s.items()]


def host_losses(trace: Trace, gaps: Intervals, steps: int, is_on_gpu: bool) -> list[Loss]:
    """On a CPU, pass the steps as the gaps, since nothing runs beside the host's code."""
    host, is_long = trace.host, gaps.ends_ns - gaps.starts_ns >= _LONG_GAP_NS
    long_gaps = Intervals(gaps.starts_ns[is_long], gaps.ends_ns[is_long])
    starts_ns = np.array([sample[0] for sample in host.samples], np.int64) + trace.origin_ns
    ends_ns = np.r_[starts_ns[1:], np.iinfo(np.int64).max][: len(starts_ns)]
    samples = pd.DataFrame(host.samples, columns=["start_ns", "activity", "place"])
    samples = samples.assign(start_ns=starts_ns, end_ns=ends_ns)
    # A loader's label is exact, and is in every trace. A sample may be a millisecond off.
    at = [i for i, what in enumerate(host.descriptions) if what.name.startswith(_LOADER_LABEL)]
    labelled = {"start_ns": np.take(host.starts_ns, at), "end_ns": np.take(host.ends_ns, at)}
    labels = pd.DataFrame(labelled, dtype="int64") + trace.origin_ns
    losses = []
    for activity in (LOADER, LOGGING, OTHER) if is_on_gpu else (LOADER, LOGGING):
        own = samples[samples["activity"] == activity]
        within = long_gaps if activity == OTHER else gaps
        spans = pd.concat([labels, own[list(labels)]]) if activity == LOADER else own
        if lost_ns := within.overlap_ns(Intervals.of(spans)):
            before, after = (within.covered_before(own[edge].to_numpy()) for edge in labels)
            by_place = pd.Series(after - before).groupby(own["place"].to_numpy()).sum()
            names = [p for p in by_place[by_place > _NAMED_SHARE * lost_ns].nlargest(3).index if p]
            code, time_s = _CODES[activity], lost_ns / steps / 1e9
            losses.append(Loss(code=code, time_s=time_s, spent_s=time_s, count=1, names=names))
    return losses
