"""The metrics that the built-in monitors add."""

from functools import partial

from gpuexp.results.metrics.metric import SHARE, Metric, unlisted

_state = partial(unlisted, exact=True, across_gpus="max", repeats="max")
_CONDITION = (
    _state("ecc_corrected", "Memory errors that ECC corrected since the driver was loaded"),
    _state("ecc_uncorrected", "Memory errors that it could not correct since then"),
    _state("sram_uncorrected", "Uncorrected errors on the chip itself, in the card's whole life"),
    _state("sram_threshold_exceeded", "1 if those are so many that NVML calls the card faulty"),
    _state("pages_retired", "Pages of memory that are no longer used, before Ampere"),
    _state("page_retirement_pending", "1 if a bad page stays in use until the driver is reloaded"),
    _state("rows_remapped", "Rows of memory that spares have replaced"),
    _state("row_remap_pending", "1 if a bad row stays in use until the card is reset"),
    _state("row_remap_failed", "1 if a bad row could not be replaced"),
    _state("link_lanes", "The most PCIe lanes that were in use"),
    _state("link_max_lanes", "The most that the card can use in this machine"),
    _state("link_needed_lanes", "For claims: that, or fewer if servers wire this model to fewer"),
    _state("link_generation", "The highest PCIe generation that was in use"),
    _state("link_max_generation", "The highest that the card can use in this machine"),
    _state("mig_enabled", "1 if the card is split by MIG"),
    _state("rated_sms", "The SMs of a whole card of this model"),
)
OF_MONITORS = (
    unlisted(
        "power_ci",
        "Half the width of the 95% interval of power_w, as a share of it",
        unit=SHARE,
        across_gpus="max",
    ),
    unlisted(
        "energy_ci",
        "Half the width of the 95% interval of energy_j, as a share of it",
        unit=SHARE,
        across_gpus="max",
    ),
    unlisted(
        "gflop_per_j",
        "flops / energy_j, in 10⁹ a joule",
        unit="GFLOP/J",
        better="higher",
        interval_from="energy_ci",
    ),
    unlisted(
        "idle_power_w",
        "Just before the load, with a CUDA context open; never subtracted",
        unit="W",
        across_gpus="sum",
    ),
    unlisted(
        "sampled_power_w",
        "The mean of power samples, which cross-checks power_w",
        unit="W",
        across_gpus="sum",
    ),
    Metric(
        "gpu_busy",
        "The share of time in which any kernel ran: nvidia-smi's utilization",
        unit=SHARE,
        title="Utilization",
        shown="busy_but_empty",
        format=".1%",
    ),
    Metric(
        "sm_active",
        "The share of SMs with a warp on them, over time",
        unit=SHARE,
        title="SMs with work",
        shown="busy_but_empty",
        format=".1%",
    ),
    unlisted("active_sms", "sm_active as a number of SMs"),
    unlisted("sm_count", "The SMs that the point was granted", title="SMs granted", exact=True),
    unlisted(
        "sm_occupancy", "Resident warps, as a share of the most that the SMs hold", unit=SHARE
    ),
    unlisted("tensor_active", "The share of time in which the tensor cores worked", unit=SHARE),
    unlisted("dram_active", "Memory traffic, as a share of the peak", unit=SHARE),
    unlisted("sm_clock_mhz", "The mean SM clock", unit="MHz"),
    unlisted("memory_clock_mhz", "The mean memory clock", unit="MHz", exact=True),
    unlisted("temperature_c", "The highest GPU temperature", unit="°C", across_gpus="max"),
    unlisted("power_limit_w", "The power limit in force", unit="W", across_gpus="sum", exact=True),
    unlisted(
        "throttled_power", "The share of time for which the driver named its power cap", unit=SHARE
    ),
    unlisted(
        "throttled_thermal",
        "The share of time held back by temperature",
        unit=SHARE,
        across_gpus="max",
    ),
    unlisted(
        "throttled_power_brake",
        "The share of time held back by the power supply's signal",
        unit=SHARE,
    ),
    unlisted(
        "throttled_hardware", "The share of time in a hardware slowdown, of any cause", unit=SHARE
    ),
    unlisted("throttled_sync_boost", "The share of time held back to match other GPUs", unit=SHARE),
    unlisted(
        "throttled_by_setting",
        "The share of time held back by an application clock setting",
        unit=SHARE,
    ),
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
    unlisted(
        "other_processes",
        "The most other processes seen on the GPU, a desktop's only while they were busy",
        exact=True,
        across_gpus="max",
    ),
    unlisted(
        "child_processes",
        "The most processes that the step had started, and that had the GPU open",
        exact=True,
        across_gpus="max",
    ),
    Metric(
        "pcie_tx_gb_s",
        "What the GPU sent over PCIe, packet headers included",
        unit="GB/s",
        heading="PCIe out",
    ),
    Metric(
        "pcie_rx_gb_s",
        "What the GPU received over PCIe, packet headers included",
        unit="GB/s",
        heading="PCIe in",
    ),
    Metric(
        "nvlink_tx_gb_s",
        "The data that the GPU sent over all its NVLinks",
        unit="GB/s",
        heading="NVLink out",
    ),
    Metric(
        "nvlink_rx_gb_s",
        "The data that the GPU received over all its NVLinks",
        unit="GB/s",
        heading="NVLink in",
    ),
    *_CONDITION,
    unlisted(
        "default_power_limit_w",
        "The power limit that the card starts with",
        unit="W",
        across_gpus="sum",
        exact=True,
    ),
    Metric(
        "trace_kernels", "Kernels per step, in a trace", heading="kernels", format="g", exact=True
    ),
    unlisted("trace_nccl_kernels", "Those of them that are NCCL's", exact=True),
    Metric(
        "trace_copy_bytes",
        "Bytes per step that a trace lists as copies",
        unit="B",
        heading="in copies",
        exact=True,
    ),
    unlisted(
        "trace_device_copy_bytes",
        "Those of them copied within a GPU or between two",
        unit="B",
        title="Copies within or between GPUs",
        exact=True,
    ),
    unlisted("trace_collectives", "Collective calls per step, in a trace", exact=True),
    Metric(
        "trace_collective_bytes",
        "Their sizes together, as nccl-tests counts size",
        unit="B",
        title="Collectives",
        heading="in collectives",
        exact=True,
    ),
)
# What these say of the card holds even if the point's other numbers are invalid.
CARD_STATE = frozenset(
    [metric.name for metric in _CONDITION]
    + [metric.name for metric in OF_MONITORS if metric.name.startswith("throttled_")]
    + ["default_power_limit_w", "power_limit_w", "sm_count", "other_processes", "gpu_taken_share"]
)
