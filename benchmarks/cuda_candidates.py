"""The time to a verdict on new CUDA C++ kernels, beside KernelBench's protocol with load_inline.

python benchmarks/cuda_candidates.py [--plain N]   # N kernels are built with load_inline
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelbench import plain_protocol
from reporting import Report
from torch.utils.cpp_extension import load_inline

COUNT, ONE_S, TIMES_AS_FAST = 40, 10, 5
PROBLEM = """
import torch
count = 2**22
class Model(torch.nn.Module):
    def forward(self, x):
        return x * x.sigmoid()
def get_inputs():
    return [torch.randn(count)]
def get_init_inputs():
    return []
"""
KERNEL = """
__global__ void swish(const float* x, float* y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = x[i] / (1 + expf(-x[i]));
}
extern "C" void solve(const float* x, float* y, int count) {
    swish<<<(count + THREADS - 1) / THREADS, THREADS>>>(x, y, count);
}
"""
BINDING = """
torch::Tensor forward(torch::Tensor x) {
    auto y = torch::empty_like(x);
    solve(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}
"""


def kernel(number):
    return KERNEL.replace("THREADS", str(64 + 16 * number))


def judge(folder, candidate):
    """The seconds from the command to its last verdict, and how many candidates were right."""
    command = [sys.executable, "-m", "gpuexp", "workload=kernel", "workload.problem=swish.py"]
    command += [f"workload.candidate={candidate}", "--json"]
    start_s = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.read(1)  # the report and MLflow follow the verdicts
        took_s, records = time.monotonic() - start_s, json.loads(first + process.stdout.read())
    return took_s, sum(record["status"] == "ok" for record in records)


def plain_s(folder, number):
    """It leaves out the process that KernelBench starts for each sample."""
    start_s, declaration = time.monotonic(), "torch::Tensor forward(torch::Tensor x);"
    built = load_inline(
        f"swish_{number}", declaration, kernel(number) + BINDING, functions="forward"
    )
    plain_protocol(folder / "swish.py", built.forward)
    return time.monotonic() - start_s


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--plain", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "builds")
        (folder / "many").mkdir()
        (folder / "swish.py").write_text(PROBLEM)
        (folder / "one.cu").write_text(kernel(COUNT))
        for number in range(COUNT):
            (folder / f"many/{number}.cu").write_text(kernel(number))
        (one_s, one_right), (many_s, right) = judge(folder, "one.cu"), judge(folder, "many")
        report = Report()  # only now, since it opens the GPU
        report.target("candidates without a speed-up", COUNT + 1 - one_right - right, 0)
        report.target("one new candidate", one_s, ONE_S, " s")
        scaled_s = COUNT * sum(plain_s(folder, n) for n in range(options.plain)) / options.plain
    print(f"With load_inline, {COUNT} would take {scaled_s:.0f} s, from {options.plain} of them")
    report.target(f"{COUNT} candidates", many_s, round(scaled_s / TIMES_AS_FAST), " s")
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
