"""The metrics of workload=kernel.

They are added to a record like a step's own metrics, so other steps may use these names too.
"""

from typing import Any

from gpuexp.results.metrics.metric import SHARE, Metric, exact, rate, share, unlisted
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.record import Record
from gpuexp.results.tables import add_table

_ALL = (
    rate(
        "speedup",
        "reference_time_s / time_s. On a GPU these are the GPU's times, unless timer=wall",
        "×",
        "Speed-up",
        "speed-up (×)",
        digits=4,
        interval_from="speedup_ci",
    ),
    Metric(
        "call_speedup",
        "The speed-up for an eager caller who waits for each call, launch overhead included",
        unit="×",
        better="higher",
        title="Speed-up of a whole call",
        heading="per call (×)",
    ),
    Metric("speedup_low", "The low end of its paired 95% interval", heading="from", digits=4),
    Metric("speedup_high", "The high end of that interval", heading="to", digits=4),
    share("speedup_ci", "Half the width of that interval, as a share of speedup"),
    Metric(
        "reference_time_s",
        "time_s times the median ratio of the reference's calls to the candidate's",
        unit="s",
        title="The reference's time",
        heading="reference",
        digits=4,
    ),
    unlisted(
        "reference_device_time_s",
        "As device_time_s, for the reference",
        unit="s",
        heading="ref. on GPU",
    ),
    Metric(
        "reference_rel_error",
        "The reference's own error against float64, beside the candidate's rel_error",
        title="The reference's error",
        heading="ref. error",
        format=".1e",
        shows_worst=True,
    ),
    rate(
        "roofline_share",
        "The least time that the peaks allow for the reference's flops and bytes, over time_s",
        SHARE,
        "Share of the roofline",
        "of roofline",
    ),
    Metric(
        "compile_time_s",
        "What the first calls took beyond their usual time, and for a kernel also its loading",
        unit="s",
        title="Compile time",
        heading="compile",
        digits=2,
    ),
    unlisted(
        "extra_memory_bytes",
        "The most GPU memory that a call of the candidate took, beyond its inputs and parameters",
        unit="B",
        better="lower",
    ),
)
_RESOURCES = (
    exact("registers", "Of a thread, in the .cu candidate's kernel that uses the most"),
    exact("spill_bytes", "The most that one of its kernels spills from registers", unit="B"),
    exact("static_shared_bytes", "The most shared memory that one of them declares", unit="B"),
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
