"""Programs that know nothing of gpuexp: in CUDA C++, CuPy, JAX and torch."""

import json
import socket
import subprocess
import sys

import pytest

from harness.paths import ROOT

pytestmark = pytest.mark.gpu
ONCE = ("policy=fixed", "policy.warmup=0", "policy.iterations=1")
TRIPS, TRIP_BYTES = 2100, 709 * 4
CUPY = """
import time, cupy
x, end_s = cupy.random.rand(2**24, dtype=cupy.float32), time.monotonic() + 1.5
double = cupy.ElementwiseKernel("float32 x", "float32 y", "y = 2 * x", "doubling")
for _ in range(300): double(x)
while time.monotonic() < end_s: float(x.sum())
"""
JAX = """
import os, time
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import torch, jax
x, end_s = jax.numpy.ones(2**24), time.monotonic() + 1.5
for _ in range(300): x = jax.numpy.tanh(x)
x.block_until_ready()
while time.monotonic() < end_s: float(x.sum())
"""
TRAIN = """
import sys, time, torch
class Slow(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(int(sys.argv[3])):
            time.sleep(float(sys.argv[1]))
            yield torch.zeros(8192, 1)
def tidy():
    time.sleep(float(sys.argv[2]))
model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(8))).cuda()
optimizer, scaler = torch.optim.SGD(model.parameters(), 1e-3), torch.amp.GradScaler()
x = torch.randn(8192, 4096, device="cuda")
for _ in torch.utils.data.DataLoader(Slow(), batch_size=None):
    with torch.autocast("cuda", torch.float16):
        loss = model(x).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    tidy()
"""
SERVER = """
import http.server, sys, torch
x = torch.randn(4096, 4096, device="cuda")
for _ in range(200):  # a warm-up, which NVML still shows when the server is ready
    (x @ x).sum().item()
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        (x @ x).sum().item()
        self.send_response(200), self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
CLIENT = """
import sys, time, urllib.request
time.sleep(2)
count, end_s = 0, time.monotonic() + 2
while time.monotonic() < end_s:
    count += bool(urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}"))
print(count, "requests,", count / 2, "a second")
"""


def measure(workdir, *arguments):
    result = workdir.cli("tracking=none", "report=false", *arguments)
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    return workdir.records()[0]


@pytest.fixture
def binary(workdir):
    source = ROOT / "gpuexp/study_steps/round_trip.cu"
    subprocess.run(["nvcc", "-O2", "-arch=native", source, "-o", "trip"], check=True)
    return "./trip", str(TRIPS - 100), "500"


def test_trace_of_a_binary_is_exact(workdir, binary):
    result = workdir.cli("trace", "--json", "--to", "out", "--", *binary)
    summary = json.loads(result.stdout)
    assert (summary["kernels"]["count"], summary["findings"]) == (TRIPS, [])
    copied = {direction: copy["bytes"] for direction, copy in summary["copies"].items()}
    assert copied == {"HtoD": TRIPS * TRIP_BYTES, "DtoH": TRIPS * TRIP_BYTES}
    assert {(row["name"], row["count"]) for row in summary["percentiles"]} == {
        (name, TRIPS)
        for name in (
            "scale(float const*, float*)",
            "HtoD",
            "DtoH",
            "cudaMemcpy HtoD",
            "cudaMemcpy DtoH",
        )
    }


def test_trace_ends_a_binary_after_its_window(workdir, binary):
    options = "--json", "--delay", "2", "--duration", "3", "--stop"
    summary = json.loads(workdir.cli("trace", *options, "--", "./trip", "9999999", "500").stdout)
    assert 2 < summary["window_s"] < 3.5
    assert summary["program_exit_code"] is None


def test_binary_is_explained_exactly(workdir, binary):
    metrics = measure(workdir, *ONCE, "explain=operators", "--", *binary).metrics
    assert (metrics["trace_kernels"], metrics["trace_copy_bytes"]) == (
        TRIPS,
        2 * TRIPS * TRIP_BYTES,
    )
    assert metrics["power_w"] > 0


@pytest.mark.parametrize(
    ("library", "source", "kernel"),
    [("cupy", CUPY, "doubling"), ("jax", JAX, "tanh")],
    ids=["cupy", "jax"],
)
def test_other_libraries_get_kernels_and_watts(workdir, library, source, kernel):
    pytest.importorskip(library)
    command = "--", sys.executable, workdir.write("work.py", source)
    record = measure(workdir, *ONCE, "explain=operators", *command)
    assert record.metrics["energy_j"] == pytest.approx(
        record.metrics["power_w"] * record.metrics["time_s"]
    )
    assert record.metrics["gpu_memory_bytes"] > 2**26
    assert [row["count"] for row in record.tables["percentiles"] if kernel in row["name"]] == [300]
    traced = json.loads(workdir.cli("trace", "--json", *command).stdout)
    assert [row["count"] for row in traced["by_kernel"] if kernel in row["name"]] == [300]


def test_command_without_cuda_gets_no_watts(workdir):
    record = measure(workdir, *ONCE, "--", "sleep", "1.2")
    assert record.environment["device"]["type"] == "cpu"
    assert record.unavailable["power_w"] == "The program used no GPU."


@pytest.mark.parametrize(
    ("sleeps_s", "code", "line"),
    [(("0.1", "0"), "data_starved", "train.py:6"), (("0", "0.1"), "slow_host_code", "train.py:9")],
    ids=["loader", "host"],
)
def test_idle_time_is_put_down_to_its_line(workdir, sleeps_s, code, line):
    command = sys.executable, workdir.write("train.py", TRAIN), *sleeps_s
    record = measure(workdir, "explain=operators", "--", *command, "9999")
    assert record.metrics["flops"] == 23 * 2 * 8192 * 4096**2
    assert (record.method["dtype_ran"], record.method["timer"]) == ("fp16", "event")
    assert line in next(one["message"] for one in record.findings if one["code"] == code)
    traced = json.loads(workdir.cli("trace", "--json", "--", *command, "40").stdout)
    assert line in next(one["names"] for one in traced["losses"] if one["code"] == code)


def test_servers_energy_is_that_of_its_load(workdir):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    workdir.write("server.py", SERVER), workdir.write("client.py", CLIENT)
    record = measure(
        workdir,
        f"workload.server={sys.executable} server.py {port}",
        f"workload.ready=http://127.0.0.1:{port}",
        "workload.metrics.tokens_per_s=([0-9.]+) a second",
        "explain=operators",
        *("--", sys.executable, "client.py", str(port)),
    )
    assert record.metrics["energy_per_token_j"] > 0
    assert record.metrics["trace_kernels"] > 0
    window = record.method["phases"][-1]
    assert 1.8 < window["end_s"] - window["start_s"] < 2.8


def test_workers_may_be_forked_anew_for_each_epoch(workdir):
    loader = "torch.utils.data.DataLoader(Slow(), batch_size=None"
    script = TRAIN.replace(loader, f"(b for _ in range(9999) for b in {loader}, num_workers=1)")
    record = measure(workdir, "--", sys.executable, workdir.write("a.py", script), "0", "0", "20")
    assert record.metrics["flops"] == 23 * 2 * 8192 * 4096**2
