"""Does a collective's time say anything about an interconnect?"""

from gpuexp.results.record import Record
from gpuexp.support.units import counted, format_seconds
from gpuexp.workloads.advice import lacking, sizes_to_grow, try_one_of
from gpuexp.workloads.lookup import ranks_of

_SKEW_SHARE = 0.2
# Above this, late starts hardly move the median.
_LINED_UP_SHARE = 0.75


def no_interconnect(record: Record) -> str | None:
    if not (collective := record.method.get("collective")):
        return None
    ranks, gpus = len(collective["ranks"]), collective["gpus"]
    if gpus == 0:
        return (
            f"The {ranks} ranks ran on CPUs and spoke through Gloo's sockets, so this measures no "
            "interconnect between GPUs. 'gpuexp doctor' says whether there is a GPU."
        )
    if gpus == ranks:
        return None
    how = ", with workload.share_gpu=false" if lacking(record, "workload.share_gpu=false") else ""
    return (
        f"The {ranks} ranks took turns on {counted(gpus, 'GPU')} and spoke through the "
        "host's network stack. That tests the results, and measures no interconnect. Give each "
        f"rank a GPU{how}."
    )


def ranks_skewed(record: Record) -> str | None:
    metrics = record.metrics
    if metrics.get("rank_skew_s", 0) <= _SKEW_SHARE * metrics["time_s"]:
        return None
    ranks = sorted(record.method["collective"]["ranks"], key=lambda rank: rank["time_s"])
    first, last = (
        f"{format_seconds(r['time_s'])} on rank {r['rank']}" for r in (ranks[0], ranks[-1])
    )
    return (
        f"A call took from {first} to {last}, and time_s is the mean over ranks. A rank's time "
        "includes its wait for the others, and one that only sends may finish early. "
        "Read rank_time_max_s." + try_one_of((keys := sizes_to_grow(record)) and f"a larger {keys}")
    )


def ranks_not_lined_up(record: Record) -> str | None:
    collective, ranks = record.method.get("collective", {}), ranks_of(record.config)
    if not (collective.get("gpus") and ranks and ranks.mode == "single"):
        return None
    shares = [rank["lined_up_share"] for rank in collective["ranks"]]
    known = [share for share in shares if share is not None]
    if len(known) < len(shares):
        cause = "The ranks share no clock, so each call began as its rank left a barrier"
    elif min(known) < _LINED_UP_SHARE:
        cause = f"A rank missed the agreed start of {1 - min(known):.0%} of the calls"
    else:
        return None
    return (
        f"{cause}, and the time includes the wait for the last one. That can exceed a small "
        "collective itself. To run the calls back to back, try "
        + lacking(record, "workload.mode=back_to_back", "policy=sustained", "policy.cache=hot")
        + "."
    )
