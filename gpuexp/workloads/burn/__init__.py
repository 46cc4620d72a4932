"""One product over and over, each result compared with the first bit for bit."""

from dataclasses import dataclass

from gpuexp.errors import ConfigError as ConfigError
from gpuexp.results.record import Record as Record
from gpuexp.results.stored import Option as Option
from gpuexp.support.keys import Check as Check
from gpuexp.support.keys import at_least as at_least
from gpuexp.support.keys import between as between
from gpuexp.support.keys import key as key
from gpuexp.support.keys import not_blank as not_blank
from gpuexp.support.keys import one_of as one_of
from gpuexp.support.keys import positive as positive
from gpuexp.support.words import did_you_mean as did_you_mean
from gpuexp.workloads.base import Shape as Shape
from gpuexp.workloads.base import shape_for as shape_for
from gpuexp.workloads.gemm import Gemm
from gpuexp.workloads.spec import BuiltInWorkload as BuiltInWorkload
from gpuexp.workloads.spec import Cost as Cost
from gpuexp.workloads.spec import Ranks as Ranks
from gpuexp.workloads.spec import Size as Size
from gpuexp.workloads.spec import WorkloadSpec as WorkloadSpec


@dataclass(kw_only=True)
class Burn(Gemm):
    step_module = f"{__name__}.step"
