"""The built-in metrics, in the order of results.csv and the tables, and the lookup of any one."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from gpuexp.errors import ConfigError
from gpuexp.results.metrics.metric import (
    SHARE,
    Metric,
    built_in,
    cost,
    exact,
    half_width,
    rate,
    share,
    share_of_peak,
)
from gpuexp.results.record import Record
from gpuexp.support.units import format_margin

# A metric's title on an axis, and the heading of its column. Tables list those with a heading.
_LABELS = {
    "time_s": ("Time per step", "time"),
    "tflops": ("Rate", "TFLOP/s"),
    "mfu": ("MFU", "MFU"),
    "mfu_at_clock": ("", "at clock"),
    "power_w": ("Settled power", "W"),
    "polled_power_w": ("Polled power", "polled W"),
    "energy_j": ("Energy per step", "energy"),
    "bandwidth_gb_s": ("Bandwidth", "GB/s"),
    "mbu": ("Share of the peak bandwidth", "of peak GB/s"),
    "algbw_gb_s": ("Algorithm bandwidth", "algbw GB/s"),
    "busbw_gb_s": ("Bus bandwidth", "busbw GB/s"),
    "rel_error": ("", "rel. error"),
    "time_p99_s": ("99th percentile", "p99"),
    "time_p999_s": ("99.9th percentile", "p99.9"),
    "time_max_s": ("Slowest step", "max"),
    "scheduled_p99_s": ("", "p99 from due"),
    "missed_deadlines": ("", "missed"),
    "spikes": ("", "spikes"),
    "rank_skew_s": ("", "skew"),
    "timed_s": ("Length of the timed calls", ""),
    "call_time_s": ("", "caller waits"),
    "device_time_s": ("Time on the GPU", "on GPU"),
    "flops": ("Operations per step", ""),
    "bytes": ("Bytes per step", ""),
    "loaded_time_s": ("Time per step under load", ""),
    "gpu_busy": ("Utilization", ""),
    "sm_active": ("SMs with work", ""),
    "sm_count": ("SMs granted", ""),
    "peak_memory_bytes": ("Peak memory", "memory"),
    "pcie_tx_gb_s": ("", "PCIe out"),
    "pcie_rx_gb_s": ("", "PCIe in"),
    "nvlink_tx_gb_s": ("", "NVLink out"),
    "nvlink_rx_gb_s": ("", "NVLink in"),
    "trace_kernels": ("", "kernels"),
    "trace_copy_bytes": ("", "in copies"),
    "trace_device_copy_bytes": ("Copies within or between GPUs", ""),
    "trace_collective_bytes": ("Collectives", "in collectives"),
}


class _Margin(Metric):
    def cell(self, value: float) -> str:
        return format_margin(value)


_paced = partial(cost, shown="paced")
_paced_count = partial(_paced, exact=True, format=".0f")
_power = partial(built_in, across_gpus="sum")
_activity = partial(share, shown="busy_but_empty", format=".1%")
_process_count = partial(exact, across_gpus="max")
_health = partial(exact, across_gpus="max", repeats="max")
_FROM_SCHEDULE = "From a step's scheduled start to its end: the"
SPIKE_CAUSES = {
    "gc": "garbage collection explains",
    "preempted": "another task on the CPU explains",
    "page_fault": "page faults explain",
    "blocked": "sleeping, a lock or I/O explains",
    "gpu_process": "another process on the GPU explains",
    "cpu_change": "a move to another CPU explains",
    "disturbance": "the disturbance's bursts explain",
    "unexplained": "no named cause explains",
}

_MAIN = (
    cost(
        "time_s",
        "Per step: the median, or under sustained the window divided by its steps",
        digits=4,
        interval_from="time_ci",
    ),
    _Margin("time_ci", half_width("time_ci", "time_s").meaning, unit=SHARE, heading="95% CI"),
    rate("tflops", "flops / time_s, in 10¹² a second"),
    share_of_peak("mfu", "tflops / peak_tflops"),
    share_of_peak("mfu_at_clock", "tflops over the peak at the SM clock that the card held"),
    _power("power_w", "Mean over the settled window", format=".0f", interval_from="power_ci"),
    _power("polled_power_w", "As a script would poll it", format=".0f"),
    cost(
        "energy_j",
        "Per step, idle power included",
        unit="J",
        interval_from="energy_ci",
        across_gpus="sum",
    ),
    rate("bandwidth_gb_s", "bytes / time_s, in 10⁹ a second"),
    share_of_peak(
        "mbu", "bandwidth_gb_s / peak_bandwidth_gb_s. Tables show it where memory is the bound"
    ),
    rate("algbw_gb_s", "A collective's size over time_s, as nccl-tests counts it"),
    rate("busbw_gb_s", "algbw_gb_s times nccl-tests' factor for the collective and its ranks"),
    cost("rel_error", "Against a float64 reference", format=".1e", shows_worst=True),
)
_OF_STEP = (
    built_in("time_ci_low_s", "The low end of the 95% interval of time_s"),
    built_in("time_ci_high_s", "The high end of the 95% interval of time_s"),
    cost("time_first_s", "The first sample"),
    cost("time_min_s", "The fastest sample"),
    cost("time_mean_s", "The mean of the samples"),
    _paced("time_p99_s", "The 99th percentile of the samples"),
    _paced("time_p999_s", "Under paced, the 99.9th percentile of the samples"),
    _paced("time_max_s", "The slowest sample", shows_worst=True),
    cost("scheduled_p50_s", f"{_FROM_SCHEDULE} median"),
    _paced("scheduled_p99_s", f"{_FROM_SCHEDULE} 99th percentile"),
    cost("scheduled_p999_s", f"{_FROM_SCHEDULE} 99.9th percentile"),
    cost("scheduled_max_s", f"{_FROM_SCHEDULE} longest"),
    _paced_count("missed_deadlines", "The steps that ended after the next one was due"),
    _paced_count("spikes", "The steps that took policy.spike_factor times the median, or longer"),
    built_in("spike_period_s", "The interval at which spikes recur"),
    *(
        share(f"spikes_{name}_share", f"The spikes that {why}")
        for name, why in SPIKE_CAUSES.items()
    ),
    share("disturbed_share", "The share of the timed phases in which the disturbance worked"),
    share("gpu_taken_share", "Just after a paced run, the share of GPU time that others took"),
    cost("rank_time_min_s", "The time_s of the fastest rank"),
    cost("rank_time_max_s", "The time_s of the slowest rank"),
    cost("rank_skew_s", "The difference between those two"),
    exact("samples", "How many samples there were"),
    exact("calls_per_sample", "A sample is the mean of this many calls in a row"),
    built_in("timed_s", "All the timed calls together"),
    cost(
        "call_time_s",
        "What an eager caller waits per step, with launches and all work on the host",
        shown="launch_bound host_time_hidden",
    ),
    cost("host_time_s", "The part of call_time_s that the host spends inside the step"),
    cost(
        "device_time_s",
        "Per step, the time for which any of its work runs on the GPU",
        shown="launch_bound",
    ),
    exact("flops", "Operations of model work per step; a matrix product is 2·m·n·k"),
    exact("bytes", "The least bytes per step: each operand read or written once"),
    exact("peak_tflops", "The device's dense peak for the dtype that really ran"),
    exact("peak_bandwidth_gb_s", "The device's peak memory bandwidth"),
    exact("link_peak_gb_s", "The PCIe link's rate before packet headers; twice for both ways"),
    cost("loaded_time_s", "Under a duty cycle, per step without the idle time"),
    share("loaded_share", "The duty cycle that was achieved"),
)
_THROTTLING = (
    share("throttled_power", "The share of time for which the driver named its power cap"),
    share("throttled_thermal", "The share of time held back by temperature", across_gpus="max"),
    share("throttled_power_brake", "The share of time held back by the power supply's signal"),
    share("throttled_hardware", "The share of time in a hardware slowdown, of any cause"),
    share("throttled_sync_boost", "The share of time held back to match other GPUs"),
    share("throttled_by_setting", "The share of time held back by an application clock setting"),
)
_HEALTH = (
    _health("ecc_corrected", "Memory errors that ECC corrected since the driver was loaded"),
    _health("ecc_uncorrected", "Memory errors that it could not correct since then"),
    _health("sram_uncorrected", "Uncorrected errors on the chip itself, in the card's whole life"),
    _health("sram_threshold_exceeded", "1 if those are so many that NVML calls the card faulty"),
    _health("pages_retired", "Pages of memory that are no longer used, before Ampere"),
    _health("page_retirement_pending", "1 if a bad page stays in use until the driver is reloaded"),
    _health("rows_remapped", "Rows of memory that spares have replaced"),
    _health("row_remap_pending", "1 if a bad row stays in use until the card is reset"),
    _health("row_remap_failed", "1 if a bad row could not be replaced"),
    _health("link_lanes", "The most PCIe lanes that were in use"),
    _health("link_max_lanes", "The most that the card can use in this machine"),
    _health("link_needed_lanes", "For claims: that, or fewer if servers wire this model to fewer"),
    _health("link_generation", "The highest PCIe generation that was in use"),
    _health("link_max_generation", "The highest that the card can use in this machine"),
    _health("mig_enabled", "1 if the card is split by MIG"),
    _health("rated_sms", "The SMs of a whole card of this model"),
)
_OF_MONITORS = (
    half_width("power_ci", "power_w", across_gpus="max"),
    half_width("energy_ci", "energy_j", across_gpus="max"),
    rate(
        "gflop_per_j", "flops / energy_j, in 10⁹ a joule", unit="GFLOP/J", interval_from="energy_ci"
    ),
    _power("idle_power_w", "Just before the load, with a CUDA context open; never subtracted"),
    _power("sampled_power_w", "The mean of power samples, which cross-checks power_w"),
    _activity("gpu_busy", "The share of time in which any kernel ran: nvidia-smi's utilization"),
    _activity("sm_active", "The share of SMs with a warp on them, over time"),
    built_in("active_sms", "sm_active as a number of SMs"),
    exact("sm_count", "The SMs that the point was granted"),
    share("sm_occupancy", "Resident warps, as a share of the most that the SMs hold"),
    share("tensor_active", "The share of time in which the tensor cores worked"),
    share("dram_active", "Memory traffic, as a share of the peak"),
    built_in("sm_clock_mhz", "The mean SM clock"),
    exact("memory_clock_mhz", "The mean memory clock"),
    built_in("temperature_c", "The highest GPU temperature", unit="°C", across_gpus="max"),
    _power("power_limit_w", "The power limit in force", exact=True),
    *_THROTTLING,
    cost(
        "peak_memory_bytes",
        "The most that torch's tensors held, a cold cache's buffer included",
        exact=True,
        shows_worst=True,
    ),
    _process_count(
        "other_processes",
        "The most other processes seen on the GPU, a desktop's only while they were busy",
    ),
    _process_count(
        "child_processes", "The most processes that the step had started, and that had the GPU open"
    ),
    built_in("pcie_tx_gb_s", "What the GPU sent over PCIe, packet headers included"),
    built_in("pcie_rx_gb_s", "What the GPU received over PCIe, packet headers included"),
    built_in("nvlink_tx_gb_s", "The data that the GPU sent over all its NVLinks"),
    built_in("nvlink_rx_gb_s", "The data that the GPU received over all its NVLinks"),
    *_HEALTH,
    _power("default_power_limit_w", "The power limit that the card starts with", exact=True),
    exact("trace_kernels", "Kernels per step, in a trace", format="g"),
    exact("trace_nccl_kernels", "Those of them that are NCCL's"),
    exact("trace_copy_bytes", "Bytes per step that a trace lists as copies"),
    exact("trace_device_copy_bytes", "Those of them copied within a GPU or between two"),
    exact("trace_collectives", "Collective calls per step, in a trace"),
    exact("trace_collective_bytes", "Their sizes together, as nccl-tests counts size"),
)


def _labelled(metric: Metric) -> Metric:
    title, heading = _LABELS.get(metric.name, (metric.title, metric.heading))
    shown = "always" if heading and metric.shown == "never" else metric.shown
    return replace(metric, title=title, heading=heading, shown=shown)


METRICS = {metric.name: _labelled(metric) for metric in (*_MAIN, *_OF_STEP, *_OF_MONITORS)}
# These describe the card, so they stay valid even if the point's other numbers are not.
CARD_STATE = frozenset(
    [metric.name for metric in (*_HEALTH, *_THROTTLING)]
    + ["default_power_limit_w", "power_limit_w", "sm_count", "other_processes", "gpu_taken_share"]
)


# A config key can be on an axis too. Other keys have their unit in their name.
_KEYS = {name: Metric(name, unit="B") for name in ("shape.bytes", "workload.bytes")}


def describe(name: str, records: Iterable[Record] = ()) -> Metric:
    """Finds a metric in the records or among the built-ins. An unknown one has no unit."""
    for record in records:
        if (stored := record.method.get("metrics", {}).get(name)) is not None:
            try:
                return Metric.from_stored(name, stored)
            except ValueError as error:
                raise ConfigError(f"Cannot read the record of {record.point}: {error}") from error
    return METRICS.get(name) or _KEYS.get(name) or Metric(name)


def own_metrics(records: Iterable[Record]) -> list[Metric]:
    """The metrics that a step or a plugin reported or declared, in order of first appearance."""
    found: dict[str, Metric] = {}
    for record in records:
        undeclared = (name for name in record.metrics if name not in METRICS)
        for name in (*record.method.get("metrics", {}), *undeclared):
            if name not in found:
                found[name] = describe(name, [record])
    return list(found.values())


def why_incomparable(name: str, records: Iterable[Record]) -> str | None:
    """A reason, if the records give this metric in different units."""
    units = {describe(name, [record]).unit for record in records if name in record.metrics}
    if len(units) < 2:
        return None
    listed = " and ".join(sorted(unit or "no unit" for unit in units))
    return f"The points give {name} in different units: {listed}."
