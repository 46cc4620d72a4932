"""A process that reads the GPU's sensors, as a monitoring agent does."""

from collections.abc import Callable
from contextlib import suppress

from gpuexp.disturbances.base import Victim
from gpuexp.errors import UnsupportedError
from gpuexp.hardware import sensors
from gpuexp.hardware.nvml.bindings import MissingBindingError, nvml

_SENSORS = (
    sensors.energy_j,
    sensors.power_usage_w,
    sensors.gpu_busy,
    sensors.sm_clock_mhz,
    sensors.temperature_c,
)


class NvmlPoller:
    needs_gpu = True

    def open(self, victim: Victim) -> Callable[[], object]:
        reads = []
        for open_sensor in _SENSORS:
            with suppress(nvml.NVMLError, MissingBindingError):  # skip those that the card lacks
                read = open_sensor(victim.device)
                read()
                reads.append(read)
        if not reads:
            raise UnsupportedError("NVML reads nothing from this card. See 'gpuexp doctor'.")
        return lambda: [read() for read in reads]
