"""Pinned copies and the paced round trip, beside plain loops. It takes about two minutes.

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


def compare_copies(report: Report) -> None:
    frame = sweep("workload=copy", "workload.direction=h2d,d2h")
    own = dict(zip(frame["workload.direction"], frame.bandwidth_gb_s, strict=True))
    plain = {direction: pinned_copy_gb_s(direction) for direction in own}
    report.table(
        "Pinned copies of 1 GiB, GB/s",
        ["Direction", "gpuexp", "Plain loop"],
        [[direction, f"{own[direction]:.2f}", f"{plain[direction]:.2f}"] for direction in own],
    )
    for direction in own:
        apart = abs(percent_above(own[direction], plain[direction]))
        report.target(f"{direction} from the plain loop", apart, 2, "%")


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
            rounds[way, "p50"].append((row.time_s * 1e6, bare_p50_s * 1e6))
            rounds[way, "p99"].append((row.time_p99_s * 1e6, bare_p99_s * 1e6))
    sides = {key: list(zip(*pairs, strict=True)) for key, pairs in rounds.items()}
    report.table(
        f"The round trip every {PERIOD_US} µs, in µs: the median and range of {ROUNDS} rounds",
        ["", "gpuexp", "Bare loop"],
        [
            [", ".join(key), *(f"{median(us):.1f} ({min(us):.1f} to {max(us):.1f})" for us in pair)]
            for key, pair in sides.items()
        ],
    )
    for key, (own_us, bare_us) in sides.items():
        apart = abs(percent_above(median(own_us), median(bare_us)))
        report.target(f"{' '.join(key)} from the bare loop", apart, 10, "%")


if __name__ == "__main__":
    report = Report()
    with OUTPUT_DIR:
        compare_copies(report)
        compare_round_trips(report)
    sys.exit(bool(report.missed))
