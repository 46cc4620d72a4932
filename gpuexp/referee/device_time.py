"""What a traced call costs: the GPU's busy time, unless a part of its work is on the host."""

from dataclasses import dataclass, replace

from gpuexp.timers.activity import HOST, Bracket

# CUPTI's timestamps come in steps of 32 ns, and a short kernel reads the same step each time.
RESOLUTION_S = 3.2e-8
# The caller's own syncs, before and after a call.
_OWN_SYNCS = 2
# Even through Python and autograd, a launch takes less than this. A call gets two to spare.
_LAUNCH_S, _SPARE_LAUNCHES = 2.5e-4, 2
# A slow host earns a candidate at most this much more.
_MAX_USUAL_IDLE_S = 2e-3
_COPIES_OF_HOST = ("Memcpy DtoH", "Memcpy HtoD")


@dataclass(frozen=True)
class TracedCall:
    # On the host's clock, from an idle GPU to an idle GPU.
    call_s: float
    busy_s: float
    # Why the GPU's time is not the whole of its work. None if it is.
    host_work: str | None

    @property
    def charged_s(self) -> float:
        return max(self.call_s, self.busy_s) if self.host_work else self.busy_s


def traced_call(
    call: Bracket, reading: Bracket, call_s: float, threads_s: float, usual_idle_s: float = 0
) -> TracedCall:
    """`reading` is around the read of its results, in which other threads ran for `threads_s`.

    `usual_idle_s` is the GPU's idle time in the reference's call, which shows how slow the host is.
    """
    work = [one for one in call.work if one.device != HOST]
    of_others = (one for one in reading.work if one.thread not in (None, call.begin.thread))
    late = [one for one in of_others if one.device != HOST]
    busy_s = replace(call, work=work + late).busy_s
    why, launches_s = None, _LAUNCH_S * (len(work) + _SPARE_LAUNCHES)
    if late or threads_s > _LAUNCH_S:
        why = "leaves work to another thread"
    elif not work:
        why = "runs nothing on the GPU"
    elif any(one.name.startswith(_COPIES_OF_HOST) for one in work):
        why = "copies between the host and the GPU"
    elif len(call.work) - len(work) > _OWN_SYNCS:
        why = "waits for the GPU within its call"
    elif call_s - busy_s > launches_s + min(usual_idle_s, _MAX_USUAL_IDLE_S):
        why = "spends more time on the host than its launches explain"
    return TracedCall(call_s + max(threads_s, replace(call, work=late).busy_s), busy_s, why)


def charged_times_s(candidate: TracedCall, reference: TracedCall) -> tuple[float, float]:
    """The reference's host time counts only if the candidate's does.

    Otherwise a candidate's kernels would be set against the reference's whole call.
    """
    is_whole = candidate.host_work or not reference.busy_s
    return candidate.charged_s, reference.charged_s if is_whole else reference.busy_s
