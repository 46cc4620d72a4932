"""Findings on whether the power and energy figures can be trusted."""

from gpuexp.results.record import Record
from gpuexp.workloads.advice import lacking, longer, try_one_of

_DISAGREEMENT = 0.05
_MIN_LOADED_SHARE = 0.97
# The power controller overshoots for about this long, and then swings with about this period.
_CONTROLLER_S = 1.0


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
            "warm-up see the GPU's oscillating power control in only one phase of its swing"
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
