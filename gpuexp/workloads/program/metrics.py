"""The metrics of workload=program. They are added to a record like a step's own metrics."""

from functools import partial

from gpuexp.results.metrics.metric import Metric, duration, exact
from gpuexp.workloads.kernel.metrics import OF_KERNELS

_memory = partial(exact, unit="B", better="lower")
_ALL = (
    duration("run_time_s", "A whole run, from its start to its exit", interval_from="time_ci"),
    Metric(
        "startup_s",
        "From the program's start to its first steady step, or from a server's until it is ready",
        unit="s",
        heading="start-up",
    ),
    OF_KERNELS["compile_time_s"],
    duration(
        "data_wait_s",
        "Per step, how long the GPU or CPU had no work while the program waited for a DataLoader",
        repeats="mean",
    ),
    _memory(
        "gpu_memory_bytes",
        "The most that its processes held on all cards, contexts and caches included, by NVML",
        heading="GPU memory",
    ),
    _memory(
        "host_memory_bytes",
        "The most that its processes held on the host, with shared pages counted once",
        heading="host memory",
    ),
)
OF_PROGRAMS = {metric.name: metric for metric in _ALL}
