"""`gpuexp trace` beside HolisticTraceAnalysis, on a real trace repeated to 50 and 500 MB.

python benchmarks/traces.py TRACE.json.gz --hta-python PYTHON_WITH_HTA
"""

import argparse
import gzip
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from reporting import print_table

SIZES_MB = (50, 150, 500)
# In one process, which spares it copying the result from a worker.
HTA_LOAD = """
import sys
from hta.common.trace import Trace
trace = Trace({0: sys.argv[1]}, "/")
trace.load_traces(include_last_profiler_step=True, use_multiprocessing=False)
assert len(trace.get_trace(0))
"""
# A child's peak memory starts at its parent's, so the parent must be a small one.
MEASURE = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
IDS = ("correlation", "External id", "Ev Idx")


def write_repeated(seed: dict, path: Path, size_mb: int) -> int:
    """Each repeat comes later than the last, and has ids of its own. Returns their number."""
    frame = {key: value for key, value in seed.items() if key != "traceEvents"}
    events = seed["traceEvents"]
    timed = [event for event in events if event["ph"] == "X"]
    period_us = max(e["ts"] + e["dur"] for e in timed) - min(e["ts"] for e in timed) + 1
    with path.open("w") as file:
        file.write(json.dumps(frame)[:-1] + ', "traceEvents": [\n')
        repeats = 0
        while file.tell() < size_mb * 1e6:
            moved = (shifted(event, repeats * period_us, repeats * 10**7) for event in events)
            file.write(",\n" * bool(repeats) + ",\n".join(map(json.dumps, moved)))
            repeats += 1
        file.write("\n]}")
    return repeats


def shifted(event: dict, time_us: float, id_offset: int) -> dict:
    event = event | {"ts": round(event["ts"] + time_us, 3)}
    if "id" in event:
        event["id"] += id_offset
    if args := event.get("args"):
        event["args"] = args | {key: args[key] + id_offset for key in IDS if key in args}
    return event


def measure(command: list, runs: int) -> tuple[float, float]:
    """The median seconds, and the peak resident MB."""
    results = []
    for _ in range(runs):
        done = subprocess.run([sys.executable, "-c", MEASURE, *command], capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        results.append(list(map(float, done.stdout.split())))
    times_s, peaks_kib = zip(*results, strict=True)
    return statistics.median(times_s), max(peaks_kib) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=Path, help="a PyTorch profiler trace, as .json.gz")
    parser.add_argument("--hta-python", required=True, help="a Python that can import hta")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    seed = json.loads(gzip.decompress(options.seed.read_bytes()))
    seed_kernels = sum(event.get("cat") == "kernel" for event in seed["traceEvents"])
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        gpuexp = [sys.executable, "-m", "gpuexp", "trace", path]
        for size_mb in SIZES_MB:
            repeats = write_repeated(seed, path, size_mb)
            summary = json.loads(subprocess.check_output([*gpuexp, "--json"]))
            if summary["kernels"]["count"] != repeats * seed_kernels:
                sys.exit(f"gpuexp found {summary['kernels']}, not {repeats * seed_kernels}.")
            ours = measure([*gpuexp, "--to", folder], options.runs)
            theirs = measure([options.hta_python, "-c", HTA_LOAD, path], options.runs)
            rows.append((path.stat().st_size / 1e6, *ours, *theirs))
    print_table(
        "Analysed and reported by gpuexp, and only loaded by HolisticTraceAnalysis (HTA)",
        ["Trace", "gpuexp", "Peak memory", "HTA", "Peak memory"],
        [
            (f"{a:.0f} MB", f"{b:.1f} s", f"{c:.0f} MB", f"{d:.1f} s", f"{e:.0f} MB")
            for a, b, c, d, e in rows
        ],
    )
    small, large = rows[0], rows[-1]
    targets = {
        "time over HTA's": (large[1] / large[3], 0.5),
        "peak memory over HTA's": (large[2] / large[4], 0.25),
        "time per MB, largest trace over smallest": (
            large[1] / large[0] * small[0] / small[1],
            1.1,
        ),
    }
    for name, (ratio, limit) in targets.items():
        print(f"{'met' if ratio <= limit else 'MISSED'}: {name}: {ratio:.2f}, limit {limit}")
    return int(any(ratio > limit for ratio, limit in targets.values()))


if __name__ == "__main__":
    sys.exit(main())
