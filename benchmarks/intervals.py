"""How often each policy's 95% interval holds the truth, in virtual time. It needs no GPU.

python benchmarks/intervals.py [--runs N]
"""

import argparse
import sys
from itertools import product

from reporting import Report
from simulated import Noise, default_policy, simulate

POLICIES = {
    "`burst`": ("burst", {}),
    "`search`": ("search", {}),
    "`fixed`": ("fixed", {}),
    "`fixed`, 5 calls": ("fixed", {"iterations": 5}),
    "`fixed`, 200 calls": ("fixed", {"iterations": 200}),
    "`fixed`, mean": ("fixed", {"use_mean": True}),
    "`paced`, 100 calls": ("paced", {"iterations": 100, "period_us": None, "warmup": 1}),
    "`sustained`": ("sustained", {}),
    "`turns`, without a rival": ("turns", {}),
}
# A burst is one call of the first, and 15 of the second.
STEPS_S = (20e-3, 1e-3)
LEVELS = (0.001, 0.01, 0.02, 0.03, 0.1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    runs, report, rows, lowest, longest_s = parser.parse_args().runs, Report(), [], 1.0, 0.0
    for label, (name, changes) in POLICIES.items():
        policy, cells = default_policy(name, **changes), []
        for shape in ("normal", "skewed"):
            noises = [Noise(step_s, shape, level) for step_s, level in product(STEPS_S, LEVELS)]
            if name in ("burst", "search"):  # all calls of a burst share most of the noise
                noises += [Noise(1e-3, shape, level / 3, level) for level in LEVELS]
            outcomes = [simulate(policy, noise, runs, seed) for seed, noise in enumerate(noises)]
            coverages = [outcome.coverage for outcome in outcomes]
            cells.append(f"{min(coverages):.1%} to {max(coverages):.1%}")
            lowest = min(lowest, *coverages)
            if name == "burst":
                longest_s = max(longest_s, *(outcome.longest_duration_s for outcome in outcomes))
        rows.append([label, *cells])
    report.table(f"Coverage, of {runs} runs a case", ["Policy", "Normal", "Skewed"], rows)
    report.target("the most misses", 100 * (1 - lowest), 7, "%")
    report.target("the longest burst", longest_s, 2, " s")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
