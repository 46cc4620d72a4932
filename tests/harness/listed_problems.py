"""Small problems of our own, in the forms of GPU MODE, SOL-ExecBench and flashinfer-bench."""

import json

TASK = """
    files:
      - {name: submission.py, source: "@SUBMISSION@"}
      - {name: reference.py, source: reference.py}
      - {name: utils.py, source: ../common.py}
      - {name: eval.py, source: ../missing.py}
    tests:
      - {size: 7, seed: 1}
      - {size: 64, seed: 2}
    benchmarks:
      - {size: 64, seed: 3}
      - {size: 256, seed: 4}
"""
# It leaves its output alone, and returns a wider dtype than that has.
TASK_REFERENCE = """
    import torch
    from utils import LIMIT

    def generate_input(size, seed):
        return torch.rand(size, generator=torch.Generator().manual_seed(seed)), torch.empty(size)

    def ref_kernel(data):
        return data[0].double().cumsum(0)

    def check_implementation(data, output):
        return bool((output - ref_kernel(data)).abs().max() < LIMIT), "it is too far off"
"""
SCAN = """
    import utils

    def custom_kernel(data):
        x, out = data
        out[...] = {formula}
        return out
"""
NORM = {
    "axes": {
        "rows": {"type": "var"},
        "width": {"type": "expr", "expression": "2 * half"},
        "half": {"type": "const", "value": 8},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
        "norm_weight": {"shape": ["width"], "dtype": "bfloat16"},
        "shift": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "bfloat16"}},
    "reference": "def run(x, norm_weight, shift):\n    return {'y': x * norm_weight * shift}",
}


def write_task(workdir, folder="tasks/scan", limit=1.0):
    workdir.write(f"{folder}/task.yml", TASK)
    workdir.write(f"{folder}/reference.py", TASK_REFERENCE)
    workdir.write(f"{folder}/../common.py", f"LIMIT = {limit}")


def workload(rows, **inputs):
    inputs = {"x": {"type": "random"}, "shift": {"type": "scalar", "value": 2.0}} | inputs
    return {"axes": {"rows": rows}, "inputs": inputs}


def write_definition(workdir, workloads, is_sol=True):
    """Returns the problem, as it is typed."""
    lines = (json.dumps(one if is_sol else {"workload": one}) for one in workloads)
    names = ("norm/definition.json", "norm/workload.jsonl")
    if not is_sol:
        names = ("set/definitions/norms/norm.json", "set/workloads/norms/norm.jsonl")
    workdir.write(names[0], "\ufeff" + json.dumps(NORM))
    workdir.write(names[1], "\r\n".join(lines) + "\r\n\r\n")
    return "norm" if is_sol else names[0]


def write_solution(workdir, name, code, entry="main.py::run", **spec):
    sources = [{"path": "main.py", "content": code}]
    workdir.write(name, json.dumps({"spec": {"entry_point": entry, **spec}, "sources": sources}))
