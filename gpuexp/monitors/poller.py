"""The polling process. A thread would contend for the interpreter with the step that it watches.

A line of JSON on standard input, a PollRequest, starts the polling, and the next line pauses it.
The process answers each of the two. It writes each reading as a line of JSON to the file that it
was given.
"""

import json
import math
import os
import pkgutil
import select
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, TypedDict

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import describe_error
from gpuexp.hardware.sensors import Read


class SensorRequest(TypedDict):
    """The fields of a monitors.base.Sensor."""

    target: str
    channels: Sequence[str]
    period_s: float


class PollRequest(TypedDict):
    sensors: list[SensorRequest]
    device: DeviceInfo


@dataclass
class _OpenSensor:
    read: Read
    channels: Sequence[str]
    period_s: float
    due_s: float = 0.0


class _Poller:
    def __init__(self, request: PollRequest, output: IO[str]) -> None:
        self._output = output
        self._sensors = []
        for sensor in request["sensors"]:
            try:
                read = pkgutil.resolve_name(sensor["target"])(request["device"])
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

    def _write(self, time_s: float, values: dict[str, float | str]) -> None:
        self._output.write(json.dumps([time_s, values]) + "\n")


def _checked(value: float | str) -> float | str:
    if isinstance(value, str):
        return value
    return float(value) if math.isfinite(value) else f"The sensor read {value}."


def main() -> None:
    sys.path.extend(json.loads(sys.stdin.readline())["import_folders"])
    with open(int(sys.argv[1]), "w", buffering=1) as output:
        answer = partial(os.write, int(sys.argv[2]), b"done")
        answer()
        while (line := sys.stdin.readline()).startswith("{"):
            poller = _Poller(json.loads(line), output)
            wait_s = poller.poll_due()
            answer()
            while not select.select([sys.stdin], [], [], wait_s)[0]:
                wait_s = poller.poll_due()
            poller.poll_last()
            if sys.stdin.readline():
                answer()


if __name__ == "__main__":
    main()
