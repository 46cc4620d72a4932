"""Starts and stops the polling process, from the measuring one."""

import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import IO, Any

from gpuexp.monitors.base import Sensor
from gpuexp.monitors.readings import Readings
from gpuexp.processes import module_command, module_environment

_START_LIMIT_S, _STOP_LIMIT_S = 20, 2


@contextmanager
def polling(sensors: Sequence[Sensor], device: dict[str, Any]) -> Iterator[Readings]:
    """Enters once every sensor has been read, and fills the readings when the block ends."""
    readings = Readings()
    if not sensors:
        yield readings
        return
    request = {
        "sensors": [asdict(sensor) for sensor in sensors],
        "device": device,
        "import_folders": [os.path.abspath(folder) for folder in sys.path],
    }
    with tempfile.TemporaryFile("w+") as output:
        with _poller(request, output):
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


@contextmanager
def _poller(request: dict[str, Any], output: IO[str]) -> Iterator[None]:
    ready_read, ready_write = os.pipe()
    descriptors = output.fileno(), ready_write
    with open(ready_read, "rb") as ready:
        try:
            process = subprocess.Popen(
                module_command("gpuexp.monitors.poller", *map(str, descriptors)),
                env=module_environment(),
                bufsize=0,
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
            )
        finally:
            os.close(ready_write)
        assert process.stdin is not None
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(request).encode() + b"\n")
            select.select([ready], [], [], _START_LIMIT_S)
            yield
        finally:
            process.stdin.close()
            try:
                process.wait(_STOP_LIMIT_S)
            except subprocess.TimeoutExpired:  # stuck in a sensor; what it read before is safe
                process.kill()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_LIMIT_S)
