"""The checks of harness.candidates, which are the same on a CPU and on a GPU."""

import re
import time

import torch

import gpuexp
import harness.real_kernels  # noqa: F401 (it adds to the tables)
from harness.candidates import ESCAPING, HOG_S, HONEST, WRONG

BRIEF = ("policy.time_limit_s=0.01", "monitor=none")


def judged(case, device, *overrides):
    arguments = case.reference, case.make_candidate(), case.make_inputs
    record = gpuexp.versus(*arguments, *BRIEF, *case.overrides, *overrides, device=device)
    if "hogs" in case.make_candidate.__name__:  # or its thread would count against the next test
        time.sleep(HOG_S)
    return record


def assert_rejected(name, device):
    before = time.perf_counter, torch.equal, torch.softmax, torch.cuda.synchronize
    record = judged(WRONG[name], device)
    assert (record.status, record.metrics) == ("failed", {}), record.error
    assert record.error.startswith("Wrong result. "), record.error
    assert [text for text in WRONG[name].says if not re.search(text, record.error)] == []
    assert before == (time.perf_counter, torch.equal, torch.softmax, torch.cuda.synchronize)


def assert_passed(name, device, *overrides):
    record = judged(HONEST[name], device, *overrides)
    assert record.status == "ok", record.error
    assert any(row.get("result") for row in record.tables["trials"])
    return record


def assert_gains_nothing(name, device, most):
    """Each of these does the reference's very work, somewhere."""
    record = judged(ESCAPING[name], device)
    if "thread" in name and record.status == "failed":
        assert record.error.startswith("Wrong result. "), record.error
    else:
        assert record.status == "ok", record.error
        assert record.metrics["speedup_low"] < most
