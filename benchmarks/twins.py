"""Does a speed-up's interval tell 1% more work from none?

python benchmarks/twins.py [--runs 20]

The reference takes the sine of an array, in about 1 ms on an H100. One candidate is a copy of it,
and the other works through a hundredth more. Each run has another seed and fresh tensors.
"""

import argparse
import sys

import torch
from reporting import Report

import gpuexp

LENGTH = 370_000_000


def reference(x, longer_x):
    return x.sin()


def twin(x, longer_x):
    return torch.sin(x)


def one_percent_more(x, longer_x):
    return longer_x.sin()[:LENGTH]


def make_inputs(device, dtype):
    longer_x = torch.randn(LENGTH + LENGTH // 100, device=device, dtype=dtype)
    return longer_x[:LENGTH], longer_x


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=20)
    runs, report = parser.parse_args().runs, Report()
    for candidate in (twin, one_percent_more):
        records = [
            gpuexp.versus(reference, candidate, make_inputs, f"seed={seed}") for seed in range(runs)
        ]
        rows = [record.metrics for record in records]
        longest_s = max(
            phase["end_s"] - phase["start_s"] for r in records for phase in r.method["phases"]
        )
        speedups = sorted(row["speedup"] for row in rows)
        print(
            f"{candidate.__name__}: "
            f"reference {rows[0]['reference_time_s'] * 1e3:.3f} ms, "
            f"speed-ups {speedups[0]:.4f} to {speedups[-1]:.4f}, "
            f"widest interval ±{max(row['speedup_ci'] for row in rows):.2%}"
        )
        if candidate is twin:
            misses = sum(not row["speedup_low"] <= 1 <= row["speedup_high"] for row in rows)
            report.target(f"intervals of {runs} that miss 1", misses, runs // 10)
        else:
            misses = sum(row["speedup_high"] >= 1 for row in rows)
            report.target(f"intervals of {runs} that are not wholly below 1", misses, runs // 20)
        report.target("the longest timing", longest_s, 2, " s")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
