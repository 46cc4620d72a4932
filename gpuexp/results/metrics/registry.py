"""The built-in metrics, in the order of results.csv and the tables, and the lookup of any one."""

from collections.abc import Iterable
from functools import partial

from gpuexp.errors import ConfigError
from gpuexp.results.metrics.metric import (
    SHARE,
    Metric,
    duration,
    exact,
    half_width,
    rate,
    share,
    unlisted,
)
from gpuexp.results.record import Record
from gpuexp.support.units import format_margin


class _Margin(Metric):
    def cell(self, value: float) -> str:
        return format_margin(value)


_time = partial(duration, shown="always")
_paced_time = partial(duration, shown="paced")
_paced_count = partial(exact, better="lower", shown="paced", format=".0f")
_power = partial(unlisted, unit="W", across_gpus="sum")
_listed_power = partial(_power, shown="always", format=".0f")
_activity = partial(share, shown="busy_but_empty", format=".1%")
_traced_bytes = partial(Metric, unit="B", exact=True)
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
_LINKS = {
    "pcie_tx": ("What the GPU sent over PCIe, packet headers included", "PCIe out"),
    "pcie_rx": ("What the GPU received over PCIe, packet headers included", "PCIe in"),
    "nvlink_tx": ("The data that the GPU sent over all its NVLinks", "NVLink out"),
    "nvlink_rx": ("The data that the GPU received over all its NVLinks", "NVLink in"),
}

_MAIN = (
    _time(
        "time_s",
        "Per step: the median, or under sustained the window divided by its steps",
        title="Time per step",
        heading="time",
        digits=4,
        interval_from="time_ci",
    ),
    _Margin("time_ci", half_width("time_ci", "time_s").meaning, unit=SHARE, heading="95% CI"),
    rate("tflops", "flops / time_s, in 10¹² a second", "TFLOP/s", "Rate"),
    rate("mfu", "tflops / peak_tflops", SHARE, "MFU", "MFU"),
    rate(
        "mfu_at_clock",
        "tflops over the peak at the SM clock that the card held",
        SHARE,
        "",
        "at clock",
    ),
    _listed_power(
        "power_w",
        "Mean over the settled window",
        title="Settled power",
        heading="W",
        interval_from="power_ci",
    ),
    _listed_power(
        "polled_power_w", "As a script would poll it", title="Polled power", heading="polled W"
    ),
    Metric(
        "energy_j",
        "Per step, idle power included",
        unit="J",
        better="lower",
        title="Energy per step",
        heading="energy",
        interval_from="energy_ci",
        across_gpus="sum",
    ),
    rate("bandwidth_gb_s", "bytes / time_s, in 10⁹ a second", "GB/s", "Bandwidth"),
    rate(
        "mbu",
        "bandwidth_gb_s / peak_bandwidth_gb_s. Tables show it where memory is the bound",
        SHARE,
        "Share of the peak bandwidth",
        "of peak GB/s",
    ),
    rate(
        "algbw_gb_s",
        "A collective's size over time_s, as nccl-tests counts it",
        "GB/s",
        "Algorithm bandwidth",
        "algbw GB/s",
    ),
    rate(
        "busbw_gb_s",
        "algbw_gb_s times nccl-tests' factor for the collective and its ranks",
        "GB/s",
        "Bus bandwidth",
        "busbw GB/s",
    ),
    Metric(
        "rel_error",
        "Against a float64 reference",
        better="lower",
        heading="rel. error",
        format=".1e",
        shows_worst=True,
    ),
)
_OF_STEP = (
    unlisted("time_ci_low_s", "The low end of the 95% interval of time_s", unit="s"),
    unlisted("time_ci_high_s", "The high end of the 95% interval of time_s", unit="s"),
    duration("time_first_s", "The first sample"),
    duration("time_min_s", "The fastest sample"),
    duration("time_mean_s", "The mean of the samples"),
    _paced_time(
        "time_p99_s", "The 99th percentile of the samples", title="99th percentile", heading="p99"
    ),
    _paced_time(
        "time_p999_s",
        "Under paced, the 99.9th percentile of the samples",
        title="99.9th percentile",
        heading="p99.9",
    ),
    _paced_time(
        "time_max_s", "The slowest sample", title="Slowest step", heading="max", shows_worst=True
    ),
    duration("scheduled_p50_s", f"{_FROM_SCHEDULE} median"),
    _paced_time("scheduled_p99_s", f"{_FROM_SCHEDULE} 99th percentile", heading="p99 from due"),
    duration("scheduled_p999_s", f"{_FROM_SCHEDULE} 99.9th percentile"),
    duration("scheduled_max_s", f"{_FROM_SCHEDULE} longest"),
    _paced_count(
        "missed_deadlines", "The steps that ended after the next one was due", heading="missed"
    ),
    _paced_count(
        "spikes",
        "The steps that took policy.spike_factor times the median, or longer",
        heading="spikes",
    ),
    unlisted("spike_period_s", "The interval at which spikes recur", unit="s"),
    *(
        share(f"spikes_{name}_share", f"The spikes that {why}")
        for name, why in SPIKE_CAUSES.items()
    ),
    share("disturbed_share", "The share of the timed phases in which the disturbance worked"),
    share("gpu_taken_share", "Just after a paced run, the share of GPU time that others took"),
    duration("rank_time_min_s", "The time_s of the fastest rank"),
    duration("rank_time_max_s", "The time_s of the slowest rank"),
    _time("rank_skew_s", "The difference between those two", heading="skew"),
    exact("samples", "How many samples there were"),
    exact("calls_per_sample", "A sample is the mean of this many calls in a row"),
    unlisted(
        "timed_s", "All the timed calls together", unit="s", title="Length of the timed calls"
    ),
    duration(
        "call_time_s",
        "What an eager caller waits per step, with launches and all work on the host",
        shown="launch_bound host_time_hidden",
        heading="caller waits",
    ),
    duration("host_time_s", "The part of call_time_s that the host spends inside the step"),
    duration(
        "device_time_s",
        "Per step, the time for which any of its work runs on the GPU",
        shown="launch_bound",
        title="Time on the GPU",
        heading="on GPU",
    ),
    exact(
        "flops",
        "Operations of model work per step; a matrix product is 2·m·n·k",
        title="Operations per step",
    ),
    exact(
        "bytes",
        "The least bytes per step: each operand read or written once",
        unit="B",
        title="Bytes per step",
    ),
    exact("peak_tflops", "The device's dense peak for the dtype that really ran", unit="TFLOP/s"),
    exact("peak_bandwidth_gb_s", "The device's peak memory bandwidth", unit="GB/s"),
    exact(
        "link_peak_gb_s",
        "The PCIe link's rate before packet headers; twice for both ways",
        unit="GB/s",
    ),
    duration(
        "loaded_time_s",
        "Under a duty cycle, per step without the idle time",
        title="Time per step under load",
    ),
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
    unlisted(
        "gflop_per_j",
        "flops / energy_j, in 10⁹ a joule",
        unit="GFLOP/J",
        better="higher",
        interval_from="energy_ci",
    ),
    _power("idle_power_w", "Just before the load, with a CUDA context open; never subtracted"),
    _power("sampled_power_w", "The mean of power samples, which cross-checks power_w"),
    _activity(
        "gpu_busy",
        "The share of time in which any kernel ran: nvidia-smi's utilization",
        title="Utilization",
    ),
    _activity(
        "sm_active", "The share of SMs with a warp on them, over time", title="SMs with work"
    ),
    unlisted("active_sms", "sm_active as a number of SMs"),
    exact("sm_count", "The SMs that the point was granted", title="SMs granted"),
    share("sm_occupancy", "Resident warps, as a share of the most that the SMs hold"),
    share("tensor_active", "The share of time in which the tensor cores worked"),
    share("dram_active", "Memory traffic, as a share of the peak"),
    unlisted("sm_clock_mhz", "The mean SM clock", unit="MHz"),
    exact("memory_clock_mhz", "The mean memory clock", unit="MHz"),
    unlisted("temperature_c", "The highest GPU temperature", unit="°C", across_gpus="max"),
    _power("power_limit_w", "The power limit in force", exact=True),
    *_THROTTLING,
    Metric(
        "peak_memory_bytes",
        "The most that torch's tensors held, a cold cache's buffer included",
        unit="B",
        better="lower",
        title="Peak memory",
        heading="memory",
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
    *(
        Metric(f"{link}_gb_s", meaning, unit="GB/s", heading=heading)
        for link, (meaning, heading) in _LINKS.items()
    ),
    *_HEALTH,
    _power("default_power_limit_w", "The power limit that the card starts with", exact=True),
    Metric(
        "trace_kernels", "Kernels per step, in a trace", heading="kernels", format="g", exact=True
    ),
    exact("trace_nccl_kernels", "Those of them that are NCCL's"),
    _traced_bytes(
        "trace_copy_bytes", "Bytes per step that a trace lists as copies", heading="in copies"
    ),
    exact(
        "trace_device_copy_bytes",
        "Those of them copied within a GPU or between two",
        unit="B",
        title="Copies within or between GPUs",
    ),
    exact("trace_collectives", "Collective calls per step, in a trace"),
    _traced_bytes(
        "trace_collective_bytes",
        "Their sizes together, as nccl-tests counts size",
        title="Collectives",
        heading="in collectives",
    ),
)
METRICS = {metric.name: metric for metric in (*_MAIN, *_OF_STEP, *_OF_MONITORS)}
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
