"""Starts and stops the polling process, from the measuring process."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.host.helper_process import helper_process
from gpuexp.monitors.base import Sensor
from gpuexp.monitors.readings import Readings

_PAUSE_LIMIT_S = 2


class _PollingProcess:
    """The polling process, started on first use.

    Starting it takes longer than a brief point, so a process that runs several points keeps it.
    """

    def __init__(self) -> None:
        self.is_kept = False
        self._resources: ExitStack | None = None

    @contextmanager
    def polling(self, request: str, lines: list[str]) -> Iterator[None]:
        """Polls for as long as the block runs, and then adds the readings' lines to `lines`."""
        if self._resources is None:
            self._resources = resources = ExitStack()
            self._output = resources.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
            helper = helper_process("gpuexp.monitors.poller", {}, self._output)
            self._helper = resources.enter_context(helper)
        is_healthy = False
        try:
            is_polling = self._helper.answer and self._helper.ask(request)
            yield
            is_healthy = bool(is_polling and self._helper.ask("pause", _PAUSE_LIMIT_S))
            if not is_healthy:
                self._helper.process.kill()
            self._output.seek(0)
            lines += self._output
            self._output.seek(0)
            self._output.truncate()
        finally:
            if not (is_healthy and self.is_kept):
                resources, self._resources = self._resources, None
                resources.close()


_kept = _PollingProcess()


def keep_poller() -> None:
    """Keeps the polling process, idle between measurements, until this process ends."""
    _kept.is_kept = True


@contextmanager
def polling(sensors: Sequence[Sensor], device: DeviceInfo) -> Iterator[Readings]:
    """Enters once every sensor has been read, and fills the readings when the block ends."""
    readings, lines = Readings(), list[str]()
    if not sensors:
        yield readings
        return
    request = json.dumps({"sensors": list(map(asdict, sensors)), "device": device})
    with (_kept if _kept.is_kept else _PollingProcess()).polling(request, lines):
        yield readings
    for line in lines:
        if line.endswith("\n"):  # a poller that was killed may leave half a line
            time_s, values = json.loads(line)
            for channel, value in values.items():
                readings.add(channel, time_s, value)
    for channel in (channel for sensor in sensors for channel in sensor.channels):
        if channel not in readings.series:
            readings.errors.setdefault(channel, "The polling process hung, died or read nothing.")
