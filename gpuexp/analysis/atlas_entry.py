"""Turns a sweep into an entry of the atlas. It copies only listed fields, so it holds no names."""

from typing import Any

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import PooledPoint
from gpuexp.errors import ConfigError
from gpuexp.hardware.peaks import rated_sms
from gpuexp.results.metrics.derived import granted_share
from gpuexp.results.stored import disturbance_of
from gpuexp.studies.atlas import RATES
from gpuexp.studies.claim import ATLAS
from gpuexp.support.components import BASE_KEY, TARGET_KEY
from gpuexp.support.words import listed

_SOFTWARE = ("gpuexp", "torch", "cuda", "nvidia-cublas")
_SIZES = ("shape.m", "shape.n", "shape.k", "shape.batch", "shape.bytes")
_CONDITIONS = ("dtype", "inputs", "precision", "policy", "policy.cache", "policy.duty_cycle")
# With one of these, a point's rate may be valid, but is not that of a healthy card.
_UNHEALTHY_FINDINGS = ("thermal_throttled", "no_interconnect")


def entry_from(sweep: LoadedSweep) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the entry, and the reason for each point that was left out."""
    reasons = {point.label: _why_unfit(point) for point in sweep.pooled}
    points = sweep.pooled.having(lambda point: not reasons[point.label])
    if not points:
        label, reason = next(iter(reasons.items()))
        raise ConfigError(f"No point of {sweep.path.name} can enter the atlas. {label}: {reason}")
    # Only health checks have a `cause`. If one fails against the atlas, the atlas may be wrong.
    failed = (one.claim for one in sweep.judgements if one.verdict == "fails")
    if failing := [claim.name for claim in failed if claim.cause and claim.relative_to != ATLAS]:
        raise ConfigError(f"The atlas is for healthy cards, and these fail: {listed(failing)}.")
    if len(names := points.device_names) > 1:
        raise ConfigError(f"An entry is of one model, and this sweep ran on {listed(names)}.")
    environment = points.records[0].environment
    device, versions = environment["device"], environment.get("versions", {})
    software = {"driver": device.get("driver")} | {name: versions.get(name) for name in _SOFTWARE}
    content = {
        "card": device["name"],
        "sms": device["sm_count"],
        "power_limit_w": device.get("power_limit_w"),
        "measured": sweep.plan["created"][:10],
        "software": {name: version for name, version in software.items() if version},
        "rates": [_rate(point) for point in points],
    }
    return content, {label: reason for label, reason in reasons.items() if reason}


def _why_unfit(point: PooledPoint) -> str | None:
    if point.is_on_gpu and not ((metric := _rate_metric(point)) and point.estimate(metric)):
        return "The atlas holds the rates of gemm, stream, copy and collective."
    return why_unhealthy(point)


def why_unhealthy(point: PooledPoint) -> str | None:
    """Why its time is not that of a whole, healthy and undisturbed card."""
    if not point.records:
        return point.why_lacking("rate")
    record = point.records[0]
    device = record.environment["device"]
    if device["type"] != "cuda":
        return "It ran on a CPU."
    if granted_share(record) < 1 or rated_sms(device) not in (None, device["sm_count"]):
        return "It had only a part of the card."
    codes = [code for code in _UNHEALTHY_FINDINGS if code in point.finding_codes]
    if (flaw := point.flaw()) or codes:
        return f"It has the finding {flaw.code if flaw else codes[0]}."
    return "It was disturbed." if disturbance_of(point.config) else None


def _rate_metric(point: PooledPoint) -> str | None:
    option = point.config["workload"]
    return None if TARGET_KEY in option else RATES.get(option[BASE_KEY].removeprefix("workload/"))


def _rate(point: PooledPoint) -> dict[str, Any]:
    metric = str(_rate_metric(point))
    value = float(f"{point.value(metric):.4g}")
    settings = point.settings
    own = (key for key in settings if key.startswith("workload.") and key.count(".") == 1)
    # The placement and the length of the measurement do not define a rate.
    keys = ("workload", *own, *_SIZES, *_CONDITIONS)
    kept = {key: settings[key] for key in keys if settings.get(key) is not None}
    return {"metric": metric, "value": value, "settings": kept}
