"""Starts and stops the polling process, from the measuring process."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import IO

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.host.helper_process import Helper, helper_process
from gpuexp.monitors.base import Sensor
from gpuexp.monitors.readings import Readings

_PAUSE_LIMIT_S = 2
# Starting the process takes longer than a brief point, so a process that runs several keeps it.
_is_kept = False
_idle: list[tuple[Helper, IO[str], ExitStack]] = []


def keep_poller() -> None:
    """Keeps the polling process, idle between measurements, until this process ends."""
    global _is_kept
    _is_kept = True


@contextmanager
def polling(sensors: Sequence[Sensor], device: DeviceInfo) -> Iterator[Readings]:
    """Enters once every sensor has been read, and fills the readings when the block ends."""
    readings = Readings()
    if not sensors:
        yield readings
        return
    with ExitStack() as resources:
        if _idle:
            helper, output, kept = _idle.pop()
            resources.push(kept)
        else:
            output = resources.enter_context(tempfile.TemporaryFile("w+"))
            helper = resources.enter_context(helper_process("gpuexp.monitors.poller", output))
        is_polling = helper.ask({"sensors": list(map(asdict, sensors)), "device": device})
        yield readings
        if not (is_polling and helper.ask("pause", _PAUSE_LIMIT_S)):
            helper.process.kill()
        elif _is_kept:
            _idle.append((helper, output, resources.pop_all()))
        output.seek(0)
        lines = output.readlines()
        output.seek(0)
        output.truncate()
    for line in lines:
        if line.endswith("\n"):  # a poller that was killed may leave half a line
            time_s, values = json.loads(line)
            for channel, value in values.items():
                readings.add(channel, time_s, value)
    for channel in (channel for sensor in sensors for channel in sensor.channels):
        if channel not in readings.series:
            readings.errors.setdefault(channel, "The polling process hung, died or read nothing.")
