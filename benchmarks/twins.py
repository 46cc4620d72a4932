"""Does a speed-up's interval tell 1% more work from none?

python benchmarks/twins.py [--runs 20]

The reference takes the sine of an array, in about 1 ms on an H100. One candidate is a copy of it,
and the other works through a hundredth more. Each run has another seed and fresh tensors.
"""

import argparse

import torch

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
