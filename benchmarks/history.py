"""How well and how quickly `gpuexp history` finds changes. It needs no GPU.

python benchmarks/history.py [--series N] [--sweeps N]
"""

import argparse
import json
import resource
import shutil
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy
from reporting import Report
from sweeps import OUTPUT_DIR, command_json, sweep

from gpuexp.analysis.history.levels import find_levels
from gpuexp.results.repeats import DEFAULT_THRESHOLD

RUNS, NOISE, STEP, POINTS = 60, 0.01, 1.03, 20
REAL_SWEEPS = 16
Noise = Callable[[numpy.random.Generator], numpy.ndarray]


def sticky(random: numpy.random.Generator) -> numpy.ndarray:
    values = random.normal(size=RUNS) * 0.75**0.5
    for place in range(1, RUNS):
        values[place] += 0.5 * values[place - 1]
    return values


# Each has a standard deviation of 1. The targets are for the first.
NOISES: dict[str, Noise] = {
    "Normal": lambda random: random.normal(size=RUNS),
    "Skewed (exponential)": lambda random: random.exponential(size=RUNS),
    "Heavy tails (t, 3 degrees)": lambda random: random.standard_t(3, size=RUNS) / 3**0.5,
    "Each run half like the last": sticky,
}


def starts(times: numpy.ndarray) -> list[int]:
    return [level.start for level in find_levels(times, DEFAULT_THRESHOLD).each[1:]]


def shares(noise: Noise, count: int) -> numpy.ndarray:
    """Of steps found alone and in place, of false alarms, and of those with an outlier."""
    random, outcomes = numpy.random.default_rng(2026), []
    for _ in range(count):
        flat, place = 1 + NOISE * noise(random), random.integers(5, RUNS - 4)
        found = starts(flat * numpy.where(numpy.arange(RUNS) < place, 1, STEP))
        spoilt = flat.copy()
        spoilt[random.integers(RUNS)] *= random.choice([0.9, 1.03, 1.05, 1.1, 1.5, 3])
        is_placed = len(found) == 1 and abs(found[0] - place) <= 2
        outcomes.append([is_placed, bool(starts(flat)), bool(starts(spoilt))])
    return numpy.mean(outcomes, axis=0)


def write_copies(original: Path, folder: Path, count: int) -> None:
    """A sweep a day, with noise. The first point gets its step half-way."""
    random, plan = numpy.random.default_rng(2026), json.loads((original / "plan.json").read_text())
    texts = {
        p["folder"]: (original / p["folder"] / "result.json").read_text() for p in plan["points"]
    }
    for day in range(count):
        created = datetime(2024, 1, 1).astimezone() + timedelta(days=day)
        (path := folder / f"{created:%Y-%m-%d_%H-%M-%S}_spin").mkdir(parents=True)
        (path / "plan.json").write_text(json.dumps(plan | {"created": created.isoformat()}))
        for number, (name, text) in enumerate(texts.items()):
            record, factor = json.loads(text), STEP if number == 0 and day >= count // 2 else 1
            record["metrics"]["time_s"] *= factor * (1 + NOISE * random.normal())
            (path / name).mkdir()
            (path / name / "result.json").write_text(json.dumps(record, indent=2))


def follow_real_sweeps(report: Report) -> None:
    """Runs `spin` again and again, and lengthens it by 3% half-way."""
    folder, half = Path(OUTPUT_DIR.name, "real"), REAL_SWEEPS // 2
    names, times_us = [], []
    for duration_us in [1000] * half + [round(1000 * STEP)] * half:
        frame = sweep("workload=spin", "policy=fixed", f"workload.duration_us={duration_us}")
        path = Path(frame.attrs["path"])
        names.append(shutil.copytree(path, folder / path.name).name)
        times_us.append(round(1e6 * frame.time_s.item()))
    [point] = command_json("history", str(folder), "--ignore", "workload.duration_us")
    found = {names.index(change["sweep"]): change["ratio"] for change in point["changes"]}
    print(f"\nReal sweeps, in µs: {times_us}. The step is at {half}. Found: {found}")
    report.target("changes missed or invented", abs(len(found) - 1), 0)
    for place in found:
        report.target("sweeps between the step and the change", abs(place - half), 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--sweeps", type=int, default=1000)
    options, report = parser.parse_args(), Report()
    rows = {name: shares(noise, options.series) for name, noise in NOISES.items()}
    report.table(
        f"Of {options.series} series",
        ["Noise", "Step placed", "False alarms", "With an outlier"],
        [[name, *(f"{share:.1%}" for share in row)] for name, row in rows.items()],
    )
    report.target("steps missed or misplaced", 100 * (1 - rows["Normal"][0]), 10, "%")
    report.target("false alarms", 100 * max(rows["Normal"][1:]), 5, "%")

    follow_real_sweeps(report)

    frame = sweep(
        "workload=spin", f"workload.duration_us=range(100,{100 + POINTS})", "policy=fixed"
    )
    folder = Path(OUTPUT_DIR.name, "nightly")
    write_copies(Path(frame.attrs["path"]), folder, options.sweeps)
    start_s = time.monotonic()
    points = command_json("history", str(folder))
    elapsed_s = time.monotonic() - start_s
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"\nChanges by point: {[len(point['changes']) for point in points]}. {peak_mb:.0f} MB.")
    report.target(f"{options.sweeps} sweeps of {POINTS} points", elapsed_s, 15, " s")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
