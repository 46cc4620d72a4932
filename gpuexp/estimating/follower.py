"""Builds a point's step on a fake GPU and calls it. It needs a process of its own."""

import gc
import importlib
import signal
import sysconfig
import traceback
from collections import Counter
from functools import cache, partial
from pathlib import Path

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.estimating.describing import describe
from gpuexp.estimating.operators import FollowedStep
from gpuexp.hardware.cuda.fake import runtime
from gpuexp.hardware.cuda.fake.tensors import GPU, FakeGpu
from gpuexp.measuring.point import build_step, status_of
from gpuexp.results.stored import Config
from gpuexp.support.words import gist
from gpuexp.workloads.base import Step
from gpuexp.workloads.lookup import workload_spec

_OWN_DIR, _TORCH_DIR = (str(Path(path).parent) for path in (Path(__file__).parent, torch.__file__))
_FROM_A_RUN = "Run it once on any GPU with explain=operators, and estimate from that sweep."


class _UnknownNumber(float):
    """What is read from a tensor of unknown values. It may be logged, but not compared."""

    def _refuse(self, _: object) -> bool:
        raise UnsupportedError("It branches on a tensor's value")

    __lt__ = __le__ = __gt__ = __ge__ = _refuse


@cache
def _fake_gpu() -> FakeGpu:
    runtime.install(gpu := FakeGpu(describe))
    item = torch.Tensor.item
    torch.Tensor.item = lambda t: _UnknownNumber(1) if (n := item(t)) != n else n  # type: ignore[method-assign,assignment]
    return gpu


def follow(config: Config, has_flash: bool) -> FollowedStep:
    def time_out(*_: object) -> None:
        raise UnsupportedError(f"Following it took over timeout_s={config['timeout_s']:g}")

    try:
        signal.signal(signal.SIGALRM, time_out)
        signal.setitimer(signal.ITIMER_REAL, config["timeout_s"])
        for module in workload_spec(config["workload"]).preload:  # they must see no GPU
            importlib.import_module(module)
        gc.freeze() if not _fake_gpu.cache_info().currsize else gc.collect()
        with _fake_gpu() as gpu, torch.autograd.set_multithreading_enabled(False):
            return _follow(gpu, config, has_flash)
    except (Exception, SystemExit) as error:
        cause = gist(status_of(error)[1]).rstrip(".")
        if not (place := _place(traceback.extract_tb(error.__traceback__))) or isinstance(
            error, UserCodeError
        ):
            return FollowedStep(why_not=f"{cause}.")
        return FollowedStep(why_not=f"It cannot be followed at {place}. {cause}. {_FROM_A_RUN}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _follow(gpu: FakeGpu, config: Config, has_flash: bool) -> FollowedStep:
    held_bytes, places = gpu.allocated_bytes, dict[str, None]()
    gpu.has_flash, gpu.compile_mode, gpu.guess = has_flash, None, torch.Tensor.is_floating_point
    if config["workload"].get("weights") == "pretrained":  # their values do not matter here
        config = {**config, "workload": config["workload"] | {"weights": "random"}}
    if not isinstance(step := build_step(config, GPU), Step):
        raise UnsupportedError(f"This workload has no step of torch's to follow. {_FROM_A_RUN}")
    gpu.guess = partial(_guess, places)
    for _ in range(2):  # the first call creates an optimizer's state
        gc.collect()
        if step.prepare:
            step.prepare()
        gpu.seen.clear()
        gpu.log, gpu.replayed, gpu.peak_bytes = [], 0, gpu.allocated_bytes
        step.run()
    if not gpu.log:
        raise UnsupportedError(f"The step runs no operator of torch's on the GPU. {_FROM_A_RUN}")
    has_graphs = gpu.compile_mode in ("reduce-overhead", "max-autotune")
    launched = 0 if has_graphs else 1 - gpu.replayed / len(gpu.log)
    notes = [f"It reads a value at {place}, and was given a made-up one." for place in places]
    followed = FollowedStep(
        Counter(gpu.log),
        gpu.peak_bytes - held_bytes,
        round(launched * sum(operator.kernels for operator in gpu.log)),
        gpu.compile_mode is not None,
        step.tokens,
        step.items,
        notes,
    )
    if step.tear_down:
        step.tear_down()
    return followed


def _guess(places: dict[str, None], tensor: torch.Tensor) -> float:
    if not tensor.is_floating_point():
        raise UnsupportedError("It branches on a tensor's value, or takes a size from it")
    places[_place(traceback.extract_stack()) or "an operator"] = None
    return torch.nan


def _place(frames: traceback.StackSummary) -> str | None:
    """The innermost line of the user's code, or of a library other than torch."""
    library_dir = sysconfig.get_path("stdlib")
    for frame in reversed(frames):
        is_pythons = frame.filename.startswith(library_dir) and "-packages" not in frame.filename
        if not (is_pythons or frame.filename.startswith((_OWN_DIR + "/", _TORCH_DIR + "/", "<"))):
            return f"{Path(frame.filename).name}:{frame.lineno}"
    return None
