"""Declarative GPU experiments: from a Hydra config to numbers that can be trusted."""

from gpuexp.api import load, measure, run, versus
from gpuexp.errors import ConfigError, TimerRefusedError, UnsupportedError, WrongResultError
from gpuexp.results.metrics.metric import Metric
from gpuexp.version import __version__
from gpuexp.workloads.base import Step

__all__ = [
    "ConfigError",
    "Metric",
    "Step",
    "TimerRefusedError",
    "UnsupportedError",
    "WrongResultError",
    "__version__",
    "load",
    "measure",
    "run",
    "versus",
]
