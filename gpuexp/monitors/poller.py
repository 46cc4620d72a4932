"""The polling process. A thread would contend for the interpreter with the step that it watches.

A request with the sensors and the device starts the polling, and the next message pauses it. The
process answers each of the two. It writes each reading as a line of JSON to the file that it was
given.
"""

import json
import math
import pkgutil
import select
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import describe_error
from gpuexp.hardware.sensors import Read
from gpuexp.support.processes import receive


@dataclass
class _OpenSensor:
    read: Read
    channels: Sequence[str]
    period_s: float
    due_s: float = 0.0


class Poller:
    """Each of `sensors` has the fields of a Sensor. `write` gets a time, and values by channel."""

    def __init__(
        self, sensors: Sequence[dict[str, Any]], device: DeviceInfo, write: Callable[..., object]
    ) -> None:
        self._write, self._sensors = write, []
        for sensor in sensors:
            try:
                read = pkgutil.resolve_name(sensor["target"])(device)
            except Exception as error:  # a failing sensor affects only its own channels
                self._write(0.0, dict.fromkeys(sensor["channels"], describe_error(error)))
            else:
                self._sensors.append(_OpenSensor(read, sensor["channels"], sensor["period_s"]))

    def poll_due(self) -> float | None:
        """Reads the sensors that are due. Returns the time until the next one is, if any."""
        for sensor in self._sensors:
            if (now_s := time.monotonic()) >= sensor.due_s:
                self._poll(sensor, now_s)
                sensor.due_s = now_s + sensor.period_s
        due_s = min((sensor.due_s for sensor in self._sensors), default=math.inf)
        return max(0.0, due_s - time.monotonic()) if due_s < math.inf else None

    def poll_last(self) -> None:
        """Takes the second reading of the sensors that are read only before and after."""
        for sensor in self._sensors:
            if sensor.period_s == math.inf:
                self._poll(sensor, time.monotonic())

    def _poll(self, sensor: _OpenSensor, now_s: float) -> None:
        try:
            if (values := sensor.read()) is not None:
                self._write(now_s, dict(zip(sensor.channels, map(_checked, values), strict=True)))
        except Exception as error:
            self._write(now_s, dict.fromkeys(sensor.channels, describe_error(error)))


def _checked(value: float | str) -> float | str:
    if isinstance(value, str):
        return value
    return float(value) if math.isfinite(value) else f"The sensor read {value}."


def main() -> None:
    parent = Connection(int(sys.argv[1]))
    sys.path.extend(receive(parent) or ())
    with open(int(sys.argv[2]), "w", buffering=1) as output, suppress(ConnectionError):
        while request := receive(parent):
            poller = Poller(**request, write=lambda *row: output.write(json.dumps(row) + "\n"))
            wait_s = poller.poll_due()
            parent.send(True)
            while not select.select([parent], [], [], wait_s)[0]:
                wait_s = poller.poll_due()
            poller.poll_last()
            if not receive(parent):
                return
            parent.send(True)


if __name__ == "__main__":
    main()
