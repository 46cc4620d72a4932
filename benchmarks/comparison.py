"""Whether a gate with repeats=auto passes unchanged points, and fails one that is 3% longer.

python benchmarks/comparison.py [OUTPUT_DIR]
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from reporting import Report
from sweeps import OUTPUT_DIR, command_json, sweep

STUDY = [f"experiment={Path(__file__).with_name('points.yaml')}", "repeats=auto"]
THRESHOLD = "--threshold=2%"
TWENTY_POINTS = ["arm=gemm,stream,transformer,spin,other_spins", "workload.mode=forward"]


def run(*overrides: str) -> str:
    kept = [f"output_dir={sys.argv[1]}"] if sys.argv[1:] else []
    return sweep(*STUDY, *overrides, *kept).attrs["path"]


def passes_gate(*arguments: str) -> bool:
    command = [sys.executable, "-m", "gpuexp", "compare", *arguments, THRESHOLD, "--fail-on-slower"]
    return subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0


if __name__ == "__main__":
    report = Report()
    with OUTPUT_DIR:
        before, after = (run(*TWENTY_POINTS) for _ in range(2))
        longer = run("arm=spin", "workload.duration_us=103")
        pairings = [before, after], [before, longer, "--ignore=workload.duration_us"]
        unchanged, spins = (command_json("compare", *one, THRESHOLD) for one in pairings)
        passes = [passes_gate(*one) for one in pairings]
    [planted] = [row for row in spins if row["point"] == "spin"]
    rows = [*unchanged, planted | {"point": "spin, made 3% longer"}]
    report.table(
        "The second sweep over the first, at a threshold of 2%",
        ["Point", "Ratio", "95% interval", "Processes", "Verdict"],
        [
            [
                r["point"],
                f"{r['ratio']:.4f}",
                "{:.4f} to {:.4f}".format(*r["interval"]),
                "{} and {}".format(*r["processes"]),
                r["verdict"],
            ]
            for r in rows
        ],
    )
    counts = Counter(row["verdict"] for row in unchanged)
    print(f"\nOf {len(unchanged)} unchanged points: {dict(counts)}")
    report.target("gates that unchanged points failed", int(not passes[0]), 0)
    report.target("longer spins missed", int(passes[1] or planted["verdict"] != "slower"), 0)
    sys.exit(bool(report.missed))
