"""Fits a card's model to a sweep of the study calibration."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gpuexp.analysis.atlas_entry import why_unhealthy
from gpuexp.analysis.points import PooledPoint
from gpuexp.errors import ConfigError
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import card_models, model_of, read_defaults
from gpuexp.estimating.fitting import Case, fit
from gpuexp.estimating.following import follower
from gpuexp.hardware.architectures import lacks_dtype
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import Card
from gpuexp.policies.specs import policy_spec
from gpuexp.support.components import BASE_KEY, TARGET_KEY

_FACTORY = "gpuexp.study_steps.operators.make"
# A card that peaks.yaml lacks is taken to have reached this share of its peaks at best.
_SHARE_REACHED = 0.9


def is_calibration(points: Sequence[PooledPoint]) -> bool:
    return any(point.config["workload"].get("factory") == _FACTORY for point in points)


def calibrate(points: Sequence[PooledPoint]) -> tuple[CardModel, list[Case], dict[str, str]]:
    """Returns the model, the times that it was fitted on, and why any point was left out."""
    reasons = {point.label: why for point in points if (why := _why_unfit(point))}
    usable = [point for point in points if point.label not in reasons]
    if len(usable) < len(points) / 2:
        label, reason = next(iter(reasons.items()))
        raise ConfigError(f"Most of this calibration is of no use. {label}: {reason}")
    devices = [point.records[0].environment["device"] for point in usable]
    if len({device["name"] for device in devices}) > 1:
        raise ConfigError("A calibration is of one model of card, and this sweep ran on several.")
    cases = []
    with follower([]) as follow:
        for point in usable:
            step = follow(point.config, not lacks_dtype(devices[0], "bf16"))
            if step.why_not:
                raise ConfigError(f"{point.label}: {step.why_not}")
            is_long = policy_spec(point.config["policy"]).is_continuous
            time_s, load_s = point.value("time_s") or 0, point.config["policy"].get("load_s", 0)
            cases.append(Case(step.operators, time_s, math.inf if is_long else max(time_s, load_s)))
    known = model_of(card_models(), devices[0]["name"], devices[0]["sm_count"])
    card = known.card if known else _card_as_measured(devices[0], cases)
    return fit(CardModel(card, read_defaults()), cases), cases, reasons


def _why_unfit(point: PooledPoint) -> str | None:
    """Only gpuexp's own steps are followed, so that no code of the sweep's runs."""
    option, dtype = point.config["workload"], point.config["dtype"]["name"]
    is_own = option.get("factory") == _FACTORY or option.get(BASE_KEY) == "workload/gemm"
    if TARGET_KEY in option or TARGET_KEY in point.config["inputs"] or not is_own:
        return "It is no operator of the calibration."
    if point.device and lacks_dtype(point.device, dtype):
        return f"The card has no {dtype}."
    return why_unhealthy(point)


def _card_as_measured(device: DeviceInfo, cases: Sequence[Case]) -> Card:
    tflops, gb_s = dict[str, float](), 0.0
    for operators, time_s, _ in cases:
        for one in operators:
            if one.kind == "matmul" and one.variant:
                rate = round(one.work / time_s / 1e12 / _SHARE_REACHED, 1)
                tflops[one.variant] = max(rate, tflops.get(one.variant, 0))
            elif one.kind == "elementwise" and one.bytes > 4 * device["l2_bytes"]:
                gb_s = max(gb_s, round(one.bytes / time_s / 1e9 / _SHARE_REACHED))
    if not (gb_s and tflops and (clock_mhz := device.get("max_sm_clock_mhz"))):
        raise ConfigError("A new card needs the whole calibration, and its clock from NVML.")
    card = Card([device["name"]], device["sm_count"], clock_mhz, gb_s, tflops)
    return replace(
        card, memory_gib=device["memory_bytes"] / 2**30, l2_mib=device["l2_bytes"] / 2**20
    )
