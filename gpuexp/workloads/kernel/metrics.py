"""The metrics of workload=kernel.

They are added to a record like a step's own metrics, so other steps may use these names too.
"""

from functools import partial
from typing import Any

from gpuexp.results.metrics.metric import built_in, cost, exact, share, share_of_peak
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.record import Record
from gpuexp.results.tables import add_table

_speedup = partial(built_in, unit="×", better="higher")
_ALL = (
    _speedup(
        "speedup",
        "reference_time_s / time_s. On a GPU these are the GPU's times, unless timer=wall",
        "speed-up (×)",
        "Speed-up",
        digits=4,
        interval_from="speedup_ci",
    ),
    _speedup(
        "call_speedup",
        "The speed-up for an eager caller who waits for each call, launch overhead included",
        "per call (×)",
        "Speed-up of a whole call",
    ),
    built_in("speedup_low", "The low end of its paired 95% interval", "from", digits=4),
    built_in("speedup_high", "The high end of that interval", "to", digits=4),
    share("speedup_ci", "Half the width of that interval, as a share of speedup"),
    built_in(
        "reference_time_s",
        "time_s times the median ratio of the reference's calls to the candidate's",
        "reference",
        "The reference's time",
        digits=4,
    ),
    built_in(
        "reference_device_time_s",
        "As device_time_s, for the reference",
        "ref. on GPU",
        shown="never",
    ),
    built_in(
        "reference_rel_error",
        "The reference's own error against float64, beside the candidate's rel_error",
        "ref. error",
        "The reference's error",
        format=".1e",
        shows_worst=True,
    ),
    share_of_peak(
        "roofline_share",
        "The least time that the peaks allow for the reference's flops and bytes, over time_s",
        "of roofline",
        "Share of the roofline",
    ),
    built_in(
        "compile_time_s",
        "What the first calls took beyond their usual time, and for a kernel also its loading",
        "compile",
        "Compile time",
        digits=2,
    ),
    cost(
        "extra_memory_bytes",
        "The most GPU memory that a call of the candidate took, beyond its inputs and parameters",
    ),
)
_RESOURCES = (
    exact("registers", "Of a thread, in the .cu candidate's kernel that uses the most"),
    exact("spill_bytes", "The most that one of its kernels spills from registers"),
    exact("static_shared_bytes", "The most shared memory that one of them declares"),
)
OF_KERNELS = {metric.name: metric for metric in (*_ALL, *_RESOURCES)}
BUILT_KERNELS = "cuda_kernels"


def add_resources(kernels: list[dict[str, Any]], record: Record) -> None:
    """What ptxas said of each kernel of a .cu candidate."""
    if kernels:
        add_own_metrics(record, {one: max(k[one.name] for k in kernels) for one in _RESOURCES})
        add_table(record, BUILT_KERNELS, kernels)
        record.metrics.pop("compile_time_s", None)
        record.unavailable["compile_time_s"] = "nvcc builds a .cu file ahead of its point."
