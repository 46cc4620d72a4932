"""Did the point run where it was asked to?"""

from gpuexp.results.record import Record

# Hopper may lend a green context two more SMs, and sm_active is a little noisy.
_SPARE_SMS = 3


def sms_not_applied(record: Record) -> str | None:
    granted, active = record.metrics.get("sm_count"), record.metrics.get("active_sms", 0)
    if not granted or active <= granted + _SPARE_SMS:
        return None
    return (
        f"{granted:.0f} SMs were granted, but on average {active:.1f} had work. Another process "
        "ran, or the step has a thread or a context of its own, which placement.sms misses."
    )


def sms_rounded(record: Record) -> str | None:
    asked, granted = record.config["placement"].get("sms"), record.metrics.get("sm_count")
    if not asked or not granted or asked == granted:
        return None
    return (
        f"{asked} SMs were asked for, and the driver granted {granted:.0f}, since it hands them "
        f"out in groups. Use placement.sms={granted:.0f} to say so."
    )
