"""The referee on KernelBench's problems, and a plain script of KernelBench's own protocol.

python benchmarks/kernelbench.py FOLDER twins      each problem against itself
python benchmarks/kernelbench.py FOLDER compile    torch.compile on every fifth problem
python benchmarks/kernelbench.py FOLDER plain      both harnesses on every tenth problem
"""

import argparse
import runpy
import time
from pathlib import Path

import gpuexp
from gpuexp.referee.loading.folders import python_files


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
    print(f"{rows['device'][0]}: {(rows['status'] == 'ok').sum()} of {len(rows)} are right")
    print(f"The sweep took {spent_s:.0f} s, with its report and MLflow")
    return rows


def plain_protocol(path):
    """Five trials of allclose on inputs from the host, then 100 calls of each side under events."""
    import torch

    problem = runpy.run_path(str(path))
    models = []
    for _ in range(2):
        torch.manual_seed(42)
        models.append(problem["Model"](*problem["get_init_inputs"]()).cuda())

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
    problems = python_files(options.folder)
    if options.part == "twins":
        rows = sweep([options.folder], "reference", options.output)
        holding = ((rows["speedup_low"] <= 1) & (rows["speedup_high"] >= 1)).sum()
        near = ((rows["speedup"] - 1).abs() <= 0.01).sum()
        print(f"{holding} intervals hold 1, and {near} speed-ups are within 1% of it")
    elif options.part == "compile":
        print(sweep(problems[4::5], "compile", options.output).attrs["suite"])
    else:
        sweep(problems[9::10], "reference", options.output)
        start_s = time.monotonic()
        for path in problems[9::10]:
            speedup = plain_protocol(path)
            print(f"{path.name}: {speedup:.4f}, after {time.monotonic() - start_s:.0f} s")


if __name__ == "__main__":
    main()
