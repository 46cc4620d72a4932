"""Candidates that torch's load_inline builds, with a real C++ compiler."""

import os
import shutil

import pytest

from harness.workdir import PATIENCE

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("ninja") and shutil.which("c++")), reason="no compiler"),
]

PROBLEM = """
    import torch

    def reference(x):
        return 2 * x

    def make_inputs(device, dtype):
        return (torch.randn(64),)
"""
# Python's headers alone take a second to compile, where torch's take a minute.
CANDIDATE = '''
    import torch
    from torch.utils.cpp_extension import load_inline

    SOURCE = """
    #include <Python.h>
    {first_line}
    static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "scale"}};
    PyMODINIT_FUNC PyInit_scale() {{
        PyObject* module = PyModule_Create(&definition);
        PyModule_AddIntConstant(module, "factor", {factor});
        return module;
    }}
    """
    extension = load_inline("scale", SOURCE, no_implicit_headers=True)

    class ModelNew(torch.nn.Module):
        def forward(self, x):
            return extension.factor * x
'''
KERNEL = ("workload=kernel", "workload.problem=double.py", "placement.device=cpu")
BRIEF = ("policy.time_limit_s=0.01", "report=false", "tracking=none")


@pytest.fixture
def judge(workdir):
    workdir.write("double.py", PROBLEM)

    def judge(candidates, *overrides):
        named = f"workload.candidate={candidates}"
        cache = str(workdir.path / "cache")
        workdir.cli(*KERNEL, *BRIEF, named, *overrides, "-m", TORCH_EXTENSIONS_DIR=cache)
        return workdir.records()

    return judge


def write(workdir, name, factor, first_line=""):
    text = CANDIDATE.format(factor=factor, first_line=first_line)
    workdir.write(name, text)


def test_rivals_with_one_extension_name_each_get_their_own_library(workdir, judge):
    write(workdir, "right.py", 2)
    write(workdir, "wrong.py", 3)
    right, wrong = judge("right.py,wrong.py")
    assert (right.status, wrong.status) == ("ok", "failed"), right.error
    assert "Wrong result. wrong.py" in wrong.error
    libraries = list(workdir.path.glob("cache/**/scale.so"))
    assert len({library.read_bytes() for library in libraries}) == 2


def test_a_time_out_during_a_build_does_not_hang_the_next_build(workdir, judge):
    header = workdir.path / "stall.h"
    os.mkfifo(header)  # the compiler waits for someone to write to it
    write(workdir, "right.py", 2, f'#include "{header}"')
    [stalled] = judge("right.py", f"timeout_s={10 * PATIENCE}")
    assert stalled.status == "timeout"
    assert list(workdir.path.glob("cache/**/scale/lock"))
    header.unlink()
    header.touch()
    [after] = judge("right.py", f"timeout_s={60 * PATIENCE}")
    assert after.status == "ok", after.error
