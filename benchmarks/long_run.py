"""What a million paced samples cost in memory, and in the report. It needs Chromium, and no GPU.

python benchmarks/long_run.py
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from reporting import Report

STEPS = (1000, 10**6)
POINT = ["workload=spin", "workload.duration_us=0", "placement.device=cpu", "policy=paced"]


def peak_mb(command: list[str]) -> float:
    """Of the command and all that it starts together, with shared pages counted once."""
    leader, peak_bytes = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while leader.poll() is None:
        with suppress(psutil.Error):
            family = [leader, *leader.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(p.memory_full_info().pss for p in family))
        time.sleep(0.01)
    if leader.returncode:
        sys.exit(f"{command} exited with {leader.returncode}.")
    return peak_bytes / 1e6


def opening_s(page: Path) -> float:
    """From the browser's start to a picture of the page."""
    picture = f"--screenshot={page.with_suffix('.png')}"
    command = ["chromium", "--headless", "--no-sandbox", "--window-size=1100,3000", picture]
    start_s = time.perf_counter()
    subprocess.run([*command, page.as_uri()], check=True, capture_output=True)
    return time.perf_counter() - start_s


def measure(steps: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [*POINT, f"policy.iterations={steps}", f"output_dir={folder}"]
        memory_mb = peak_mb([sys.executable, "-m", "gpuexp", *overrides])
        [page] = Path(folder).glob("*/report.html")
        return memory_mb, page.stat().st_size / 1e3, min(opening_s(page) for _ in range(3))


if __name__ == "__main__":
    report, results = Report(), {steps: measure(steps) for steps in STEPS}
    report.table(
        "A paced run, logged to MLflow",
        ["Samples", "Peak memory", "Report", "Opens in"],
        [
            [f"{steps:,}", f"{memory_mb:.0f} MB", f"{page_kb:.0f} kB", f"{open_s:.1f} s"]
            for steps, (memory_mb, page_kb, open_s) in results.items()
        ],
    )
    short, long = results.values()
    report.target("memory above the short run's", long[0] - short[0], 200, " MB")
    sys.exit(bool(report.missed))
