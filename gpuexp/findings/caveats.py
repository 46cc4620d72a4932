"""Findings that qualify valid figures: power readings, noise, caches, inputs and sizes."""

from gpuexp.findings.validity import may_stay_in_l2, non_finite
from gpuexp.policies.specs import WANTED_SAMPLES, policy_spec
from gpuexp.results.record import Record
from gpuexp.results.sizes import STANDARD_SIZES, sizes_of
from gpuexp.support.units import format_bytes, format_margin, format_seconds
from gpuexp.workloads.advice import lacking, longer, own_remedy, try_one_of
from gpuexp.workloads.base import CPU_SIZE, GPU_SIZE
from gpuexp.workloads.lookup import workload_spec

_DISAGREEMENT = 0.05
_MIN_LOADED_SHARE = 0.97
# The power controller overshoots for about this long, and then swings with about this period.
_CONTROLLER_S = 1.0
_NOISY_CI = 0.03
# After a profiler has run, a launch and its sync take about 6 µs longer: 2% of this.
_SENSITIVE_TIME_S = 300e-6
_CONSTANT_DATA = "A GPU draws less power on constant data, so it throttles less and looks too fast."


def power_sensors_disagree(record: Record) -> str | None:
    counted_w, sampled_w = record.metrics.get("power_w"), record.metrics.get("sampled_power_w")
    if not counted_w or sampled_w is None or abs(sampled_w / counted_w - 1) <= _DISAGREEMENT:
        return None
    window = longer(record, "policy.window_s")
    return (
        f"The energy counter gives {counted_w:.0f} W (power_w), but the power samples average "
        f"{sampled_w:.0f} W. The samples may alias with a periodic load, or one sensor is wrong."
        + try_one_of(
            window, window and "another policy.sample_s", lacking(record, "policy=sustained")
        )
    )


def energy_from_samples(record: Record) -> str | None:
    energy = record.method.get("energy", {})
    if energy.get("source") != "samples":
        return None
    return (
        "The GPU's energy counter gave no reading, so power and energy come from power samples, "
        f"which miss what happens between them. {energy['why']}"
        + try_one_of(longer(record, "policy.window_s"), lacking(record, "policy=sustained"))
    )


def power_protocol_biased(record: Record) -> str | None:
    polled = record.method.get("polled_power")
    if polled is None:
        return None
    causes = []
    if polled["loaded_share"] < _MIN_LOADED_SHARE:
        lag = f" and its {polled['averaging_s']:g} s average" if polled["averaging_s"] else ""
        causes.append(
            f"the GPU was under load for only {polled['loaded_share']:.0%} of the time that the "
            f"readings cover, given the idle lead-in and the sensor's delay{lag}, so it reads low"
        )
    if min(polled["settled_s"], polled["timed_s"]) < _CONTROLLER_S:
        causes.append(
            f"{polled['timed_s']:.2f} s of timed calls after {polled['settled_s']:.2f} s of "
            "warm-up is too short to average out the swings of the GPU's power controller"
        )
    if not causes:
        return None
    settled_w = record.metrics.get("power_w")
    beside = f" The steady draw was {settled_w:.0f} W." if settled_w else ""
    needed = lacking(record, "policy=sustained", *([] if settled_w else ["monitor=energy"]))
    advice = try_one_of(needed, verb="Use") or (" Read power_w." if settled_w else "")
    return (
        f"polled_power_w ({record.metrics['polled_power_w']:.0f} W) is not the step's real draw: "
        f"{'; and '.join(causes)}.{beside}{advice}"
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
        advice = f"Only {samples:g} were taken, too few for a narrow interval. Try {remedy}."
    return (
        f"The 95% interval of the time is {format_margin(metrics['time_ci'])}. Samples range from "
        f"{format_seconds(metrics['time_min_s'])} to {format_seconds(metrics['time_max_s'])}. "
        + advice
    )


def shared_process(record: Record) -> str | None:
    method, before = record.method, record.method.get("process", {}).get("points_before")
    policy = record.config["policy"]
    includes_launch = method.get("timer") == "wall" or policy_spec(policy).is_continuous
    if not (before and "gpu_step" in method and includes_launch):
        return None
    if method["timer"] == "graph" or record.metrics["time_s"] > _SENSITIVE_TIME_S:
        return None
    return (
        "An earlier point in this process ran torch's profiler, which adds launch overhead from "
        "then on. A step this short may be affected. To check, try share_process=false."
    )


def streams_unchecked(record: Record) -> str | None:
    if not record.method.get("streams_unchecked"):
        return None
    return (
        f"The {record.method['timer']} timer sees only one CUDA stream, and gpuexp could not "
        f"check whether the step uses others. {record.unavailable['device_time_s']}"
        + try_one_of(lacking(record, "timer=wall"), verb="If it does, use")
    )


def fits_in_l2(record: Record) -> str | None:
    # A step's intermediate tensors may be far larger than its inputs and outputs.
    between_bytes = record.method.get("unfused_bytes", 0) / 2
    if not may_stay_in_l2(record) or between_bytes > record.environment["device"]["l2_bytes"]:
        return None
    return (
        f"The step's {format_bytes(record.metrics['bytes'])} fit in the "
        f"{format_bytes(record.environment['device']['l2_bytes'])} L2 cache, so repeated calls "
        "may never read DRAM. To flush the cache between calls, try policy.cache=cold."
    )


def constant_inputs(record: Record) -> str | None:
    inputs = record.config["inputs"]
    uses_inputs = workload_spec(record.config["workload"]).uses_inputs
    uses_inputs &= "route" not in record.method  # a link moves any values at the same rate
    if record.environment["device"]["type"] != "cuda":
        return None
    if record.method.get("are_products_constant") and not non_finite(record):
        return (
            "The step's matmuls give the same value in every element, as they do on zeros or ones. "
            f"{_CONSTANT_DATA} Fill its tensors with torch.randn, and check that its state does "
            "not decay to zero."
        )
    if "value" not in inputs or not uses_inputs:
        return None
    return f"Every input is {inputs['value']:g}. {_CONSTANT_DATA} Try inputs=normal."


def shape_ignored(record: Record) -> str | None:
    shape, used = record.config["shape"], record.method["shape_keys"]
    # A factory that takes `shape` gets a default for each size, whether it reads it or not.
    size = GPU_SIZE if record.environment["device"]["type"] == "cuda" else CPU_SIZE
    defaults = {"m": size, "n": size, "k": size, "batch": 1}
    sizes = sizes_of(shape)
    workload = record.config["workload"]
    has_defaults = defaults.keys() <= sizes.keys() and workload_spec(workload).takes_any_size
    keys = [
        k for k in sizes if k not in used and not (has_defaults and sizes[k] == defaults.get(k))
    ]
    if not keys:
        return None
    takes = f"only {', '.join(used)}" if used else "no shape"
    own = [key for key in keys if key not in STANDARD_SIZES]
    parameter = own[0] if own == keys else "shape"
    remedy = f"give a custom factory a parameter named {parameter}"
    if has_defaults:
        remedy = f"have the factory read shape.{keys[0]}"
    remedy = own_remedy(record, "shape_ignored") or f"Drop those overrides, or {remedy}."
    return (
        f"The workload takes {takes}, so {', '.join(f'{key}={shape[key]}' for key in keys)} "
        f"had no effect. {remedy}"
    )
