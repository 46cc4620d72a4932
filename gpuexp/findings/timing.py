"""Does the time mean what a reader would take it to mean?"""

from gpuexp.policies.specs import WANTED_SAMPLES, policy_spec
from gpuexp.results.metrics.derived import HIDDEN_WAIT_RATIO
from gpuexp.results.record import Record
from gpuexp.support.units import format_margin, format_seconds
from gpuexp.workloads.advice import lacking, own_remedy, try_one_of

_NOISY_CI = 0.03
# After a profiler has run, a launch and its wait take some 6 µs longer: 2% of this.
_SENSITIVE_TIME_S = 300e-6
# Any caller waits for this much, so it deserves no finding.
_FEW_LAUNCHES_S = 50e-6


def host_time_hidden(record: Record) -> str | None:
    metrics = record.metrics
    time_s, call_s, host_s = (metrics[name] for name in ("time_s", "call_time_s", "host_time_s"))
    # Throttling can also stretch a call, but then the host is not what holds it up.
    if call_s < HIDDEN_WAIT_RATIO * time_s + _FEW_LAUNCHES_S or host_s < (call_s - time_s) / 2:
        return None
    cause = f"the {record.method['timer']} timer leaves out what the host does"
    advice = ", or time it all with timer=wall"
    if not lacking(record, "timer=wall"):
        cause, advice = "the timed calls spent less time on the host than those before them", ""
    return (
        f"A caller waits {format_seconds(call_s)} for each step, {call_s / time_s:.1f} times its "
        f"time_s of {format_seconds(time_s)}, since {cause}. Read call_time_s{advice}."
    )


def other_accelerator(record: Record) -> str | None:
    if not (names := record.method.get("waited_for")):
        return None
    return (
        f"This point is placed on the CPU, but its process also uses {' and '.join(names)}. Each "
        "sample waited for the work there, and no other figure describes that device. For an "
        "NVIDIA GPU, use placement.device=cuda."
    )


def noisy(record: Record) -> str | None:
    metrics = record.metrics
    if metrics.get("time_ci", 0) <= _NOISY_CI:
        return None
    remedy = own_remedy(record, "noisy") or "more samples"
    if record.config["policy"]["name"] == "search":
        remedy = "policy=burst"
    advice = f"Stop other work on the machine, or try {remedy}."
    if (samples := metrics.get("samples", WANTED_SAMPLES)) < WANTED_SAMPLES:
        advice = f"Only {samples:g} were taken, which alone makes an interval wide. Try {remedy}."
    return (
        f"The time is known only to {format_margin(metrics['time_ci'])}; samples ran from "
        f"{format_seconds(metrics['time_min_s'])} to {format_seconds(metrics['time_max_s'])}. "
        + advice
    )


def shared_process(record: Record) -> str | None:
    method, before = record.method, record.method.get("process", {}).get("points_before")
    includes_launch = (
        method.get("timer") == "wall" or policy_spec(record.config["policy"]).is_continuous
    )
    if not (before and "gpu_step" in method and includes_launch):
        return None
    if method["timer"] == "graph" or record.metrics["time_s"] > _SENSITIVE_TIME_S:
        return None
    return (
        "An earlier point in this process ran the profiler, which leaves launches slower, and a "
        "step this short can show that. Confirm it with share_process=false."
    )


def no_gpu_work(record: Record) -> str | None:
    if record.method.get("gpu_step", {}).get("activities") != 0:
        return None
    return (
        f"The step launched nothing on {record.environment['device']['name']}, so this is the "
        "host's time. Put its tensors on the GPU, or use placement.device=cpu."
    )


def streams_unchecked(record: Record) -> str | None:
    if not record.method.get("streams_unchecked"):
        return None
    return (
        f"The {record.method['timer']} timer follows one stream, and whether the step uses others "
        f"could not be checked. {record.unavailable['device_time_s']}"
        + try_one_of(lacking(record, "timer=wall"), verb="If it does, use")
    )
