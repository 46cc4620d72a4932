"""Scales a measured point to another card, operator by operator. The host's time stays."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from gpuexp.analysis.points import PooledPoint
from gpuexp.errors import UnsupportedError
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import model_of
from gpuexp.estimating.estimates import DATASHEET, MEASURED, SPREAD, Estimate
from gpuexp.estimating.operators import Operator, kind_by_name
from gpuexp.results.metrics.derived import cards_of, crosses_link, granted_share
from gpuexp.results.record import Record
from gpuexp.results.tables import OPERATORS, SHAPES, is_explained
from gpuexp.traces.operators import kinds

# Two cards with the same chip run the same kernels, and differ by about this much.
_SAME_CHIP_SPREAD = 1.06
_ELEMENT_BYTES = {"fp64": 8, "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1}
_PRODUCTS = (kinds.MATMUL, kinds.CONVOLUTION, kinds.ATTENTION)
_UNVECTORIZED = re.compile(r"(unrolled_)?elementwise_kernel")


class _Part(NamedTuple):
    """Some of the GPU's time, and what it may have been spent on. The likeliest comes first."""

    kind: str
    time_s: float
    operators: Sequence[Operator]


def scale_point(point: PooledPoint, model: CardModel, models: Sequence[CardModel]) -> Estimate:
    result = Estimate(point.label, model.card.names[0])
    if not point.records or point.flaw():
        result.notes.append(point.why_invalid() or point.why_lacking("time_s"))
        return result
    middle_s = median(point.values("time_s"))
    record = min(point.records, key=lambda one: abs(one.metrics["time_s"] - middle_s))
    result.measured_s, result.cards = record.metrics["time_s"], cards_of(record)
    try:
        source = _source_of(record, models)
        result.set_memory(record.metrics.get("peak_memory_bytes"), model)
        if result.fits is None:
            result.notes.append("Whether it fits is unknown. Run it with monitor=auto.")
        _add_times(result, record, source, model)
    except UnsupportedError as error:
        result.notes.append(str(error))
    return result


def _source_of(record: Record, models: Sequence[CardModel]) -> CardModel:
    device = record.environment["device"]
    if device["type"] != "cuda":
        raise UnsupportedError(
            "It ran on a CPU, whose time does not predict a GPU's. Give estimate the sweep's "
            "overrides in place of its folder."
        )
    if crosses_link(record):
        raise UnsupportedError("Its time is set by a link, and not by the card.")
    if source := model_of(models, device["name"], device.get("sm_count", 0)):
        return source
    raise UnsupportedError(
        f"It ran on an unknown {device['name']}. Add that with experiment=calibration."
    )


def _add_times(result: Estimate, record: Record, source: CardModel, target: CardModel) -> None:
    metrics, dtype = (
        record.metrics,
        record.method.get("dtype_ran") or record.config["dtype"]["name"],
    )
    if "device_time_s" not in metrics:
        why = record.unavailable.get("device_time_s", "")
        raise UnsupportedError(f"The GPU's busy time is unknown. {why}")
    loaded_s, host_s = metrics.get("loaded_time_s", metrics["time_s"]), metrics.get("host_time_s")
    # If the host runs ahead of the GPU, that is never idle.
    is_ahead = host_s is not None and host_s < metrics["device_time_s"]
    busy_s = loaded_s if is_ahead else min(metrics["device_time_s"], loaded_s)
    if is_explained(record):
        rows = record.tables.get(SHAPES) or record.tables[OPERATORS]
        parts = [_part_of_row(row, dtype, source) for row in rows if row["kind"] != kinds.IDLE]
    else:
        parts = list(_parts_of_traffic(record, busy_s, dtype, source))
        result.notes.append(
            "The sweep has no operators, so the range is wider. Run it with explain=operators."
        )
    total_s, gpu_s, kinds_s = sum(part.time_s for part in parts), [0.0] * 3, Counter[str]()
    is_sustained = record.config["policy"]["name"] == "sustained"
    load = is_sustained * sum(part.time_s for part in parts if part.kind in _PRODUCTS) / total_s
    for part in parts:
        ratios = [
            _ratio(one, source, target, load, granted_share(record)) for one in part.operators
        ]
        ends = [min(ratios), ratios[0], max(ratios)] if ratios else [1, 1, 1]
        gpu_s = [
            s + part.time_s * busy_s / total_s * end for s, end in zip(gpu_s, ends, strict=True)
        ]
        kinds_s[part.kind] += part.time_s * busy_s / total_s * ends[1]
    has_products = not kinds_s.keys().isdisjoint(_PRODUCTS)
    is_measured = all(
        one.has_measured(one.dtype_for(dtype)) if has_products else one.fitted
        for one in (source, target)
    )
    result.rates, result.kinds_s = MEASURED if is_measured else DATASHEET, dict(kinds_s)
    is_same_chip = source.card.tflops == target.card.tflops and granted_share(record) == 1
    spread = _SAME_CHIP_SPREAD if is_same_chip else SPREAD[result.rates]
    low_s, usual_s, high_s = gpu_s[0] / spread, gpu_s[1], gpu_s[2] * spread
    low_s = min(usual_s, max(low_s, _floor_s(record, target)))
    # The host may wait for the GPU, or work beside it. A record does not show which.
    gap_s, beside_s = loaded_s - busy_s, host_s if host_s and is_ahead else loaded_s
    usual_s = max(usual_s, beside_s) if gap_s > busy_s or is_ahead else usual_s + gap_s
    ends_s = min(low_s + gap_s, max(low_s, beside_s)), usual_s, max(high_s + gap_s, beside_s)
    result.bound = "host" if usual_s > 2 * gpu_s[1] else None
    rates = (metrics.get(f"{unit}_per_s", 0) * metrics["time_s"] for unit in ("tokens", "items"))
    idle_s = metrics["time_s"] - loaded_s
    result.set_times([idle_s + end_s for end_s in ends_s], *(count or None for count in rates))
    if kinds.COMMUNICATION in kinds_s:
        result.notes.append("Its collectives are taken to be as fast as they were.")


def _ratio(
    one: Operator, source: CardModel, target: CardModel, load: float, granted: float
) -> float:
    on_its_sms = one._replace(work=one.work / granted)
    return target.times(one, load, True).total_s / source.times(on_its_sms, load, True).total_s


def _floor_s(record: Record, target: CardModel) -> float:
    uncached_bytes = record.metrics.get("bytes", 0) / cards_of(record) - target.card.l2_mib * 2**20
    return uncached_bytes / target.card.bandwidth_gb_s / 1e9


def _filling(time_s: float, source: CardModel, kind: str, dtype: str | None = None) -> Operator:
    """An operator of that length: bound by the memory if elementwise, and else by the SMs."""
    rates = source.rates(kind, dtype and source.dtype_for(dtype))
    if kind == "elementwise":
        return Operator(kind, time_s * rates.gb_s * 1e9)
    return Operator(kind, 0, time_s * rates.rate * 1e12, dtype)


def _part_of_row(row: Mapping[str, Any], dtype: str, source: CardModel) -> _Part:
    kind, name, calls = row["kind"], row["operator"].removeprefix("aten::"), row["calls"] or 1
    call_s, size_bytes = row["time_s"] / calls, (row["bytes"] or 0) / calls
    stored = (row["shapes"] or "").partition(" ")[0]
    by_memory, by_sms = (_filling(call_s, source, one) for one in ("elementwise", "strided"))
    if kind == kinds.COMMUNICATION or re.search("HtoD|DtoH", row["kernels"] or ""):
        operators = []
    elif kind in _PRODUCTS:
        if stored in source.card.tflops and (stored, dtype) != ("fp32", "tf32"):
            dtype = stored
        operators = [_filling(call_s, source, kind, dtype), by_memory]
        if row["flops"]:
            back_end = re.search("(flash|efficient)_attention", name)
            flops = row["flops"] / calls
            operators = [Operator(back_end[0] if back_end else kind, size_bytes, flops, dtype)]
    elif size_bytes:
        is_strided = _UNVECTORIZED.match(row["kernels"] or "")
        own_kind = "strided" if is_strided else kind_by_name(name) or "elementwise"
        operators = [Operator(own_kind, size_bytes, size_bytes / 2 / _ELEMENT_BYTES.get(stored, 4))]
    else:  # a compiler's fusions stream their data, but another kernel may be bound by anything
        operators = [by_memory] if kind == kinds.COMPILED else [by_memory, by_sms]
    return _Part(kind, row["time_s"], operators)


def _parts_of_traffic(
    record: Record, busy_s: float, dtype: str, source: CardModel
) -> Iterator[_Part]:
    """The products take what their FLOPs need, and the traffic explains what it can of the rest."""
    metrics, cards, rest_s = record.metrics, cards_of(record), busy_s
    least_bytes = metrics.get("bytes", 0) / cards
    traffic = metrics.get("dram_bytes") or record.method.get("unfused_bytes") or least_bytes
    causes = [_filling(busy_s, source, kind) for kind in ("elementwise", "strided")]
    if (flops := metrics.get("flops", 0) / cards) and record.method.get("has_products"):
        product = Operator(kinds.MATMUL, least_bytes, flops, dtype)
        slowed = product._replace(work=flops / granted_share(record))
        rest_s = max(0.0, busy_s - source.times(slowed, 1).total_s)
        causes, traffic = [*causes, product], traffic - least_bytes
        yield _Part(kinds.MATMUL, busy_s - rest_s, [product])
    traffic_s = min(rest_s, traffic / source.rates("elementwise").gb_s / 1e9)
    yield _Part("traffic", traffic_s, causes[:1])
    yield _Part(kinds.OTHER, rest_s - traffic_s, causes[1:] + causes[:1])
