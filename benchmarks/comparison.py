"""How often `gpuexp compare` cries wolf, and whether it sees 2%. It takes under four minutes.

python benchmarks/comparison.py [OUTPUT_DIR]
"""

import sys
from collections import Counter
from pathlib import Path

from reporting import Report
from sweeps import OUTPUT_DIR, command_json, sweep

STUDY = [f"experiment={Path(__file__).with_name('points.yaml')}", "repeats=3"]
TWENTY_POINTS = ["arm=gemm,stream,transformer,spin,other_spins", "workload.mode=forward"]


def run(*overrides: str) -> str:
    kept = [f"output_dir={sys.argv[1]}"] if sys.argv[1:] else []
    return sweep(*STUDY, *overrides, *kept).attrs["path"]


if __name__ == "__main__":
    report = Report()
    with OUTPUT_DIR:
        before, after = (run(*TWENTY_POINTS) for _ in range(2))
        longer = run("arm=spin", "workload.duration_us=102")
        unchanged = command_json("compare", before, after)
        spins = command_json("compare", before, longer, "--ignore", "workload.duration_us")
    [planted] = [row for row in spins if row["point"] == "spin"]
    rows = [*unchanged, planted | {"point": "spin, made 2% longer"}]
    report.table(
        "The second sweep over the first, with three processes a point",
        ["Point", "Ratio", "95% interval", "Verdict"],
        [
            [
                r["point"],
                f"{r['ratio']:.4f}",
                "{:.4f} to {:.4f}".format(*r["interval"]),
                r["verdict"],
            ]
            for r in rows
        ],
    )
    counts = Counter(row["verdict"] for row in unchanged)
    print(f"\nOf {len(unchanged)} unchanged points: {dict(counts)}")
    report.target(
        "unchanged points called faster or slower", counts["faster"] + counts["slower"], 1
    )
    report.target("longer spins missed", planted["verdict"] != "slower", 0)
    sys.exit(bool(report.missed))
