"""The status and the error of a point whose process left no record."""

import re
import signal
import sysconfig
from pathlib import Path

from gpuexp.results.folder.sweep import LOG_FILE

# A frame as faulthandler writes it. A traceback differs: a comma follows the line number.
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_STACKS_BYTES = 2**18
_PACKAGE_DIR = str(Path(__file__).parents[1])


def describe_end(exit_code: int, oom_killer_ran: bool) -> tuple[str, str]:
    """The status and the error of a process that left no record."""
    if exit_code == -signal.SIGKILL and oom_killer_ran:
        return "oom", "The host ran out of memory, and its kernel killed the process."
    if exit_code >= 0:
        return "failed", f"The process exited with code {exit_code} and no result. See {LOG_FILE}."
    names = {member.value: member.name for member in signal.Signals}
    cause = f"{names.get(-exit_code, -exit_code)} ({signal.strsignal(-exit_code)})"
    return "failed", f"The process was killed by signal {cause}. See {LOG_FILE}."


def describe_timeout(timeout_s: float, folder: Path | None = None) -> tuple[str, str]:
    """Returns the status and the error. Given the point's folder, it says where the point hung."""
    place = folder and _where_it_was(folder / LOG_FILE)
    stack = f", in {place}. Its stack is in {LOG_FILE}" if place else ""
    return "timeout", f"Killed after {timeout_s:g} s{stack}. If it needs longer, raise timeout_s."


def _where_it_was(log: Path) -> str | None:
    """The innermost frame of the user's code in the log's last stacks, or else of any code."""
    if not log.is_file():
        return None
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _STACKS_BYTES))
        frames = _FRAME.findall(file.read().decode(errors="replace"))
    libraries = (*map(sysconfig.get_path, ("stdlib", "purelib")), _PACKAGE_DIR, "<")
    own = (f for f in frames if not (f[0].startswith(libraries) or "site-packages" in f[0]))
    path, line, function = next(own, frames[0] if frames else ("", "", ""))
    return f"{function} at {Path(path).name}:{line}" if path else None
