"""Sweeps of a user's kernel and model on an H100, with the times that a test needs."""

import html
import re

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.main import main
from gpuexp.results.metrics.own import PER_UNIT
from harness.edited_sweeps import STEADY, edited_sweep

COLUMNS = (128, 256, 512, 1024, 2048)
# Of the kernel `mine` over `torch`, at each of the columns.
SPEEDUPS = dict(zip(COLUMNS, (0.868, 1.21, 1.5, 2.0, 2.96), strict=True))
OWN_STEP = ("workload=custom", "workload.factory=mine.make")
KERNELS = (*OWN_STEP, "workload.args.impl=torch,mine", "shape.cols=128,256,512,1024,2048")
UNCOUNTED = dict.fromkeys(["flops", "tflops", "mfu", "mfu_at_clock", "bytes", "bandwidth_gb_s"])


def with_own_step(workdir):
    workdir.write("mine.py", "def make(device, dtype, **_): ...")


def kernel_times(settings, repeat):
    time_s = settings["shape.cols"] * 1e-7 * STEADY[repeat]
    if settings["workload.args.impl"] == "mine":
        time_s /= SPEEDUPS[settings["shape.cols"]]
    return UNCOUNTED | {"time_s": time_s, "call_time_s": time_s, "time_ci": 0.001}


def kernel_sweep(workdir, *overrides, metrics_of=kernel_times):
    with_own_step(workdir)
    return edited_sweep(
        overrides or [*KERNELS, "repeats=3"], metrics_of, method={"shape_keys": ["cols"]}
    )


def batch_sweep(workdir, *overrides):
    """A step of batch 64 takes longer than one of 8, and does a tenth more a second."""
    rates = {8: 1000, 32: 1050, 64: 1100}

    def metrics_of(settings, repeat):
        if (batch := settings["shape.batch"]) not in rates:
            return "oom"
        rate = rates[batch] / STEADY[repeat]
        times = dict.fromkeys(["time_s", "call_time_s"], batch / rate)
        return UNCOUNTED | times | {"items_per_s": rate, "peak_memory_bytes": batch * 2**30}

    with_own_step(workdir)
    rate = {"unit": "items/s", "better": "higher", "title": "Throughput", "heading": "items/s"}
    method = {
        "shape_keys": ["batch"],
        "metrics": {"items_per_s": rate | {"interval_from": "time_ci"}},
    }
    return edited_sweep(
        [*OWN_STEP, "shape.batch=8,32,64,128", *overrides], metrics_of, method=method
    )


def mixed_sweep(workdir):
    """A text model and a vision model, which both run out of memory at a batch of 8."""

    def metrics_of(settings, _):
        batch, is_text = settings["shape.batch"], settings["workload.args.net"] == "text"
        if batch == 8:
            return "oom"
        time_s = 0.1 if is_text else 0.001
        tokens = {"tokens_per_s": 128 * batch / time_s} if is_text else {}
        return UNCOUNTED | tokens | {"time_s": time_s, "items_per_s": batch / time_s}

    with_own_step(workdir)
    rates = {
        name: {"unit": PER_UNIT[name].unit, "better": "higher", "title": "Throughput"}
        for name in ("tokens_per_s", "items_per_s")
    }
    overrides = [*OWN_STEP, "workload.args.net=text,vision", "shape.batch=1,2,4,8"]
    method = {"shape_keys": ["batch"], "metrics": rates}
    return LoadedSweep.of(edited_sweep(overrides, metrics_of, method=method))


def command(capsys, *arguments):
    """The exit code, the output and the errors of a command that measures nothing."""
    capsys.readouterr()
    return main(list(map(str, arguments))), *capsys.readouterr()


def figure_texts(path):
    return list(map(html.unescape, re.findall(r"<text[^>]*>([^<]*)", path.read_text())))
