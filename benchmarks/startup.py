"""The main command's time outside its two points, in this checkout and in another.

python benchmarks/startup.py OTHER_CHECKOUT [--rounds N] [KEY=VALUE ...]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, dataclass
from datetime import datetime
from pathlib import Path

from reporting import Report

HERE = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "gpuexp", "workload=gemm", "dtype=fp32,tf32", "-m"]


@dataclass(frozen=True)
class Timeline:
    before_first_s: float
    between_s: float
    # These two count from the last point's end.
    to_table_s: float
    to_exit_s: float
    points_s: float
    outside_s: float


def run(checkout: Path, overrides: list[str]) -> Timeline:
    """From an empty folder, so each run creates its MLflow store."""
    paths = [str(checkout), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    for name in ("MLFLOW_TRACKING_URI", "PYTHONDONTWRITEBYTECODE"):
        environment.pop(name, None)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        launch_s = time.time()
        with subprocess.Popen(
            [*COMMAND, *overrides],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process:
            process.stdout.readline()
            table_s = time.time()
            printed = process.stdout.read()
        exit_s = time.time()
        if process.returncode or "Report: " not in printed or "Compare in MLflow" not in printed:
            errors.seek(0)
            sys.exit(f"{checkout} did not finish:\n{printed}{errors.read()}")
        first, last = sorted(map(span_s, Path(folder).glob("outputs/*/*/result.json")))
    points_s = sum(end_s - start_s for start_s, end_s in (first, last))
    return Timeline(
        first[0] - launch_s,
        last[0] - first[1],
        table_s - last[1],
        exit_s - last[1],
        points_s,
        exit_s - launch_s - points_s,
    )


def span_s(record: Path) -> tuple[float, ...]:
    environment = json.loads(record.read_text())["environment"]
    return tuple(datetime.fromisoformat(environment[k]).timestamp() for k in ("started", "ended"))


def cell(values_s: tuple[float, ...]) -> str:
    return f"{statistics.median(values_s):.2f} ({min(values_s):.2f} to {max(values_s):.2f})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=lambda text: Path(text).resolve())
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    if not (options.other / "gpuexp/__main__.py").exists():
        parser.error(f"{options.other} is not a checkout of gpuexp")
    checkouts = {"This checkout": HERE, "The other": options.other}
    for checkout in checkouts.values():  # for the bytecode, the page cache and the list of fonts
        run(checkout, options.overrides or ["policy=fixed"])
    runs: dict[str, list[Timeline]] = {name: [] for name in checkouts}
    for _ in range(options.rounds):
        for name, checkout in checkouts.items():
            runs[name].append(run(checkout, options.overrides))
    report = Report()
    headings = ["Before the first point", "Between the two", "Last point to table"]
    headings += ["Last point to exit", "In the points", "Outside them"]
    columns = [map(cell, zip(*map(astuple, own), strict=True)) for own in runs.values()]
    report.table(
        f"Seconds: the median and the range of {options.rounds} rounds",
        ["", *checkouts],
        zip(headings, *columns, strict=True),
    )
    ours_s, theirs_s = (statistics.median(one.outside_s for one in own) for own in runs.values())
    report.target("the time outside the points, over the other's", ours_s / theirs_s, 0.6)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
