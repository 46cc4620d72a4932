"""Estimates, as a range, how long a sweep's steps would take on another card."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from gpuexp.analysis.points import PooledPoint, pooled_points
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.peaks import Card, cards, cards_named, find_card
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.derived import crosses_link, granted_share
from gpuexp.results.record import Record
from gpuexp.studies.atlas import Entry, measured_ratio, read_atlas
from gpuexp.support.units import format_bytes
from gpuexp.support.words import did_you_mean, listed

# Two cards of one model differ by about this much.
_MARGIN = 0.05
# A step that uses less than this of both peaks may scale with neither.
_FILLED_SHARE = 0.3
# No card in the table has a larger L2, so at most this much of a step's bytes can skip the memory.
_LARGEST_L2_BYTES = 2**27
# What ECC, the driver and a CUDA context leave of the advertised memory.
_USABLE_SHARE = 0.9

ASSUMPTIONS = (
    "The time for which the GPU was busy scales by a factor between the ratio of the two cards' "
    "peak rates and the ratio of their bandwidths. Where the atlas has both cards, its measured "
    "rates replace the peaks. Host and idle time stay as they are.",
    "A step that reaches under 30% of both peaks may scale with the clock alone.",
    "The other card's kernels are as efficient as these, and its power limit and caches matter as "
    "much. Across architectures that is often not so.",
    "Each end is widened by 5%, by which cards of one model differ. The low end is never faster "
    "than the other card's peaks allow at its top clock.",
)


@dataclass
class Range:
    point: str
    time_s: float | None = None
    busy_s: float | None = None
    low_s: float | None = None
    high_s: float | None = None
    # The measured card's rate divided by the other card's: the atlas's, or else the peaks.
    compute_ratio: float | None = None
    bandwidth_ratio: float | None = None
    working_set_bytes: float | None = None
    fits: bool | None = None
    notes: list[str] = field(default_factory=list)


def card_named(typed: str) -> Card:
    found = cards_named(typed)
    if len(found) == 1:
        return found[0]
    names = [name for card in found or cards() for name in card.names]
    problem = (
        "several cards match." if found else f"no such card is known.{did_you_mean(typed, names)}"
    )
    raise ConfigError(f"--on '{typed}': {problem} Name one of: {', '.join(names)}.")


def estimate_sweep(sweep: SweepFolder, card: Card) -> list[Range]:
    atlas = read_atlas()
    return [estimate_point(point, card, atlas) for point in pooled_points(sweep)]


def estimate_point(point: PooledPoint, card: Card, atlas: Sequence[Entry] = ()) -> Range:
    """A point that cannot be estimated has no range, and a note that says why."""
    result = Range(point.label)
    if not point.records:
        result.notes.append(point.why_lacking("time_s"))
        return result
    times_s = point.values("time_s")
    record = min(point.records, key=lambda r: abs(r.metrics["time_s"] - median(times_s)))
    result.time_s = record.metrics["time_s"]
    try:
        _add_range(result, record, card, atlas)
    except UnsupportedError as error:
        result.notes.append(str(error))
    _add_fit(result, record, card)
    return result


def _add_range(result: Range, record: Record, card: Card, atlas: Sequence[Entry]) -> None:
    metrics, device = record.metrics, record.environment["device"]
    if device["type"] != "cuda":
        raise UnsupportedError("It ran on a CPU, whose time does not predict a GPU's.")
    if crosses_link(record):
        raise UnsupportedError("Its time is set by a link, which the card's peaks do not predict.")
    if (source := find_card(device)) is None:
        raise UnsupportedError(f"No peaks are known for {device['name']}, on which it ran.")
    loaded_s = metrics.get("loaded_time_s", metrics["time_s"])
    busy_s = result.busy_s = _busy_s(record, loaded_s)
    dtype, there_dtype = _dtypes(record, source, card, result.notes)
    here_tflops, there_tflops = source.tflops[dtype], card.tflops[there_dtype]
    policy = "sustained" if record.config["policy"]["name"] == "sustained" else "burst"
    products = {"workload": "gemm", "dtype": dtype, "policy": policy}
    by_atlas = {
        "rate of products": dtype == there_dtype and measured_ratio(atlas, source, card, products),
        "bandwidth": measured_ratio(atlas, source, card, {"workload": "stream"}),
    }
    if measured := [name for name, ratio in by_atlas.items() if ratio]:
        result.notes.append(f"The atlas has both cards, and gave the {listed(measured)}.")
    compute = (by_atlas["rate of products"] or here_tflops / there_tflops) * granted_share(record)
    bandwidth = by_atlas["bandwidth"] or source.bandwidth_gb_s / card.bandwidth_gb_s
    result.compute_ratio, result.bandwidth_ratio = compute, bandwidth
    ratios = [compute, bandwidth]
    if granted_share(record) < 1:  # fewer SMs draw less of the bandwidth
        ratios.append(bandwidth * granted_share(record))

    flops, size_bytes = metrics.get("flops", 0), metrics.get("bytes", 0)
    at_peaks_s = max(
        flops / (here_tflops * granted_share(record) * 1e12),
        size_bytes / (source.bandwidth_gb_s * 1e9),
    )
    if at_peaks_s < _FILLED_SHARE * busy_s:
        ratios += [1.0, source.clock_mhz / card.clock_mhz]
        result.notes.append("It may not fill this GPU, so it may scale with the clock alone.")
    ceiling_tflops = card.ceiling_tflops(there_dtype, there_tflops, card.boost * card.clock_mhz)
    floor_s = max(
        flops / (ceiling_tflops * 1e12),
        (size_bytes - _LARGEST_L2_BYTES) / (card.bandwidth_gb_s * 1e9),
    )
    low_s, high_s = busy_s * min(ratios), busy_s * max(ratios)
    host_s, idle_s = loaded_s - busy_s, metrics["time_s"] - loaded_s
    if host_s > 0:
        # The host may wait for the GPU, or work beside it. A record does not show which.
        low_s = min(host_s + low_s, max(loaded_s, low_s))
        high_s = max(host_s + high_s, loaded_s)
    result.high_s = idle_s + high_s * (1 + _MARGIN)
    result.low_s = idle_s + max(low_s / (1 + _MARGIN), min(floor_s, high_s))


def _busy_s(record: Record, loaded_s: float) -> float:
    """The time per step for which the GPU was busy.

    If the host runs ahead of the GPU, the GPU is never idle, so the whole step counts as busy.
    """
    metrics = record.metrics
    if "device_time_s" not in metrics:
        reason = record.unavailable["device_time_s"]
        raise UnsupportedError(f"The GPU's busy time is unknown. {reason}")
    if metrics["host_time_s"] < metrics["device_time_s"]:
        return loaded_s
    return min(metrics["device_time_s"], loaded_s)


def _dtypes(record: Record, source: Card, card: Card, notes: list[str]) -> tuple[str, str]:
    """The dtype whose peak applies on the measured card, and the one on the other card."""
    ran = record.method["dtype_ran"] or record.config["dtype"]["name"]
    if not record.method["has_products"] and ran != "fp64":
        ran = "fp32"  # elementwise work stays off the tensor cores
    there = ran
    if ran == "tf32" and ran not in card.tflops:
        there = "fp32"
        notes.append(f"{card.names[0]} has no TF32, so it would run in fp32.")
    for which, dtype in ((source, ran), (card, there)):
        if dtype not in which.tflops:
            shared = [name for name in card.tflops if name in source.tflops and "_" not in name]
            raise UnsupportedError(
                f"{which.names[0]} has no {dtype} peak. Measure a dtype that both cards have: "
                f"{', '.join(shared)}."
            )
    return ran, there


def _add_fit(result: Range, record: Record, card: Card) -> None:
    """Says whether the step's tensors would fit into the other card's memory."""
    size_bytes = result.working_set_bytes = record.metrics.get("peak_memory_bytes")
    if card.memory_gib is None or record.environment["device"]["type"] != "cuda":
        return
    if size_bytes is None:
        result.notes.append("Whether it fits is unknown. Run it with monitor=auto.")
        return
    result.fits = size_bytes <= _USABLE_SHARE * card.memory_gib * 2**30
    if not result.fits:
        result.notes.append(
            f"It would not fit: its tensors take {format_bytes(size_bytes)}, and {card.names[0]} "
            f"has {card.memory_gib:g} GiB, of which about {_USABLE_SHARE:.0%} can be used."
        )
