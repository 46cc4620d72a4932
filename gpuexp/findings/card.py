"""Did the card's state decide the result?"""

from gpuexp.results.metrics.derived import crosses_link, granted_share
from gpuexp.results.record import Record
from gpuexp.workloads.advice import (
    how_to_fill_the_gpu,
    if_lacking,
    lacking,
    longer,
    own_remedy,
    suggest,
    try_one_of,
)

_THROTTLED_SHARE = 0.1
# Near the limit the card reports throttling while it still holds its top clock.
_FULL_CLOCK_SHARE = 0.99
_AT_LIMIT_SHARE = 0.9
_BUSY_SHARE, _EMPTY_SHARE = 0.5, 0.1
# By metric: what the driver named, and what to do about it.
_OTHER_CAUSES = {
    "throttled_power_brake": (
        "a signal from the power supply",
        "Have the machine's supply and cables checked.",
    ),
    "throttled_hardware": (
        "a hardware slowdown",
        "Have the machine's cooling and power supply checked.",
    ),
    "throttled_by_setting": (
        "a clock setting",
        "'nvidia-smi -q -d CLOCK' shows it, and mfu_at_clock allows for it.",
    ),
    "throttled_sync_boost": (
        "its sync boost group",
        "That holds all of its GPUs at the clock of the slowest.",
    ),
}


def _clock(record: Record) -> str:
    clock_mhz = record.metrics.get("sm_clock_mhz")
    max_mhz = record.environment["device"].get("max_sm_clock_mhz")
    return f", with the SMs at {clock_mhz:.0f} of {max_mhz} MHz" if clock_mhz and max_mhz else ""


def _held_full_clock(record: Record) -> bool:
    max_mhz = record.environment["device"].get("max_sm_clock_mhz")
    return bool(max_mhz and record.metrics.get("sm_clock_mhz", 0) >= _FULL_CLOCK_SHARE * max_mhz)


def _loaded_draw_w(record: Record) -> float | None:
    """The mean draw, without the pauses of a duty cycle."""
    if (draw_w := record.metrics.get("power_w")) is None:
        return None
    idle_w = record.metrics.get("idle_power_w", draw_w)
    return float(idle_w + (draw_w - idle_w) / record.metrics.get("loaded_share", 1))


def _draw_below_limit(record: Record) -> str | None:
    """The evidence, if the card's draw was measured and was well below its power limit."""
    draw_w = _loaded_draw_w(record)
    limit_w = _power_limit_w(record)
    if not (draw_w and limit_w and draw_w < _AT_LIMIT_SHARE * limit_w):
        return None
    return f"drew only {draw_w:.0f} of {limit_w:.0f} W under load"


def _power_limit_w(record: Record) -> float | None:
    return record.metrics.get("power_limit_w") or record.environment["device"].get("power_limit_w")


def _cause_was_named(record: Record, metric: str) -> bool:
    """Whether the driver named this cause for long enough, and the clock did fall."""
    return record.metrics.get(metric, 0) >= _THROTTLED_SHARE and not _held_full_clock(record)


def power_capped(record: Record) -> str | None:
    if not _cause_was_named(record, "throttled_power") or _draw_below_limit(record):
        return None
    when = f"for {record.metrics['throttled_power']:.0%} of the window{_clock(record)}"
    if not (_loaded_draw_w(record) and (limit_w := _power_limit_w(record))):
        return (
            f"The driver named its power cap {when}. It also does so far below the limit, and the "
            "draw could not be held against that."
            + try_one_of(lacking(record, "policy=sustained", "monitor=auto"))
        )
    advice = own_remedy(record, "power_capped") or (
        "A long job runs at this rate, and a burst ends before the limit takes hold."
        + suggest(record, "policy=burst")
    )
    if not lacking(record, "policy=burst"):
        advice = "Even a burst of this step lasts long enough for that."
    return f"The {limit_w:.0f} W power limit held the card back {when}. {advice}"


def clock_held_down(record: Record) -> str | None:
    """The driver lowered the clock, for a reason other than heat or a draw at the limit."""
    causes = dict(_OTHER_CAUSES)
    if any(record.metrics.get(name) for name in ("throttled_thermal", "throttled_power_brake")):
        del causes["throttled_hardware"]  # the driver sets it along with either
    if evidence := _draw_below_limit(record):
        causes["throttled_power"] = (
            "its power cap",
            f"But the card {evidence}, so that limit does not explain it, and NVML tells no more."
            + try_one_of(
                if_lacking(record, "policy=burst", ", which may end before the clock falls")
            ),
        )
    sentences = [
        f"The driver named {cause} for {record.metrics[metric]:.0%} of the "
        f"window{_clock(record)}. {advice}"
        for metric, (cause, advice) in causes.items()
        if _cause_was_named(record, metric)
    ]
    return " ".join(sentences) or None


def thermal_throttled(record: Record) -> str | None:
    share = record.metrics.get("throttled_thermal", 0)
    if share == 0 or _held_full_clock(record):
        return None
    temperature_c = record.metrics.get("temperature_c")
    reached = f" It reached {temperature_c:.0f} °C." if temperature_c else ""
    settle = longer(record, "policy.settle_s")
    return (
        f"Heat held the card back for {share:.0%} of the window{_clock(record)}.{reached} The "
        "rate depends on the cooling."
        + try_one_of(
            lacking(record, "policy=burst"), settle and f"{settle} for the rate that lasts"
        )
    )


def gpu_shared(record: Record) -> str | None:
    uuids = [rank["uuid"] for rank in record.method.get("collective", {}).get("ranks", [])]
    fellow_ranks = max(map(uuids.count, uuids), default=1) - 1
    count = int(record.metrics.get("other_processes", 0)) - fellow_ranks
    if count <= 0:
        return None
    return (
        f"{count} other {'process has' if count == 1 else 'processes have'} this GPU open. "
        "Any work that they ran slowed the step, and counts in its power and utilization. "
        "nvidia-smi lists them; end them, or choose another card with placement.device=."
    )


def busy_but_empty(record: Record) -> str | None:
    busy, active = record.metrics.get("gpu_busy", 0), record.metrics.get("sm_active")
    if active is None or crosses_link(record):  # a copy engine needs no SM
        return None
    if busy < _BUSY_SHARE or active > _EMPTY_SHARE * busy * granted_share(record):
        return None
    sms = record.environment["device"]["sm_count"]
    return (
        f"nvidia-smi would show {busy:.0%} utilization, which means only that some kernel was "
        f"running. On average {active * sms:.1f} of {sms} SMs had work (sm_active {active:.3f}). "
        + how_to_fill_the_gpu(record)
    )
