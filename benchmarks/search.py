"""A search over 200 shapes in a shared process, and its best shapes again in fresh ones.

python benchmarks/search.py [KEY=VALUE ...]
"""

import json
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

from reporting import Report, percent_above
from sweeps import OUTPUT_DIR, sweep

import gpuexp

SHAPES = ["dtype=bf16", "shape=uniform", "shape.count=200", "shape.low=1024", "shape.high=8192"]
SEARCH = [*SHAPES, "policy=search", "share_process=true"]
# Places in the ranking, from the best.
CHECKED = (0, 1, 2, 50, 100, 199)


def main() -> int:
    report, start_s = Report(), time.monotonic()
    command = [sys.executable, "-m", "gpuexp", *SEARCH, f"output_dir={OUTPUT_DIR.name}"]
    subprocess.run([*command, *sys.argv[1:]], check=True, capture_output=True)
    search_s = time.monotonic() - start_s
    found = gpuexp.load(next(Path(OUTPUT_DIR.name).glob("*/plan.json")).parent)
    ranked = found.sort_values("tflops", ascending=False).iloc[list(CHECKED)]
    indices = ",".join(map(str, ranked["shape.index"]))
    fresh = sweep(*SHAPES, "policy=burst", f"shape.index={indices}")
    gaps = [percent_above(*pair) for pair in zip(ranked.tflops, fresh.tflops, strict=True)]
    shapes = ("×".join(map(str, row)) for row in ranked[["shape.m", "shape.n", "shape.k"]].values)
    report.table(
        "TFLOP/s in bf16",
        ["Place", "Shape", "In the search", "`burst`, fresh process", "Apart"],
        [
            [place + 1, shape, f"{searched:.1f}", f"{alone:.1f}", f"{gap:+.2f}%"]
            for place, shape, searched, alone, gap in zip(
                CHECKED, shapes, ranked.tflops, fresh.tflops, gaps, strict=True
            )
        ],
    )
    records = [
        json.loads(path.read_text()) for path in Path(found.attrs["path"]).glob("*/result.json")
    ]
    moments = [record["environment"][name] for record in records for name in ("started", "ended")]
    span = datetime.fromisoformat(max(moments)) - datetime.fromisoformat(min(moments))
    print(f"\nThe points took {span.total_seconds():.1f} s.")
    report.target("the search, with its report and MLflow", search_s, 60, " s")
    report.target("the best shape's distance from a fresh process", abs(gaps[0]), 2, "%")
    return bool(report.missed)


if __name__ == "__main__":
    with OUTPUT_DIR:
        sys.exit(main())
