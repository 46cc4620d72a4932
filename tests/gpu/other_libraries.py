"""Factories of steps whose work is not torch's own, in this process."""

import subprocess
import sys

import gpuexp

SIZE = 4096
SERVER = """
import sys, torch
x = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
for line in sys.stdin:
    x @ x
    torch.cuda.synchronize()
    print(flush=True)
"""


def in_cupy(device, dtype, scale=1.0):
    import cupy

    x = (scale * cupy.random.standard_normal((SIZE, SIZE))).astype("float16")
    return gpuexp.Step(lambda: x @ x, flops=2 * SIZE**3)


def in_jax(device, dtype):
    import jax

    x = jax.random.normal(jax.random.key(0), (SIZE, SIZE), "float16")
    product = jax.jit(lambda x: x @ x)
    return gpuexp.Step(lambda: product(x).block_until_ready(), flops=2 * SIZE**3)


def start_server():
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", SERVER], stdin=pipe, stdout=pipe, bufsize=0)


def ask(server):
    server.stdin.write(b"\n")
    server.stdout.readline()


def in_child(device, dtype):
    ask(server := start_server())
    return lambda: ask(server)
