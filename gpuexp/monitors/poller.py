"""The polling process. A thread would contend for the interpreter with the step that it watches.

For each line of JSON that says what to poll, it polls until the next line, and answers both.
Each reading is a line of JSON in the file that it was given.
"""

import json
import math
import os
import pkgutil
import select
import sys
import time
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from gpuexp.hardware.sensors import Read, describe_error


@dataclass
class _OpenSensor:
    read: Read
    channels: list[str]
    period_s: float
    due_s: float = 0.0


class _Poller:
    def __init__(self, request: dict[str, Any], output: IO[str]) -> None:
        self._output = output
        self._sensors = []
        for sensor in request["sensors"]:
            try:
                read = pkgutil.resolve_name(sensor["target"])(request["device"])
            except Exception as error:  # one sensor's trouble costs only its own channels
                self._write(0.0, dict.fromkeys(sensor["channels"], describe_error(error)))
            else:
                self._sensors.append(_OpenSensor(read, sensor["channels"], sensor["period_s"]))

    def poll_due(self) -> float | None:
        """Returns the time until the next sensor is due, or None if there is none."""
        for sensor in self._sensors:
            if (now_s := time.monotonic()) >= sensor.due_s:
                self._poll(sensor, now_s)
                sensor.due_s = now_s + sensor.period_s
        due_s = min((sensor.due_s for sensor in self._sensors), default=math.inf)
        return max(0.0, due_s - time.monotonic()) if due_s < math.inf else None

    def poll_last(self) -> None:
        for sensor in self._sensors:
            if sensor.period_s == math.inf:
                self._poll(sensor, time.monotonic())

    def _poll(self, sensor: _OpenSensor, now_s: float) -> None:
        try:
            if (values := sensor.read()) is not None:
                self._write(now_s, dict(zip(sensor.channels, map(_checked, values), strict=True)))
        except Exception as error:
            self._write(now_s, dict.fromkeys(sensor.channels, describe_error(error)))

    def _write(self, time_s: float, values: dict[str, Any]) -> None:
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
