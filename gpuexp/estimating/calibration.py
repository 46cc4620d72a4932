"""Fits a card's model to a sweep of the study calibration."""

from collections.abc import Sequence
from dataclasses import replace

from gpuexp.analysis.atlas_entry import why_unhealthy
from gpuexp.analysis.points import PooledPoint
from gpuexp.errors import ConfigError
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import card_models, model_of, read_defaults
from gpuexp.estimating.fitting import Case, fit
from gpuexp.estimating.following import follower, runs_users_code
from gpuexp.hardware.architectures import lacks_dtype
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import Card

FACTORY = "gpuexp.study_steps.operators.make"
# A card that peaks.yaml lacks is taken to have reached this share of its peaks.
_SHARE_REACHED = 0.9
# Within a step, each kernel also has a gap before it, which its own time leaves out.
_GAP_S = 0.3e-6


def calibrate(points: Sequence[PooledPoint]) -> tuple[CardModel, list[Case], dict[str, str]]:
    """Returns the model, the times that it was fitted on, and why any point was left out."""
    cases, reasons, device = [], {}, points[0].device or DeviceInfo(type="cpu", name="")
    with follower([]) as follow:
        for point in points:
            why, dtype = why_unhealthy(point), point.config["dtype"]["name"]
            is_same_card = (point.device or device)["name"] == device["name"]
            if runs_users_code(point.config, FACTORY) or not is_same_card:
                raise ConfigError(
                    f"{point.label} is of another study or card. Run calibration alone."
                )
            work = None if why else follow(point.config, not lacks_dtype(device, "bf16"))
            if work and work.accounts and not lacks_dtype(device, dtype):
                time_s = (point.value("time_s") or 0) + _GAP_S
                cases.append(Case(work.accounts[0], time_s, work.run_s))
            else:
                reasons[point.label] = why or (work and work.why_not) or f"The card has no {dtype}."
    if len(cases) < len(reasons):
        raise ConfigError(
            "Most of this calibration is of no use. {}: {}".format(*reasons.popitem())
        )
    known = model_of(card_models(), device["name"], device["sm_count"])
    card = known.card if known else _card_as_measured(device, cases)
    return fit(CardModel(card, read_defaults()), cases), cases, reasons


def _card_as_measured(device: DeviceInfo, cases: Sequence[Case]) -> Card:
    best: dict[str, float] = {}
    for one, time_s in ((one, case.time_s) for case in cases for one in case.operators):
        rate = (one.work / 1e12 if one.variant else one.bytes / 1e9) / time_s / _SHARE_REACHED
        best[one.key] = round(max(rate, best.get(one.key, 0)), 2)
    tflops = {key.split()[1]: rate for key, rate in best.items() if key.startswith("matmul ")}
    if not (tflops and "elementwise" in best and (clock_mhz := device.get("max_sm_clock_mhz"))):
        raise ConfigError("A new card needs the whole calibration, and its clock from NVML.")
    card = Card([device["name"]], device["sm_count"], clock_mhz, best["elementwise"], tflops)
    return replace(
        card, memory_gib=device["memory_bytes"] / 2**30, l2_mib=device["l2_bytes"] / 2**20
    )
