"""gpuexp's energy beside Zeus and a 10 s NVML reference, in one run of about two minutes.

pip install zeus==0.16.0
python benchmarks/energy.py
"""

import json
import sys
from pathlib import Path

import pandas
import plain_nvml
from reporting import Report, percent_above
from sweeps import OUTPUT_DIR, sweep

GRAPH_CALLS = 256
ZEUS_DURATIONS_S = [0.25, 1.0, 3.0]
# gpuexp's overrides, the same step in plain torch, and the steps in one call of that.
CASES = {
    "bf16 512³, graph": (
        ["dtype=bf16", "shape.size=512", "timer=graph"],
        lambda: plain_nvml.as_graph(plain_nvml.product(512), GRAPH_CALLS),
        GRAPH_CALLS,
    ),
    "bf16 8192³": (["dtype=bf16"], lambda: plain_nvml.product(8192), 1),
    "`stream` copy": (["workload=stream"], lambda: plain_nvml.copy(2**30), 1),
}


def load_s(folder: str) -> float:
    """All the time that a point's policy kept the GPU busy, from its first settling call."""
    phases = json.loads(Path(OUTPUT_DIR.name, folder, "result.json").read_text())["method"][
        "phases"
    ]
    return phases[-1]["end_s"] - phases[0]["end_s"]


def main(report: Report) -> None:
    rows, errors, loads_s, frames = [], [], [], {}
    for name, (overrides, make_step, steps_per_call) in CASES.items():
        frame = frames[name] = sweep(*overrides, "monitor=none,auto", "repeats=2")
        watched, step = frame[frame.monitor == "auto"], make_step()
        reference_j = plain_nvml.reference_j(step) / steps_per_call
        zeus_j = [j / steps_per_call for j in plain_nvml.zeus_j(step, ZEUS_DURATIONS_S)]
        ours = [percent_above(energy_j, reference_j) for energy_j in watched.energy_j]
        errors += map(abs, ours)
        loads_s += map(load_s, watched.folder)
        rows.append(
            [
                name,
                f"{watched.power_w.mean():.0f}",
                f"{1000 * reference_j:.4g}",
                ", ".join(f"{error:+.1f}%" for error in ours),
                *(f"{percent_above(energy_j, reference_j):+.1f}%" for energy_j in zeus_j),
            ]
        )
    report.table(
        "Energy per step, against the reference",
        ["Step", "W", "Reference, mJ", "gpuexp", *(f"Zeus, {s:g} s" for s in ZEUS_DURATIONS_S)],
        rows,
    )
    report.target("gpuexp's largest error", max(errors), 2, "%")
    report.target("gpuexp's longest load", max(loads_s), 3.5, " s")
    disturbance(report, frames)
    copy_gb_s = frames["`stream` copy"].bandwidth_gb_s.min()
    print(f"stream copy: {copy_gb_s:.0f} GB/s")
    report.target("stream copy's shortfall from 2800 GB/s", 2800 - copy_gb_s, 0, " GB/s")


def disturbance(report: Report, frames: dict[str, pandas.DataFrame]) -> None:
    times_s = {name: frame.groupby("monitor").time_s.mean() for name, frame in frames.items()}
    changes = {
        name: percent_above(time_s["auto"], time_s["none"]) for name, time_s in times_s.items()
    }
    report.table(
        "time_s in µs, the mean of two fresh processes each",
        ["Step", "`monitor=none`", "`monitor=auto`", "Change"],
        [
            [
                name,
                f"{1e6 * time_s['none']:.5g}",
                f"{1e6 * time_s['auto']:.5g}",
                f"{changes[name]:+.2f}%",
            ]
            for name, time_s in times_s.items()
        ],
    )
    report.target("the monitors' largest effect", max(map(abs, changes.values())), 1, "%")


if __name__ == "__main__":
    report = Report()
    with OUTPUT_DIR:
        main(report)
    sys.exit(bool(report.missed))
