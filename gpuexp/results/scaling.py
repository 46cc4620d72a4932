"""The metrics and tables of a step that runs on several ranks."""

from gpuexp.results.metrics.metric import built_in, cost, exact, share_of_peak

COLLECTIVES, RANKS_KEY = "collectives", "workload.ranks"
SENT_BYTES = exact("sent_bytes", "What one rank sends in a step, if collectives use rings")
COMPUTE_TIME = cost("compute_time_s", "The slowest rank's time for a step with nothing sent")
EXPOSED_TIME = built_in(
    "exposed_communication_s",
    "time_s less compute_time_s: the communication that compute does not hide",
    "exposed comm.",
    "Exposed communication",
    repeats="mean",
)
SCALING_EFFICIENCY = share_of_peak(
    "scaling_efficiency",
    "The throughput per rank, over that with the sweep's fewest ranks",
    "scaling",
    "Scaling efficiency",
)
OF_RANKS = {m.name: m for m in (SENT_BYTES, COMPUTE_TIME, EXPOSED_TIME, SCALING_EFFICIENCY)}
