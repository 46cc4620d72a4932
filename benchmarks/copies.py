"""Pinned copies and the paced round trip, beside plain loops. It takes about three minutes.

python benchmarks/copies.py [ROUNDS]
"""

import os
import sys
from collections import defaultdict
from statistics import median

from plain_copies import pinned_copy_gb_s, round_trip_s
from reporting import Report, percent_above
from sweeps import OUTPUT_DIR, sweep

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5
PERIOD_US, STEPS = 500, 3000
PACED = ["policy=paced", f"policy.period_us={PERIOD_US}", f"policy.iterations={STEPS}"]


def judge(report: Report, title: str, rounds: dict[str, list], limit_percent: float) -> None:
    """Each round has gpuexp's figure and then the plain loop's, since a shared host drifts."""
    sides = {name: list(zip(*pairs, strict=True)) for name, pairs in rounds.items()}
    report.table(
        f"{title}: the median and range of {ROUNDS} rounds",
        ["", "gpuexp", "Plain loop"],
        [
            [name, *(f"{median(side):.1f} ({min(side):.1f} to {max(side):.1f})" for side in pair)]
            for name, pair in sides.items()
        ],
    )
    for name, (own, plain) in sides.items():
        apart = abs(percent_above(median(own), median(plain)))
        report.target(f"{name} from the plain loop", apart, limit_percent, "%")


def compare_copies(report: Report) -> None:
    rounds = defaultdict(list)
    for _ in range(ROUNDS):
        frame = sweep("workload=copy", "workload.direction=h2d,d2h")
        for direction, own in zip(frame["workload.direction"], frame.bandwidth_gb_s, strict=True):
            rounds[direction].append((own, pinned_copy_gb_s(direction)))
    judge(report, "Pinned copies of 1 GiB, in GB/s", rounds, 2)


def bare_loop_s(as_graph: bool) -> tuple[float, float]:
    """On the CPU that placement.cpus=last gives."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(allowed)])
    try:
        return round_trip_s(as_graph, PERIOD_US / 1e6, STEPS)
    finally:
        os.sched_setaffinity(0, allowed)


def compare_round_trips(report: Report) -> None:
    rounds = defaultdict(list)
    for _ in range(ROUNDS):
        frame = sweep(
            "workload=round_trip", "workload.graph=false,true", "placement.cpus=last", *PACED
        )
        for way, row in zip(("eager", "graph"), frame.itertuples(), strict=True):
            bare_p50_s, bare_p99_s = bare_loop_s(way == "graph")
            rounds[f"{way}, p50"].append((row.time_s * 1e6, bare_p50_s * 1e6))
            rounds[f"{way}, p99"].append((row.time_p99_s * 1e6, bare_p99_s * 1e6))
    judge(report, f"The round trip every {PERIOD_US} µs, in µs", rounds, 10)


if __name__ == "__main__":
    report = Report()
    with OUTPUT_DIR:
        compare_copies(report)
        compare_round_trips(report)
    sys.exit(bool(report.missed))
