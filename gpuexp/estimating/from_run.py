"""Scales a measured point to another card, operator by operator. The host's time stays."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from gpuexp.analysis.points import PooledPoint
from gpuexp.errors import UnsupportedError
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import model_of
from gpuexp.estimating.estimates import Estimate, estimate
from gpuexp.estimating.following import cards_behind_one_rank
from gpuexp.estimating.operators import LAUNCH_S, UNKNOWN, Operator, StepWork, kind_by_name
from gpuexp.results.metrics.derived import cards_of, crosses_link, granted_share
from gpuexp.results.record import Record
from gpuexp.results.tables import OPERATORS, SHAPES, is_explained
from gpuexp.traces.operators import kinds

# Two cards with the same chip run the same kernels, and differ by about this much.
_SAME_CHIP_SPREAD = 1.06
# A host's time varies by about this much from run to run.
_HOST_SPREAD = 0.1
# Without operators, the split of the time between the SMs and the memory is less sure.
_WIDENING = (0.95, 1.05)
# How much of the memory's bandwidth a product is taken to use in the time that it loses.
_COPIES_SHARE = 0.4
_PRODUCTS = (kinds.MATMUL, kinds.CONVOLUTION, kinds.ATTENTION)
# Unlike fp32, which may run as TF32, these name a product's peak.
_FLOATS = ("fp8", "fp16", "bf16", "fp64")
# Work of unknown size, large enough that only the memory's rate counts, or only the SMs'.
_BY_MEMORY = Operator("elementwise", 1e12, name=UNKNOWN)
_BY_SMS = Operator("strided", 0, 1e12, name=UNKNOWN)
# Some of the GPU's time, and one or two operators that it may have been spent on.
_Part = tuple[float, Sequence[Operator]]


def scale_point(point: PooledPoint, model: CardModel, models: Sequence[CardModel]) -> Estimate:
    try:
        if not point.records or point.flaw():
            raise UnsupportedError(point.why_invalid() or point.why_lacking("time_s"))
        middle_s = median(point.values("time_s"))
        record = min(point.records, key=lambda one: abs(one.metrics["time_s"] - middle_s))
        work = _work_of(record, source := _source_of(record, models))
    except UnsupportedError as error:
        return estimate(point.label, StepWork(why_not=str(error)), model)
    if source.card.tflops != model.card.tflops or granted_share(record) < 1:
        return estimate(point.label, work, model)
    return estimate(point.label, work, _same_chip(source, model), _SAME_CHIP_SPREAD)


def _same_chip(source: CardModel, model: CardModel) -> CardModel:
    """Only the memory and the power differ. The other rates of two fits differ by their errors."""
    factor = model.rates("elementwise").gb_s / source.rates("elementwise").gb_s
    rows = {
        key: replace(rates, gb_s=rates.gb_s * factor, throttle=model.rates(*key.split()).throttle)
        for key, rates in source.fitted.items()
    }
    return replace(model, fitted=rows)


def _source_of(record: Record, models: Sequence[CardModel]) -> CardModel:
    device = record.environment["device"]
    if device["type"] != "cuda":
        raise UnsupportedError("It ran on a CPU. Give estimate its overrides, and not its folder.")
    if crosses_link(record):
        raise UnsupportedError("Its time is set by a link, and not by the card.")
    if source := model_of(models, device["name"], device.get("sm_count", 0)):
        return source
    raise UnsupportedError(f"{device['name']} is not known. Add it with experiment=calibration.")


def _work_of(record: Record, source: CardModel) -> StepWork:
    metrics, method = record.metrics, record.method
    dtype, time_s = method.get("dtype_ran") or record.config["dtype"]["name"], metrics["time_s"]
    tables: Any = record.tables if is_explained(record) else {}
    rows = [r for r in tables.get(SHAPES) or tables.get(OPERATORS, []) if r["kind"] != kinds.IDLE]
    device_s = metrics.get("device_time_s") or sum(row["time_s"] for row in rows)
    if not (device_s := device_s or metrics.get("gpu_busy", 0) * time_s):
        raise UnsupportedError("The GPU's own time is unknown. Run it with explain=operators.")
    loaded_s, host_s = metrics.get("loaded_time_s", time_s), metrics.get("host_time_s", math.inf)
    # If the host runs ahead of the GPU, that is never idle.
    busy_s = loaded_s if host_s < device_s else min(device_s, loaded_s)
    parts = [part for row in rows for part in _parts(row, _dtype_of(row, record) or dtype, source)]
    parts = parts or list(_parts_by_traffic(record, busy_s, dtype, source))
    work = StepWork(run_s=math.inf if record.config["policy"]["name"] == "sustained" else 0)
    scale = busy_s / sum(part_s for part_s, _ in parts)
    for choices in ((0, -1), (0, 0), (-1, -1)):  # of two causes, each likely took half
        spent_s = Counter[Operator]()
        for (part_s, causes), choice in itertools.product(filter(all, parts), choices):
            spent_s.update({causes[choice]: part_s * scale / 2})
        work.accounts.append(_counts(spent_s, source, work.run_s, granted_share(record)))
    if not rows:
        work.accounts += [{one: n * f for one, n in work.accounts[0].items()} for f in _WIDENING]
        work.notes.append("With no operators, its range is wider. Run it with explain=operators.")
    # In a gap the host may have waited for the GPU, or worked beside it. A record does not say.
    gap_s = loaded_s - busy_s
    kept_s, is_host_bound = time_s - gap_s - spent_s.total(), gap_s > busy_s
    work.waits_s = kept_s, kept_s + gap_s * (not is_host_bound), kept_s + gap_s
    # A host that is far ahead is held up by the GPU's full queue, which is no time of its own.
    launching_s = min(host_s, method.get("gpu_step", {}).get("activities", 0) * LAUNCH_S[-1])
    least_s = loaded_s if is_host_bound else launching_s * (host_s < device_s)
    beside_s = loaded_s if gap_s > _HOST_SPREAD * busy_s else least_s
    work.host_s = beside_s * (1 - _HOST_SPREAD), least_s, beside_s * (1 + _HOST_SPREAD)
    work.tokens = metrics.get("tokens_per_s", 0) * time_s or None
    work.items = metrics.get("items_per_s", 0) * time_s or None
    cards = cards_of(record)
    peak_bytes = metrics.get("peak_memory_bytes") or metrics.get("gpu_memory_bytes", 0) / cards
    work.notes += [] if peak_bytes else ["Whether it fits is unknown. Run it with monitor=auto."]
    cards *= cards_behind_one_rank(record.config)
    return replace(work, cards=cards, peak_memory_bytes=int(peak_bytes) or None)


def _counts(
    spent_s: Mapping[Operator, float], source: CardModel, run_s: float, granted: float
) -> dict[Operator, float]:
    """How often each operator must run for the model to give the time that was measured."""
    counts = dict(spent_s)
    for _ in range(3):  # the counts set the load, and that the times
        slowed = {one._replace(work=one.work / granted): n for one, n in counts.items()}
        times = zip(counts.items(), source.step_times(slowed, run_s).values(), strict=True)
        counts = {one: n * spent_s[one] / part.total_s for (one, n), part in times}
    return counts


def _dtype_of(row: Mapping[str, Any], record: Record) -> str | None:
    """That in which a product ran, if its row shows it. A step may mix several."""
    stored, method = (row["shapes"] or "").partition(" ")[0], record.method
    is_torchs = row["operator"].startswith("aten::")  # another kernel may convert its operands
    if stored in _FLOATS or (is_torchs and stored == "int8"):
        return stored
    is_known = method.get("dtype_ran") in ("fp32", "tf32") and "flops_by_dtype" not in method
    if not is_torchs or stored != "fp32" or is_known or not (flags := method.get("precision")):
        return None
    is_tf32 = flags["cudnn_allow_tf32" if row["kind"] == kinds.CONVOLUTION else "allow_tf32"]
    return "tf32" if is_tf32 and row["kind"] != kinds.ATTENTION else "fp32"


def _parts(row: Mapping[str, Any], dtype: str, source: CardModel) -> Iterator[_Part]:
    """What a product takes beyond its FLOPs and bytes is for copies, or a kernel that is slow."""
    time_s, causes = row["time_s"], _causes(row, dtype, source)
    if row["kind"] in _PRODUCTS and len(causes) == 1:
        [times] = source.step_times({causes[0]: row["calls"]}, math.inf).values()
        time_s = min(time_s, times.total_s)
        copies = Operator("strided", _COPIES_SHARE * source.rates("strided").gb_s * 1e9)
        yield row["time_s"] - time_s, [source.with_work_for(copies, 1)]
    yield time_s, causes


def _causes(row: Mapping[str, Any], dtype: str, source: CardModel) -> Sequence[Operator]:
    """Empty for time on a link, which stays as it is."""
    kind, name, kernels = row["kind"], row["operator"].removeprefix("aten::"), row["kernels"] or ""
    size_bytes, flops = ((row[amount] or 0) / row["calls"] for amount in ("bytes", "flops"))
    if kind == kinds.COMMUNICATION or re.search("HtoD|DtoH", kernels):
        return []
    if kind in _PRODUCTS:
        kind = back_end[0] if (back_end := re.search("(flash|efficient)_attention", name)) else kind
        product = Operator(kind, size_bytes * bool(flops), flops or 1e15, dtype)
        return [product] if flops else [product, _BY_MEMORY]
    if not size_bytes:  # a compiler's fusions stream their data, but other kernels may not
        return [_BY_MEMORY] if kind == kinds.COMPILED else [_BY_MEMORY, _BY_SMS]
    kind = "wide_softmax" if "cunn_SoftMax" in kernels else kind_by_name(name) or "strided"
    if kind == "strided":  # a row has all layouts, and its bytes may have moved at the full rate
        size_bytes *= source.rates(kind).gb_s / source.rates("elementwise").gb_s
    return [source.with_work_for(Operator(kind, size_bytes), row["time_s"] / row["calls"])]


def _parts_by_traffic(
    record: Record, busy_s: float, dtype: str, source: CardModel
) -> Iterator[_Part]:
    """The products take what their FLOPs need, and the traffic explains what it can of the rest."""
    metrics, rest_s = record.metrics, busy_s
    least_bytes, flops = (metrics.get(name, 0) / cards_of(record) for name in ("bytes", "flops"))
    traffic = metrics.get("dram_bytes") or record.method.get("unfused_bytes") or least_bytes
    if flops and record.method.get("has_products"):
        product = Operator(kinds.MATMUL, least_bytes, flops, dtype)
        times = source.step_times({product: 1 / granted_share(record)}, math.inf, False)
        product_s = min(busy_s, times[product].total_s)
        rest_s, traffic = busy_s - product_s, max(0, traffic - least_bytes)
        yield product_s, [product]
    traffic_s = min(rest_s, traffic / source.rates("elementwise").gb_s / 1e9)
    yield from ((traffic_s, [_BY_MEMORY]), (rest_s - traffic_s, [_BY_SMS, _BY_MEMORY]))
