"""Can the watts be trusted?"""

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
        f"The energy counter gives {counted_w:.0f} W, which is power_w, and sampled power gives "
        f"{sampled_w:.0f} W. Samples can keep missing part of a load that repeats, or one sensor "
        "is wrong."
        + try_one_of(
            window, window and "another policy.sample_s", lacking(record, "policy=sustained")
        )
    )


def energy_from_samples(record: Record) -> str | None:
    energy = record.method.get("energy", {})
    if energy.get("source") != "samples":
        return None
    return (
        "Watts and joules come from power samples, which miss what happens between them, since "
        f"the energy counter gave no figure. {energy['why']}"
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
            f"counting the lead-in, the sensor's refresh{lag}, only {polled['loaded_share']:.0%} "
            "of the time behind the readings was under load, so it reads low"
        )
    if min(polled["settled_s"], polled["timed_s"]) < _CONTROLLER_S:
        causes.append(
            f"{polled['timed_s']:.2f} s of calls after {polled['settled_s']:.2f} s of load catch "
            "the power controller in one phase of its swing"
        )
    if not causes:
        return None
    settled_w = record.metrics.get("power_w")
    beside = f" The settled draw was {settled_w:.0f} W." if settled_w else ""
    needed = lacking(record, "policy=sustained", *([] if settled_w else ["monitor=energy"]))
    advice = try_one_of(needed, verb="Use") or (" Read power_w." if settled_w else "")
    return (
        f"The polled {record.metrics['polled_power_w']:.0f} W is not the step's draw: "
        f"{'; and '.join(causes)}.{beside}{advice}"
    )
