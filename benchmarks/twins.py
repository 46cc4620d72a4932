"""Does a speed-up's interval tell 1% more work from none?

python benchmarks/twins.py [--runs 20]

The reference is a product of about 1 ms. One candidate is a copy of it, and the other also does a
hundredth of the product again. Each run has another seed and fresh tensors.
"""

import argparse

import torch

import gpuexp

ROWS, WIDTH = 25_600, 1024


def reference(a, b, more_a):
    return a @ b


def twin(a, b, more_a):
    return torch.matmul(a, b)


def one_percent_more(a, b, more_a):
    return (more_a @ b)[:ROWS]


def make_inputs(device, dtype):
    more_a = torch.randn(ROWS + ROWS // 100, WIDTH, device=device, dtype=dtype)
    return more_a[:ROWS], torch.randn(WIDTH, WIDTH, device=device, dtype=dtype), more_a


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=20)
    runs = parser.parse_args().runs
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
            f"{candidate.__name__}, on {records[0].environment['device']['name']}: "
            f"reference {rows[0]['reference_time_s'] * 1e3:.3f} ms, "
            f"speed-ups {speedups[0]:.4f} to {speedups[-1]:.4f}, "
            f"widest interval ±{max(row['speedup_ci'] for row in rows):.2%}, "
            f"{sum(row['speedup_high'] < 1 for row in rows)} of {runs} wholly below 1, "
            f"{sum(row['speedup_low'] > 1 for row in rows)} wholly above, "
            f"at most {longest_s:.2f} s of turns"
        )


if __name__ == "__main__":
    main()
