"""Decoding and LoRA training of Llama-3.1-8B at 2,048 tokens, beside plain_llama.py.

python benchmarks/jobs.py [decode] [lora]
"""

import subprocess
import sys
from pathlib import Path

from plain_llama import RANK, TOKENS
from reporting import Report, percent_above

import gpuexp

MODEL = "workload=model", "workload.source=hf:Llama-3.1-8B", f"shape.tokens={TOKENS}", "dtype=bf16"
BATCHES = "1", "16", "64"


def both(overrides, *arguments):
    """For each point: gpuexp's row, and the plain script's seconds and bytes."""
    rows = gpuexp.run([*MODEL, *overrides, "tracking=none", "report=false"])
    if any(rows["status"] != "ok"):
        sys.exit(str(list(rows["error"])))
    script = [sys.executable, Path(__file__).with_name("plain_llama.py"), *arguments]
    lines = subprocess.check_output(script, text=True).splitlines()
    plain = [map(float, line.split()) for line in lines]
    return [(row, *one) for (_, row), one in zip(rows.iterrows(), plain, strict=True)]


def main():
    parts, figures = sys.argv[1:] or ["decode", "lora"], []
    if "decode" in parts:
        job = "workload.task=decode", "workload.execution=graph", f"shape.batch={','.join(BATCHES)}"
        for row, time_s, _ in both(job, "decode", *BATCHES):
            figures.append(
                (f"Batch {row['shape.batch']}, ms", 1e3 * row["time_s"], 1e3 * time_s, 15)
            )
    if "lora" in parts:
        [(row, time_s, size)] = both(["workload.task=train", f"workload.lora={RANK}"], "lora")
        figures.append(("LoRA, ms", 1e3 * row["time_s"], 1e3 * time_s, 3))
        figures.append(("LoRA, GiB", row["peak_memory_bytes"] / 2**30, size / 2**30, 3))
    report = Report()  # only now, since it opens the GPU
    rows = [
        [name, f"{a:.2f}", f"{b:.2f}", f"{percent_above(a, b):+.1f}%"] for name, a, b, _ in figures
    ]
    report.table("Llama-3.1-8B", ["", "gpuexp", "Plain script", "Apart"], rows)
    for name, ours, plain, limit in figures:
        report.target(name, abs(percent_above(ours, plain)), limit, "%")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
