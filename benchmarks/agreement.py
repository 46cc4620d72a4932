"""Whether this checkout and another measure the same times and energies, in alternating rounds.

python benchmarks/agreement.py OTHER_CHECKOUT [--rounds N] [--arm NAME]

After Ctrl-C, it reports the rounds that are complete.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from reporting import Report, percent_above, spread_percent

HERE = Path(__file__).resolve().parents[1]
STUDY = """
question: Do two checkouts agree?
sweep: {dtype: bf16, tracking: none}
arms:
  timers:
    workload: spin
    workload.duration_us: [10, 1000]
    policy: burst
    timer: [cupti, event, graph, wall]
  burst: {policy: burst}
  sustained: {workload: [gemm, stream], policy: sustained}
"""
METRICS = {"time_s": ("µs", 1e6), "energy_j": ("mJ", 1e3)}
# Three rounds can agree by chance more closely than the timers resolve.
MIN_SPREAD_PERCENT = 0.1


def run(checkout: Path, overrides: list[str]) -> dict[tuple[str, str], float]:
    """By point and metric."""
    paths = [str(checkout), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(STUDY)
        done = subprocess.run(
            [sys.executable, "-m", "gpuexp", "experiment=study.yaml", *overrides],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{checkout} did not finish:\n{done.stdout}{done.stderr}")
        files = sorted(Path(folder).glob("outputs/*/*/result.json"))
        records = [json.loads(file.read_text()) for file in files]
    return {
        (record["point"], name): record["metrics"][name]
        for record in records
        for name in METRICS.keys() & record["metrics"].keys()
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--arm", choices=["timers", "burst", "sustained"], help="all by default")
    options, values = parser.parse_args(), defaultdict(lambda: ([], []))
    rounds, only = 0, [f"arm={options.arm}"] if options.arm else []
    with suppress(KeyboardInterrupt):
        while rounds < options.rounds:
            order = -1 if rounds % 2 else 1  # the second of a round meets a warmer card
            both = [run(checkout, only) for checkout in (HERE, options.other)[::order]]
            for side, figures in enumerate(both[::order]):
                for key, value in figures.items():
                    values[key][side].append(value)
            rounds += 1
    if not rounds:
        return 1
    rows, outside = [], 0
    for (point, name), sides in values.items():
        (unit, scale), medians = METRICS[name], list(map(statistics.median, sides))
        apart, spread = percent_above(*medians), max(map(spread_percent, sides))
        outside += abs(apart) > max(spread, MIN_SPREAD_PERCENT)
        cells = [f"{median * scale:.6g} {unit}" for median in medians]
        rows.append([point, *cells, f"{apart:+.2f}%", f"{spread:.2f}%"])
    report = Report()
    headings = ["Point", "This checkout", "The other", "Apart", "The wider range"]
    report.table(f"Medians of {rounds} rounds", headings, rows)
    report.target("figures that differ by more than their range", outside, 0)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
