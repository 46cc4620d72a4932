"""The metrics and tables of a step that runs on several ranks."""

from gpuexp.results.metrics.metric import SHARE, Metric, duration, exact, rate

COLLECTIVES, RANKS_KEY = "collectives", "workload.ranks"
SENT_BYTES = exact(
    "sent_bytes", "What one rank sends in a step, if collectives use rings", unit="B"
)
COMPUTE_TIME = duration("compute_time_s", "The slowest rank's time for a step with nothing sent")
EXPOSED_TIME = Metric(
    "exposed_communication_s",
    "time_s less compute_time_s: the communication that compute does not hide",
    unit="s",
    title="Exposed communication",
    heading="exposed comm.",
    repeats="mean",
)
SCALING_EFFICIENCY = rate(
    "scaling_efficiency",
    "The throughput per rank, over that with the sweep's fewest ranks",
    SHARE,
    "Scaling efficiency",
    "scaling",
)
OF_RANKS = {m.name: m for m in (SENT_BYTES, COMPUTE_TIME, EXPOSED_TIME, SCALING_EFFICIENCY)}
