"""The metrics of workload=program. They are added to a record like a step's own metrics."""

from functools import partial

from gpuexp.results.metrics.metric import built_in, cost
from gpuexp.workloads.kernel.metrics import OF_KERNELS

_memory = partial(cost, exact=True, shown="never")
_ALL = (
    cost("run_time_s", "A whole run, from its start to its exit", interval_from="time_ci"),
    built_in(
        "startup_s",
        "From the program's start to its first steady step, or from a server's until it is ready",
        "start-up",
    ),
    OF_KERNELS["compile_time_s"],
    cost(
        "data_wait_s",
        "Per step, how long the GPU or CPU had no work while the program waited for a DataLoader",
        repeats="mean",
    ),
    _memory(
        "gpu_memory_bytes",
        "The most that its processes held on all cards, contexts and caches included, by NVML",
        "GPU memory",
    ),
    _memory(
        "host_memory_bytes",
        "The most that its processes held on the host, with shared pages counted once",
        "host memory",
    ),
)
OF_PROGRAMS = {metric.name: metric for metric in _ALL}
