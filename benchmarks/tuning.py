"""How near does tune.minimize come to the best of a Triton product's 216 configurations?

python benchmarks/tuning.py [--output DIR]       measures them all, and tunes once, on the GPU
python benchmarks/tuning.py --replay times.csv   replays the search on recorded times

The search gets a quarter of the trials. A replay takes the time of each trial from the whole sweep.
"""

import argparse
import csv
import itertools
import json
import math
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from reporting import Report, percent_above

import gpuexp
from gpuexp.runner.search import Search

KERNELS = Path(__file__).with_name("kernels")
AXES = {
    "m": (32, 64, 128, 256),
    "n": (64, 128, 256),
    "k": (32, 64, 128),
    "warps": (4, 8),
    "stages": (2, 3, 4),
}
GRID = [dict(zip(AXES, values, strict=True)) for values in itertools.product(*AXES.values())]
TRIALS = len(GRID) // 4
SWEEP = [
    "workload=kernel",
    f"workload.problem={KERNELS / 'product.py'}",
    f"workload.candidate={KERNELS / 'tiled_product.py'}:product",
    *(f"workload.args.{name}={','.join(map(str, values))}" for name, values in AXES.items()),
    "dtype=bf16",
    "policy.time_limit_s=0.03",
    "monitor=none",
    "share_process=true",
    "tracking=none",
    "report=false",
]


def compile_ahead(arguments):
    """Fills Triton's cache on all cores, which spares the sweep minutes."""
    import torch
    from kernels.tiled_product import product

    a = torch.zeros(4096, 4096, device="cuda", dtype=torch.bfloat16)
    try:
        product(a, a, **arguments)
    except Exception as error:  # the sweep will meet it too
        return type(error).__name__
    return None


def measure(output_dir):
    """Returns the file of all times, and how much slower the tuned choice is than their best."""
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(compile_ahead, GRID, chunksize=1)
    whole = gpuexp.run([*SWEEP, f"output_dir={output_dir}"])
    times = whole[[*(f"workload.args.{name}" for name in AXES), "time_s"]]
    times.set_axis([*AXES, "time_s"], axis=1).to_csv(output_dir / "times.csv", index=False)
    tuned = gpuexp.run(
        [*SWEEP, f"output_dir={output_dir}", "tune.minimize=time_s", f"tune.trials={TRIALS}"]
    )
    best = json.loads(Path(tuned.attrs["path"], "best.json").read_text())
    chosen = dict(text.split("=") for text in best["overrides"] if ".args." in text)
    row = times[(times[list(chosen)].astype(str) == list(chosen.values())).all(axis=1)]
    print(
        f"{whole['device'][0]}: {(whole['status'] == 'ok').sum()} of {len(whole)} run, the best in "
        f"{times['time_s'].min() * 1e6:.1f} µs. Seed 0 chose {chosen}, which took "
        f"{row['time_s'].item() * 1e6:.1f} µs in that sweep, and "
        f"{best['metrics']['time_s'] * 1e6:.1f} µs in fresh processes."
    )
    return output_dir / "times.csv", percent_above(row["time_s"].item(), times["time_s"].min())


def replay(path, seeds):
    """For each seed, by how many percent the best trial is slower than the best of all."""
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    times_s = [float(row.pop("time_s") or math.inf) for row in rows]
    grid, gaps = [{key: int(value) for key, value in row.items()} for row in rows], []
    for seed in seeds:
        search, best_s = Search(grid, seed), math.inf
        for _ in range(len(grid) // 4):
            search.tell(index := search.ask(), times_s[index])
            best_s = min(best_s, times_s[index])
        gaps.append(percent_above(best_s, min(times_s)))
    return gaps


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--replay", type=Path)
    parser.add_argument("--output", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if options.replay:
        gaps = replay(options.replay, range(options.seeds))
    else:
        path, on_card = measure(options.output or Path(tempfile.mkdtemp()))
        gaps = [on_card, *replay(path, range(1, options.seeds))]
    report = Report()
    print("Slower than the best, by seed:", *(f"{gap:.1f}%" for gap in gaps))
    misses = sum(1 for gap in gaps if gap > 2)
    report.target(f"seeds of {len(gaps)} that end over 2% from it", misses, len(gaps) // 5)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
