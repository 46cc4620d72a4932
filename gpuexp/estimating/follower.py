"""Builds a point's step on a fake GPU and calls it. It needs a process of its own."""

import gc
import importlib
import re
import signal
import traceback
from collections import Counter
from functools import cache, partial
from pathlib import Path

import torch

from gpuexp.estimating.describing import describe
from gpuexp.estimating.operators import FROM_A_RUN, OPAQUE, Operator, StepWork
from gpuexp.hardware.cuda.fake import runtime
from gpuexp.hardware.cuda.fake.operators import refuse
from gpuexp.hardware.cuda.fake.tensors import GPU, FakeGpu
from gpuexp.measuring.point import build_step, status_of
from gpuexp.results.stored import Config
from gpuexp.support.words import gist
from gpuexp.workloads.base import Step
from gpuexp.workloads.lookup import workload_spec

# What Python and torch take to launch a kernel: on a fast, a usual and a slow host.
_LAUNCH_S = (7e-6, 13e-6, 28e-6)
# What torch.compile's fusions leave of the operators outside products: likely, least and most.
_LEFT_BY_FUSION = (0.35, 0.1, 1)
# About how long the policies other than sustained keep a card busy.
_SHORT_RUN_S = {"burst": 0.015, "fixed": 0.3}
_NOT_THE_USERS = re.compile(
    rf"<|({re.escape(str(Path(__file__).parents[1]))}|.*/torch|.*/python3[.\d]*(?!.*-packages))/"
)


@cache
def _fake_gpu() -> FakeGpu:
    gc.freeze()  # which makes the collections between calls quick
    return runtime.install(FakeGpu(describe))


def follow(config: Config, has_flash_attention: bool) -> StepWork:
    signal.signal(signal.SIGALRM, partial(refuse, "Following it took longer than timeout_s"))
    signal.setitimer(signal.ITIMER_REAL, config["timeout_s"])
    try:
        for module in workload_spec(config["workload"]).preload:  # they must see no GPU
            importlib.import_module(module)
        with _fake_gpu() as gpu, torch.autograd.set_multithreading_enabled(False):
            gpu.has_flash_attention, gpu.compile_mode = has_flash_attention, ""
            return _follow(gpu, config)
    except (Exception, SystemExit) as error:
        cause, place = (
            gist(status_of(error)[1]).rstrip("."),
            _place(traceback.extract_tb(error.__traceback__)),
        )
        where = f"It cannot be followed at {place}. " if place else ""
        return StepWork(why_not=f"{where}{cause}. {FROM_A_RUN if place else ''}".strip())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _follow(gpu: FakeGpu, config: Config) -> StepWork:
    gc.collect()
    held_bytes, notes, gpu.guess = gpu.allocated_bytes, list[str](), torch.Tensor.is_floating_point
    if config["workload"].get("weights") == "pretrained":  # their values do not matter here
        config = {**config, "workload": config["workload"] | {"weights": "random"}}
    if not isinstance(step := build_step(config, GPU), Step):
        refuse(f"This workload has no step of torch's to follow. {FROM_A_RUN}")
    gpu.guess = partial(_guess, notes)
    for _ in range(2):  # the first call creates an optimizer's state
        gc.collect()
        if step.prepare:
            step.prepare()
        gpu.log, gpu.seen, gpu.unwritten = [], {}, set()
        gpu.replayed_entries, gpu.peak_bytes = 0, gpu.allocated_bytes
        step.run()
    if step.tear_down:
        step.tear_down()
    if gpu.unwritten or not gpu.log:
        gpu.log.append(Operator(OPAQUE, 0, name="work outside torch's operators on the GPU"))
    shares = _LEFT_BY_FUSION if gpu.compile_mode else (1,)
    if gpu.compile_mode:
        notes.append(
            "torch.compile's kernels cannot be followed. The range runs from the eager step to "
            "one with little but its products, and the memory is the eager step's."
        )
    policy, counts = config["policy"], Counter(gpu.log).items()
    if config["placement"]["sms"] or policy.get("duty_cycle") not in (None, 1):
        notes.append("It is estimated on the whole card and with no idle time.")
    launches = (
        shares[0] * sum(one.kernels for one in gpu.log) * (1 - gpu.replayed_entries / len(gpu.log))
    )
    # A burst's timer leaves out the host.
    if policy["name"] == "burst" or gpu.compile_mode in ("reduce-overhead", "max-autotune"):
        launches = 0
    return StepWork(
        [{one: n * (1 if one.variant else share) for one, n in counts} for share in shares],
        host_s=[launches * launch_s for launch_s in _LAUNCH_S],
        run_s=_SHORT_RUN_S.get(policy["name"], StepWork.run_s),
        peak_memory_bytes=gpu.peak_bytes - held_bytes,
        tokens=step.tokens,
        items=step.items,
        notes=[*dict.fromkeys(notes)],
    )


def _guess(notes: list[str], tensor: torch.Tensor) -> float:
    if not tensor.is_floating_point():
        refuse(runtime.BRANCHES)
    notes.append(f"It reads a value at {_place(traceback.extract_stack())}, and got a made-up one.")
    return 1.0


def _place(frames: traceback.StackSummary) -> str | None:
    """The innermost line of the user's code, or of a library other than torch."""
    own = [frame for frame in frames if not _NOT_THE_USERS.match(frame.filename)]
    return f"{Path(own[-1].filename).name}:{own[-1].lineno}" if own else None
