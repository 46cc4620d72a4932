"""Findings on throttling: by heat, by the power limit, or for another reason."""

from gpuexp.results.record import Record
from gpuexp.workloads.advice import if_lacking, lacking, longer, own_remedy, suggest, try_one_of

_THROTTLED_SHARE = 0.1
# Near the limit the card reports throttling while it still holds its top clock.
_FULL_CLOCK_SHARE = 0.99
_AT_LIMIT_SHARE = 0.9
# By metric: NVML's throttle reason, and what to do about it.
_OTHER_CAUSES = {
    "throttled_power_brake": ("the power supply's brake signal", "Check the supply and cables."),
    "throttled_hardware": ("a hardware slowdown", "Check the cooling and the power supply."),
    "throttled_by_setting": (
        "a clock setting",
        "'nvidia-smi -q -d CLOCK' shows the setting, and mfu_at_clock is the MFU at this clock.",
    ),
    "throttled_sync_boost": ("its sync boost group", "Its GPUs all run at the slowest's clock."),
}


def _when(record: Record, metric: str) -> str:
    clock_mhz = record.metrics.get("sm_clock_mhz")
    max_mhz = record.environment["device"].get("max_sm_clock_mhz")
    clock = f", with the SMs at {clock_mhz:.0f} of {max_mhz} MHz" if clock_mhz and max_mhz else ""
    return f"for {record.metrics[metric]:.0%} of the timed window{clock}"


def _held_full_clock(record: Record) -> bool:
    max_mhz = record.environment["device"].get("max_sm_clock_mhz")
    return bool(max_mhz and record.metrics.get("sm_clock_mhz", 0) >= _FULL_CLOCK_SHARE * max_mhz)


def _draw_and_limit_w(record: Record) -> tuple[float | None, float | None]:
    """The mean draw, without the pauses of a duty cycle, and the power limit."""
    metrics = record.metrics
    if (draw_w := metrics.get("power_w")) is not None:
        idle_w = metrics.get("idle_power_w", draw_w)
        draw_w = idle_w + (draw_w - idle_w) / metrics.get("loaded_share", 1)
    return draw_w, metrics.get("power_limit_w") or record.environment["device"].get("power_limit_w")


def _draw_below_limit(record: Record) -> str | None:
    """The evidence, if the card's draw was measured and was well below its power limit."""
    draw_w, limit_w = _draw_and_limit_w(record)
    if not (draw_w and limit_w and draw_w < _AT_LIMIT_SHARE * limit_w):
        return None
    return f"drew only {draw_w:.0f} of {limit_w:.0f} W under load"


def _was_throttled(record: Record, metric: str) -> bool:
    """Whether NVML gave this throttle reason for long enough, and the clock did fall."""
    return record.metrics.get(metric, 0) >= _THROTTLED_SHARE and not _held_full_clock(record)


def thermal_throttled(record: Record) -> str | None:
    if not record.metrics.get("throttled_thermal") or _held_full_clock(record):
        return None
    temperature_c = record.metrics.get("temperature_c")
    reached = f" It reached {temperature_c:.0f} °C." if temperature_c else ""
    settle = longer(record, "policy.settle_s")
    return (
        f"The GPU was thermally throttled {_when(record, 'throttled_thermal')}.{reached} So the "
        "rate depends on the cooling."
        + try_one_of(lacking(record, "policy=burst"), settle and f"{settle} for the steady rate")
    )


def power_capped(record: Record) -> str | None:
    if not _was_throttled(record, "throttled_power") or _draw_below_limit(record):
        return None
    when = _when(record, "throttled_power")
    draw_w, limit_w = _draw_and_limit_w(record)
    if not (draw_w and limit_w):
        return (
            f"NVML reported power throttling {when}. It can report that far below the power "
            "limit too, and the draw or the limit is unknown here."
            + try_one_of(lacking(record, "policy=sustained", "monitor=auto"))
        )
    advice = own_remedy(record, "power_capped") or (
        "A long job runs at this rate. A short burst ends before throttling starts."
        + suggest(record, "policy=burst")
    )
    if not lacking(record, "policy=burst"):
        advice = "Even a burst of this step is long enough to be throttled."
    return f"The GPU was throttled by its {limit_w:.0f} W power limit {when}. {advice}"


def clock_held_down(record: Record) -> str | None:
    """Throttling for a reason other than heat or a draw at the power limit."""
    causes = dict(_OTHER_CAUSES)
    if any(record.metrics.get(name) for name in ("throttled_thermal", "throttled_power_brake")):
        del causes["throttled_hardware"]  # NVML reports it along with either
    if evidence := _draw_below_limit(record):
        causes["throttled_power"] = (
            "its power cap",
            f"But it {evidence}, so the limit is not the real cause, and NVML gives no other."
            + try_one_of(
                if_lacking(record, "policy=burst", ", which may end before the clock falls")
            ),
        )
    sentences = [
        f"NVML says that the GPU was throttled by {cause} {_when(record, metric)}. {advice}"
        for metric, (cause, advice) in causes.items()
        if _was_throttled(record, metric)
    ]
    return " ".join(sentences) or None
