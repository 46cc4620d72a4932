"""Starts and stops the polling process, from the measuring one."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from gpuexp.helper_process import helper_process
from gpuexp.monitors.base import Sensor
from gpuexp.monitors.readings import Readings


@contextmanager
def polling(sensors: Sequence[Sensor], device: dict[str, Any]) -> Iterator[Readings]:
    """Enters once every sensor has been read, and fills the readings when the block ends."""
    readings = Readings()
    if not sensors:
        yield readings
        return
    request = {"sensors": [asdict(sensor) for sensor in sensors], "device": device}
    with tempfile.TemporaryFile("w+") as output:
        with helper_process("gpuexp.monitors.poller", request, output):
            yield readings
        output.seek(0)
        for line in output:
            if line.endswith("\n"):  # a poller that was killed may leave half a line
                time_s, values = json.loads(line)
                for channel, value in values.items():
                    readings.add(channel, time_s, value)
    for channel in (channel for sensor in sensors for channel in sensor.channels):
        if channel not in readings.series:
            readings.errors.setdefault(channel, "The polling process hung, died or read nothing.")
