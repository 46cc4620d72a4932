"""What a sweep costs beside a stock Hydra and MLflow script. It needs no GPU, and ten minutes.

python benchmarks/scale.py
"""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml
from reporting import Report, percent_above

FEW, MANY = 100, 1000
GPUEXP = [sys.executable, "-m", "gpuexp"]
TRIVIAL_STEP = """
import time

def make(device, dtype, number):
    with open("starts", "a") as starts:
        print(time.time(), file=starts)
    return lambda: None
"""


@dataclass(frozen=True)
class Cost:
    points: int
    total_s: float
    first_start_s: float
    # From one point's start to the next's.
    point_s: float
    parent_mb: float


def measure(command: list[str], folder: Path, points: int) -> Cost:
    start_s, peak_kb = time.time(), 0
    sweep = [f"workload.args.number=range({points})", "-m"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, *sweep], cwd=folder, **quiet) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_kb = int(status.split("VmHWM:")[1].split()[0])
            time.sleep(0.05)
    total_s = time.time() - start_s
    starts_s = [float(line) for line in (folder / "starts").read_text().split()]
    with closing(sqlite3.connect(next(folder.rglob("mlflow.db")))) as store:
        [(logged,)] = store.execute("SELECT count(*) FROM latest_metrics WHERE key = 'time_s'")
    if process.returncode or not len(starts_s) == logged == points:
        sys.exit(f"{command}: exit code {process.returncode}, {logged} of {points} runs logged")
    point_s = (starts_s[-1] - starts_s[0]) / (points - 1)
    return Cost(points, total_s, starts_s[0] - start_s, point_s, peak_kb * 1024 / 1e6)


def ours(folder: Path, points: int) -> Cost:
    folder.mkdir()
    (folder / "trivial.py").write_text(TRIVIAL_STEP)
    step = ["workload=custom", "workload.factory=trivial.make", "policy=fixed"]
    return measure([*GPUEXP, *step, "placement.device=cpu"], folder, points)


def stock(folder: Path, points: int, record: dict) -> Cost:
    """With the record's keys in the same groups, as plain YAML, which composes fastest."""
    groups = {name: part for name, part in record["config"].items() if isinstance(part, dict)}
    for name, part in groups.items():
        (folder / "conf" / name).mkdir(parents=True)
        (folder / "conf" / name / "chosen.yaml").write_text(yaml.safe_dump(part))
    root = {name: part for name, part in record["config"].items() if name not in groups}
    root["defaults"] = [*({name: "chosen"} for name in groups), "_self_"]
    (folder / "conf/config.yaml").write_text(yaml.safe_dump(root))
    (folder / "metric_names.json").write_text(json.dumps(list(record["metrics"])))
    script = Path(__file__).resolve().with_name("plain_hydra.py")
    return measure([sys.executable, str(script), f"--config-path={folder}/conf"], folder, points)


def help_s() -> float:
    start_s = time.perf_counter()
    subprocess.run([*GPUEXP, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_s


def main() -> int:
    report = Report()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (ours(Path(scratch, f"ours{points}"), points) for points in (FEW, MANY))
        record = json.loads(next(Path(scratch).glob("*/outputs/*/*/result.json")).read_text())
        theirs = [stock(Path(scratch, f"stock{n}"), n, record) for n in (FEW, MANY)]
    named = zip(["gpuexp"] * 2 + ["Stock"] * 2, [few, many, *theirs], strict=True)
    report.table(
        "A sweep of a trivial step, logged to a new SQLite store",
        ["", "Points", "In all", "First point after", "Start to start", "Parent's peak memory"],
        [
            [
                name,
                cost.points,
                f"{cost.total_s:.1f} s",
                f"{cost.first_start_s:.1f} s",
                f"{cost.point_s * 1e3:.0f} ms",
                f"{cost.parent_mb:.0f} MB",
            ]
            for name, cost in named
        ],
    )
    report.target("gpuexp's time over the stock script's", many.total_s / theirs[1].total_s, 0.5)
    report.target("the first point", many.first_start_s, 5, " s")
    in_all = percent_above(many.total_s / MANY, few.total_s / FEW)
    report.target("growth of the time per point, in all", in_all, 15, "%")
    report.target("growth from start to start", percent_above(many.point_s, few.point_s), 15, "%")
    report.target("growth of memory", percent_above(many.parent_mb, few.parent_mb), 15, "%")
    report.target("--help", statistics.median(help_s() for _ in range(5)), 0.5, " s")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
