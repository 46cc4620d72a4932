"""Estimates a point on a card, from the operators of its followed step."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpuexp.errors import UnsupportedError
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.following import Follow
from gpuexp.estimating.operators import COLLECTIVES, OPAQUE, FollowedStep, Operator
from gpuexp.policies.specs import policy_spec
from gpuexp.results.stored import Config
from gpuexp.support.words import listed

MEASURED, DATASHEET = "measured", "datasheet"
# The real time lies within this factor of the estimate for nine in ten steps that the rates were
# not fitted on, by benchmarks/other_card.py.
SPREAD = {MEASURED: 1.2, DATASHEET: 1.5}
# What Python and torch take to launch a kernel: on a fast, a usual and a slow host.
_LAUNCH_S = (7e-6, 13e-6, 28e-6)
# What the fusions of torch.compile leave of the time outside products: least, usual and most.
_LEFT_BY_FUSION = (0.1, 0.35, 1)
# Only a sustained policy runs long. The others make about this many calls in a row.
_CALLS_IN_A_ROW = 5


@dataclass
class Estimate:
    """A point on a card. What is not known is None, and a note says why."""

    point: str
    on: str
    time_s: float | None = None
    low_s: float | None = None
    high_s: float | None = None
    peak_memory_bytes: float | None = None
    fits: bool | None = None
    notes: list[str] = field(default_factory=list)
    # What takes most of the time: compute, memory, latency, links or host.
    bound: str | None = None
    # Whether the card's rates for this step are MEASURED, or come from its DATASHEET.
    rates: str | None = None
    # By kind of operator, the GPU's time.
    kinds_s: dict[str, float] = field(default_factory=dict)
    tokens_per_s: float | None = None
    items_per_s: float | None = None
    cards: int = 1
    # The time of the run that it was scaled from.
    measured_s: float | None = None
    dollars_per_million: float | None = None
    # Of tokens, items or steps.
    per: str = "steps"
    meets_targets: bool | None = None

    def set_memory(self, size_bytes: float | None, model: CardModel) -> None:
        if size_bytes is not None:
            self.peak_memory_bytes, self.fits = size_bytes, size_bytes <= model.card.room_bytes

    def set_times(
        self, times_s: Sequence[float], tokens: float | None, items: float | None
    ) -> None:
        self.low_s, self.time_s, self.high_s = times_s
        self.tokens_per_s, self.items_per_s = (n and n / times_s[1] for n in (tokens, items))
        self.per = "tokens" if tokens else "items" if items else "steps"


def estimate_point(
    label: str, config: Config, models: Sequence[CardModel], follow: Follow
) -> Iterator[Estimate]:
    """Cards before Ampere run another attention, so an fp16 step is followed for them too."""
    recent = follow(config, True)
    older = None if any(one.key == "attention fp16" for one in recent.operators) else recent
    for model in models:
        if "bf16" not in model.card.tflops:
            older = older or follow(config, False)
        step = recent if "bf16" in model.card.tflops or older is None else older
        yield estimate_step(label, config, step, model)


def estimate_step(label: str, config: Config, step: FollowedStep, model: CardModel) -> Estimate:
    result = Estimate(label, model.card.names[0], notes=list(step.notes))
    result.set_memory(step.peak_memory_bytes, model)
    try:
        if step.why_not:
            raise UnsupportedError(step.why_not)
        _add_times(result, config, step, model)
    except UnsupportedError as error:
        result.notes.append(str(error))
    return result


def _add_times(result: Estimate, config: Config, step: FollowedStep, model: CardModel) -> None:
    known = {one: count for one, count in step.operators.items() if one.kind != OPAQUE}
    run_s = math.inf
    if not policy_spec(config["policy"]).is_continuous:
        run_s = _CALLS_IN_A_ROW * sum(n * model.times(one).total_s for one, n in known.items())
    kinds_s, bounds_s, dtypes_s = Counter[str](), Counter[str](), Counter[str]()
    for one, times in model.step_times(known, run_s).items():
        kinds_s[one.kind] += (time_s := known[one] * times.total_s)
        bounds_s[_bound(one, *times)] += time_s
        dtypes_s[model.dtype_for(one.variant or "") if one.is_product else ""] += time_s
    others_s = dtypes_s.pop("", 0) - bounds_s["links"]
    dtype = max(dtypes_s, key=dtypes_s.__getitem__, default=None)
    is_measured = model.has_measured(dtype) if dtype else "elementwise" in model.fitted
    result.rates, result.kinds_s = MEASURED if is_measured else DATASHEET, dict(kinds_s)
    spread, left = SPREAD[result.rates], _LEFT_BY_FUSION if step.is_compiled else (1, 1, 1)
    gpu_s = [
        (dtypes_s.total() + others_s * share) * factor + bounds_s["links"] * factor**2
        for share, factor in zip(left, (1 / spread, 1, spread), strict=True)
    ]
    host_s = [step.launches * s * share for s, share in zip(_LAUNCH_S, left, strict=True)]
    if config["policy"]["name"] == "burst":  # its timer leaves out the host
        host_s = [0, 0, 0]
    result.bound = (
        "host" if host_s[1] > gpu_s[1] else max(bounds_s, key=bounds_s.__getitem__, default=None)
    )
    result.notes += _caveats(step, host_s[2] > gpu_s[2])
    if opaque := sorted({one.name for one in step.operators if one.kind == OPAQUE}):
        result.low_s, result.bound = gpu_s[0] or None, None
        raise UnsupportedError(
            f"The time of {listed(opaque)} is not known, so only the low end is given. Run it "
            "once on any GPU with explain=operators, and estimate from that sweep."
        )
    duty_cycle = config["policy"].get("duty_cycle") or 1
    times_s = [max(pair) / duty_cycle for pair in zip(gpu_s, host_s, strict=True)]
    result.set_times(times_s, step.tokens, step.items)


def _bound(operator: Operator, total_s: float, compute_s: float, memory_s: float) -> str:
    if operator.kind in (*COLLECTIVES, "host_copy"):
        return "links"
    if total_s > 2 * max(compute_s, memory_s):
        return "latency"
    return "compute" if operator.is_product and compute_s > memory_s else "memory"


def _caveats(step: FollowedStep, may_wait_for_host: bool) -> Iterator[str]:
    if step.is_compiled:
        yield (
            "torch.compile's kernels cannot be followed. The range runs from the eager step to "
            "one with little but its products, and the memory is the eager step's."
        )
    if may_wait_for_host:
        yield (
            f"The host launches {step.launches:,} kernels a step, at {_LAUNCH_S[0] * 1e6:g} to "
            f"{_LAUNCH_S[2] * 1e6:g} µs each, so it may set the time. A CUDA graph avoids that."
        )
