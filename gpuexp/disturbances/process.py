"""The disturbing process.

It receives an option and its victim, and answers with True once it is running, or with its error.
It stops when anything more arrives, or the connection closes. The start and the end of each burst
go to the file that it was given, as pairs of doubles on the time.monotonic clock.
"""

import select
import struct
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import IO

from gpuexp.errors import UnsupportedError
from gpuexp.results.stored import Option
from gpuexp.support.components import build_component

# The keys of an option that say when it works. This module reads them, and its class does not.
RHYTHM_KEYS = ("period_s", "duty_cycle")
_DEFAULT_PERIOD_S = 0.1


def _disturb(
    work: Callable[[], object], option: Option, parent: Connection, log: IO[bytes]
) -> None:
    def told_to_stop(wait_s: float) -> bool:
        return bool(select.select([parent], [], [], max(0.0, wait_s))[0])

    period_s, duty_cycle = option.get("period_s", _DEFAULT_PERIOD_S), option.get("duty_cycle", 1)
    due_s = time.monotonic()
    while not told_to_stop(due_s - time.monotonic()):
        start_s = time.monotonic()
        work()
        while time.monotonic() < start_s + duty_cycle * period_s and not told_to_stop(0):
            work()
        log.write(struct.pack("2d", start_s, time.monotonic()))
        due_s = max(due_s + period_s, time.monotonic())


def main() -> None:
    parent = Connection(int(sys.argv[1]))
    sys.path.extend(parent.recv())
    option, victim = parent.recv()
    try:
        work = build_component(option, *RHYTHM_KEYS).open(victim)
        work()
    except UnsupportedError as error:
        parent.send(UnsupportedError(str(error)))
    except Exception as error:
        parent.send(RuntimeError(f"{type(error).__name__}: {error}"))
    else:
        parent.send(True)
        with open(int(sys.argv[2]), "wb") as log:
            _disturb(work, option, parent, log)


if __name__ == "__main__":
    main()
