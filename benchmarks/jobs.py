"""Decoding and LoRA training of Llama-3.1-8B, beside plain_llama.py.

python benchmarks/jobs.py
"""

import subprocess
import sys
from pathlib import Path

from reporting import Report, percent_above

import gpuexp

HERE = Path(__file__).parent


def main():
    printed = subprocess.check_output([sys.executable, HERE / "plain_llama.py"], text=True)
    print(printed, flush=True)
    plain = [list(map(float, line.split())) for line in printed.splitlines()]
    rows = gpuexp.run([f"experiment={HERE / 'jobs.yaml'}", "tracking=none", "report=false"])
    if any(rows["status"] != "ok"):
        sys.exit(str(list(rows["error"])))
    *decoding, lora, one_rank = (row for _, row in rows.iterrows())
    figures = [
        (f"Decoding a batch of {row['shape.batch']}, ms", 1e3 * row["time_s"], 1e3 * time_s, 15)
        for row, (time_s, _) in zip(decoding, plain[:-1], strict=True)
    ]
    figures.append(("LoRA, ms", 1e3 * lora["time_s"], 1e3 * plain[-1][0], 3))
    figures.append(("LoRA, GiB", lora["peak_memory_bytes"] / 2**30, plain[-1][1] / 2**30, 3))
    report = Report()  # only now, since it opens the GPU
    cells = [
        [name, f"{a:.2f}", f"{b:.2f}", f"{percent_above(a, b):+.1f}%"] for name, a, b, _ in figures
    ]
    report.table("Llama-3.1-8B", ["", "gpuexp", "Plain script", "Apart"], cells)
    print(f"One of 8: {one_rank['time_s']:.3f} s, {one_rank['peak_memory_bytes'] / 2**30:.1f} GiB")
    for name, ours, theirs, limit in figures:
        report.target(name, abs(percent_above(ours, theirs)), limit, "%")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
