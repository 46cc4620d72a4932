"""Starts a command, follows its output within bounds, and says clearly why it failed."""

import os
import pty
import re
import resource
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from gpuexp.support.process_tree import ProcessTree
from gpuexp.support.words import without_controls

# A log keeps this much of its start, and as much of the end of each run.
_KEPT_BYTES, _CHUNK_BYTES = 2**21, 2**16
_QUOTED_LINES, _QUOTED_CHARACTERS = 8, 200
_OUT_OF_MEMORY = re.compile(r"out of memory|ALLOC_FAILED|bad_alloc|MemoryError|RESOURCE_EXHAUSTED")
_DRAIN_LIMIT_S, _WRITE_LIMIT_S = 10.0, 300.0
# A program that writes this much in a tenth of a second is saving something.
_SAVING_BYTES = 2**17


class ProgramError(Exception):
    """It fails the point with this status, and with no traceback."""

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


class Running(AbstractContextManager["Running"]):
    """`on_line` gets each line of output, in another thread.

    A program holds back what it writes to a pipe. With `on_terminal`, each line comes at once.
    """

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        log: Path,
        on_line: Callable[[str], None] | None = None,
        on_terminal: bool = False,
    ) -> None:
        self.name, self._log, self._on_line = shlex.quote(Path(command[0]).name), log, on_line
        self.ended, self._tail = threading.Event(), bytearray()
        self.exit_code: int | None = None
        self.end_s, self.host_memory_bytes = 0.0, 0
        ours, theirs = pty.openpty() if on_terminal else os.pipe()
        self._reader = threading.Thread(target=self._read, args=[ours], daemon=True)
        self._reader.start()
        try:
            self.start_s = time.monotonic()
            streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
            self.tree = ProcessTree(command, variables, **streams)
        except (OSError, ValueError) as error:
            raise ProgramError(f"Cannot run {shlex.quote(command[0])}: {error}.") from error
        finally:
            os.close(theirs)
        threading.Thread(target=self._wait, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _wait(self) -> None:
        _, status, usage = os.wait4(self.tree.leader.pid, 0)
        self.end_s = time.monotonic()
        self.exit_code = self.tree.leader.returncode = os.waitstatus_to_exitcode(status)
        # Linux counts the parent's pages from before exec too, so a smaller peak says nothing.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            self.host_memory_bytes = max(self.host_memory_bytes, 1024 * usage.ru_maxrss)
        self.ended.set()

    def _read(self, source: int) -> None:
        rest, unlogged = b"", 0
        with open(source, "rb", buffering=0) as output, self._log.open("ab", buffering=0) as log:
            room = _KEPT_BYTES - log.tell()
            with suppress(OSError):  # which is how a terminal ends
                while chunk := output.read(_CHUNK_BYTES):
                    if (room := room - len(chunk)) < 0:
                        unlogged += len(chunk)
                    else:
                        log.write(chunk)
                    self._tail += chunk
                    del self._tail[:-_CHUNK_BYTES]
                    if self._on_line:
                        *lines, rest = re.split(rb"[\r\n]", rest[-_CHUNK_BYTES:] + chunk)
                        self._hand_on(lines)
            self._hand_on([rest])
            if unlogged and log.tell() < 2 * _KEPT_BYTES:
                if (cut := unlogged - len(self._tail)) > 0:
                    log.write(f"\n[gpuexp left out {cut:,} bytes]\n".encode())
                log.write(self._tail[-unlogged:])

    def _hand_on(self, lines: list[bytes]) -> None:
        for line in filter(None, lines):
            assert self._on_line
            self._on_line(without_controls(line.decode(errors="replace")))

    def note_host_memory(self) -> None:
        """It stalls the program's page faults for a moment, so keep it out of the timing."""
        total_bytes = self.tree.total(lambda process: process.memory_full_info().pss)
        self.host_memory_bytes = max(self.host_memory_bytes, total_bytes)

    def wait_until_saved(self) -> None:
        """Waits while any of its processes writes a lot, as a checkpoint's thread or rank does."""
        deadline_s, before = time.monotonic() + _WRITE_LIMIT_S, self._written_bytes()
        while not self.ended.wait(0.1) and time.monotonic() < deadline_s:
            if (now := self._written_bytes()) - before < _SAVING_BYTES:
                return
            before = now

    def _written_bytes(self) -> int:
        return self.tree.total(lambda process: process.io_counters().write_bytes)

    def kill(self) -> None:
        """Ends whatever is left of it, and reads the rest of its output."""
        self.tree.kill()
        self.ended.wait(_DRAIN_LIMIT_S)
        self._reader.join(_DRAIN_LIMIT_S)

    def require_success(self) -> None:
        if self.exit_code:
            raise self.failure(f"{self.name} {self.how_it_ended}.")

    @property
    def how_it_ended(self) -> str:
        if (code := self.exit_code or 0) < 0:
            return f"died of a signal ({signal.strsignal(-code)})"
        return f"exited with {code}"

    def failure(self, cause: str, status: str = "failed") -> ProgramError:
        self.kill()
        text = without_controls(self._tail.decode(errors="replace").replace("\r", "\n"))
        if self.exit_code and status == "failed" and _OUT_OF_MEMORY.search(text):
            status = "oom"
        lines = [line[:_QUOTED_CHARACTERS] for line in text.splitlines() if line.strip()]
        end = "\n".join([f"Its {self._log.name} ends with:", *lines[-_QUOTED_LINES:]])
        return ProgramError(f"{cause} {end if lines else 'It printed nothing.'}", status)
