"""The referee on KernelBench's problems, and a plain script of KernelBench's own protocol.

python benchmarks/kernelbench.py FOLDER twins      each problem against itself
python benchmarks/kernelbench.py FOLDER compile    torch.compile on every fifth problem
python benchmarks/kernelbench.py FOLDER plain      both harnesses on ten problems
"""

import argparse
import runpy
import sys
import time
from pathlib import Path

import torch
from reporting import Report

import gpuexp
from gpuexp.referee.loading.folders import problems_in

# Products, convolutions and a norm with under 300 MB of inputs. Larger ones would count against
# the plain script, which draws them on the host.
PLAIN_NUMBERS = (1, 2, 8, 10, 15, 40, 50, 54, 60, 66)


def sweep(problems, candidate, output_dir):
    """Returns the rows, and the seconds that the whole command took."""
    start_s = time.monotonic()
    rows = gpuexp.run(
        [
            "workload=kernel",
            f"workload.problem={','.join(map(str, problems))}",
            f"workload.candidate={candidate}",
            f"output_dir={output_dir}",
        ]
    )
    spent_s = time.monotonic() - start_s
    for _, row in rows[rows["status"] != "ok"].iterrows():
        print(f"{Path(row['workload.problem']).name} is {row['status']}: {row['error']}")
    print(f"{len(rows)} problems took {spent_s:.0f} s, with the report and MLflow")
    return rows, spent_s


def count_not(holds):
    return int((~holds).sum())


def plain_protocol(path, candidate=None):
    """Five trials of allclose on inputs from the host, then 100 calls of each side under events."""
    problem = runpy.run_path(str(path))
    models = []
    for _ in range(2):
        torch.manual_seed(42)
        models.append(problem["Model"](*problem["get_init_inputs"]()).cuda())
    models[1] = candidate or models[1]

    def draw(seed):
        torch.manual_seed(seed)
        return [x.cuda() if torch.is_tensor(x) else x for x in problem["get_inputs"]()]

    with torch.no_grad():
        for seed in range(5):
            inputs = draw(seed)
            assert torch.allclose(*(model(*inputs) for model in models), atol=1e-4, rtol=1e-4)
        inputs, means_ms = draw(42), []
        for model in models:
            times_ms = []
            for _ in range(103):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                start.record()
                model(*inputs)
                end.record()
                torch.cuda.synchronize()
                times_ms.append(start.elapsed_time(end))
            means_ms.append(sum(times_ms[3:]) / 100)
    return means_ms[0] / means_ms[1]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["twins", "compile", "plain"])
    parser.add_argument("--output", default="outputs")
    options = parser.parse_args()
    problems = problems_in(options.folder)
    for_plain = [problems[number - 1] for number in PLAIN_NUMBERS]
    picked = {"twins": problems, "compile": problems[4::5], "plain": for_plain}[options.part]
    candidate = "compile" if options.part == "compile" else "reference"
    rows, spent_s = sweep(picked, candidate, options.output)
    report = Report()  # only now, since it opens the GPU
    report.target("problems without a speed-up", count_not(rows["status"] == "ok"), 0)
    if options.part == "twins":
        holding = (rows["speedup_low"] <= 1) & (rows["speedup_high"] >= 1)
        near = (rows["speedup"] - 1).abs() <= 0.01
        report.target("intervals that miss 1", count_not(holding), len(rows) // 10)
        report.target("speed-ups over 1% from 1", count_not(near), len(rows) // 20)
        report.target("the sweep", spent_s, 300, " s")
    elif options.part == "compile":
        print(rows.attrs["suite"])
    else:
        start_s = time.monotonic()
        plain = [plain_protocol(path) for path in picked]
        plain_s = time.monotonic() - start_s
        pairs = zip(picked, rows["speedup"], plain, strict=True)
        cells = [[path.name, f"{ours:.4f}", f"{theirs:.4f}"] for path, ours, theirs in pairs]
        cells.append(["Seconds in all", f"{spent_s:.0f}", f"{plain_s:.0f}"])
        report.table("Speed-ups over themselves", ["Problem", "gpuexp", "Plain script"], cells)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
