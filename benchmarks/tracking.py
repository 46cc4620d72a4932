"""What filling runs with SQL gains over MLflow's client, on a whole sweep's logging. No GPU.

python benchmarks/tracking.py [--points N] [--rounds N]
"""

import argparse
import json
import os
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from reporting import Report

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking.tracker import Tracker, embedded_uri

WITH_SENSORS = Path(__file__).resolve().parents[1] / "tests/data/format1"
# Importing MLflow is most of its cost, so it has no target.
_SMALL = "of the main command"


def trivial_sweep(folder: Path) -> Path:
    """One point of the step that scale.py sweeps."""
    (folder / "trivial.py").write_text("def make(device, dtype):\n    return lambda: None\n")
    step = ["workload=custom", "workload.factory=trivial.make", "policy=fixed"]
    command = [sys.executable, "-m", "gpuexp", *step, "placement.device=cpu", "tracking=none"]
    subprocess.run([*command, "report=false"], cwd=folder, check=True, capture_output=True)
    return next((folder / "outputs").iterdir())


def enlarged(source: Path, target: Path, count: int) -> SweepFolder:
    """The source's points, copied in turn until there are this many."""
    plan = json.loads((source / "plan.json").read_text())
    originals, plan["points"] = plan["points"], []
    for index in range(count):
        point = originals[index % len(originals)]
        shutil.copytree(source / point["folder"], target / f"{index:04}")
        plan["points"].append(point | {"index": index, "folder": f"{index:04}"})
    (target / "plan.json").write_text(json.dumps(plan))
    return SweepFolder.open(target)


def cost_s(sweep: SweepFolder, empty_store: Path, by_client: bool) -> tuple[float, float]:
    """The wall time and the CPU time of the logging process, with its import of MLflow."""
    with tempfile.TemporaryDirectory(dir=empty_store.parent) as folder:
        database = shutil.copy(empty_store, folder)
        if by_client:  # gpuexp leaves tables that it does not know to the client
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("ALTER TABLE tags ADD COLUMN unknown")
        start_s, start_cpu_s = time.perf_counter(), children_cpu_s()
        with Tracker() as tracker:
            logged = tracker.log(sweep, embedded_uri(Path(folder)))
        costs_s = time.perf_counter() - start_s, children_cpu_s() - start_cpu_s
    if len(logged.run_ids) != len(sweep.plan["points"]):
        sys.exit(f"Only {len(logged.run_ids)} runs were logged.")
    return costs_s


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def new_store(folder: Path) -> Path:
    script = "import mlflow, sys; mlflow.MlflowClient(sys.argv[1])"
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    command = [sys.executable, "-c", script, embedded_uri(folder)]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return folder / "mlflow.db"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=1000, help="a tenth as many have sensors")
    parser.add_argument("--rounds", type=int, default=3)
    options, rows, shares = parser.parse_args(), [], {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        store = new_store(folder)
        sweeps = {
            "trivial": enlarged(trivial_sweep(folder), folder / "trivial", options.points),
            "with sensors": enlarged(WITH_SENSORS, folder / "sensors", options.points // 10),
            _SMALL: SweepFolder.open(shutil.copytree(WITH_SENSORS, folder / "small")),
        }
        for name, sweep in sweeps.items():
            rounds = [
                (*cost_s(sweep, store, by_client=False), *cost_s(sweep, store, by_client=True))
                for _ in range(options.rounds)
            ]
            medians_s = [statistics.median(column) for column in zip(*rounds, strict=True)]
            sql_s, sql_cpu_s, client_s, client_cpu_s = medians_s
            shares[name] = sql_s / client_s
            ratios = f"{sql_s / client_s:.2f}", f"{sql_cpu_s / client_cpu_s:.2f}"
            count = len(sweep.plan["points"])
            rows.append([f"{count} {name}", *(f"{s:.1f} s" for s in medians_s), *ratios])
    report = Report()
    headings = ["Points", "SQL", "Its CPU time", "Client", "Its CPU time", "Ratio", "By CPU time"]
    report.table("A sweep logged to an empty SQLite store", headings, rows)
    del shares[_SMALL]
    for name, share in shares.items():
        report.target(f"SQL's time over the client's, {name}", share, 0.5)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
