"""Starts the fork server and the MLflow logging process, before a sweep is planned."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpuexp.runner.workers.server_process import ServerProcess
from gpuexp.support.processes import has_spare_cores
from gpuexp.tracking.tracker import Tracker


@dataclass(frozen=True)
class Helpers:
    server: ServerProcess
    tracker: Tracker


@contextmanager
def start_helpers() -> Iterator[Helpers]:
    """They import torch and MLflow while the caller imports Hydra and plans. No file is written.

    With few cores the tracker starts after the planning, which it would otherwise delay.
    """
    with ServerProcess() as server, Tracker() as tracker:
        if has_spare_cores():
            tracker.start()
        yield Helpers(server, tracker)
