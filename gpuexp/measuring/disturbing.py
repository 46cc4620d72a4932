"""Keeps a point's disturbance running for as long as it is timed."""

import json
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy

from gpuexp.disturbances.base import Victim
from gpuexp.disturbances.process import RHYTHM_KEYS
from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.host.helper_process import helper_process
from gpuexp.results.latency.spikes import Bursts
from gpuexp.results.stored import Option
from gpuexp.support.components import build_component


@contextmanager
def disturbed(option: Option | None, device: DeviceInfo) -> Iterator[Bursts | None]:
    """Enters once the disturbance runs, and fills in its bursts when the block ends."""
    if option is None:
        yield None
        return
    named = f"disturbance={option['name']}"
    needs_gpu = getattr(build_component(option, *RHYTHM_KEYS), "needs_gpu", False)
    if needs_gpu and device["type"] != "cuda":
        raise UnsupportedError(f"{named} needs a GPU, and this point runs on a CPU.")
    victim, bursts = Victim(os.getpid(), threading.get_native_id(), device), Bursts()
    request = {"option": option, "victim": asdict(victim)}
    with tempfile.TemporaryFile() as log:
        with helper_process("gpuexp.disturbances.process", request, log) as helper:
            _require_started(named, helper.answer)
            yield bursts
            if helper.process.poll() is not None:
                raise RuntimeError(f"{named} ended before the measurement did.")
        if helper.process.returncode != 0:
            raise RuntimeError(f"{named} hung or failed. Its work must return within a second.")
        log.seek(0)
        bursts.starts_s, bursts.ends_s = numpy.frombuffer(log.read()).reshape(-1, 2).T


def _require_started(named: str, answer: str) -> None:
    if not answer:
        raise RuntimeError(f"{named} hung or died as it started.")
    if problem := json.loads(answer):
        kind = UnsupportedError if problem["unsupported"] else RuntimeError
        raise kind(f"{named}: {problem['error']}")
