"""Samples what a thread's Python code does, so that a GPU's idle time can be put down to a line."""

import linecache
import os
import re
import sys
import threading
import time
import traceback
from functools import cache
from types import FrameType

LOADER, LOGGING, OTHER = "loader", "logging", "other"
# The Unix time in ns from which it holds, the activity, and the file and line.
Sample = tuple[int, str, str]

_PERIOD_S = 1e-3
_LOADING_CODE = re.compile(r"/torch/utils/data/|:_?(get|next|load|fetch|read|sample)_?batch\w*$")
_LOGGERS = r"(logging|loggers|tqdm|rich|tensorboardX?|wandb|mlflow)"
_LOGGING_CODE = re.compile(rf"/python[\d.]+/(.+/)?{_LOGGERS}/[^:]*:(?!__iter__)")
_LOGGING_LINE = re.compile(r"\b(print|stdout\.write|stderr\.write)\(")
# The line that matters is the one that called into these.
_BENEATH = re.compile(r"-packages/torch/|/gpuexp_capture/|/python[\d.]+/(?!\w+-packages/)|^<")
_UNSAFE_IN_TRACE = re.compile(r"[^\w.:+-]", re.ASCII)


class HostSampler(threading.Thread):
    """torch's own Python tracer would slow every call, and so widen the gaps that it explains."""

    def __init__(self) -> None:
        caller = threading.current_thread()  # a daemon only starts the recording for the program
        thread_id = (threading.main_thread() if caller.daemon else caller).ident or 0
        super().__init__(name="gpuexp sampler", daemon=True)
        self._thread_id, self._is_stopped = thread_id, False
        self._samples: list[Sample] = []

    def run(self) -> None:
        last_ns = time.time_ns()
        while not self._is_stopped and (top := sys._current_frames().get(self._thread_id)):
            activity, place = _describe(top)
            now_ns, top = time.time_ns(), None
            if not self._samples or self._samples[-1][1:] != (activity, place):
                self._samples.append(((last_ns + now_ns) // 2, activity, place))
            last_ns = now_ns
            time.sleep(_PERIOD_S)

    def stop(self) -> list[Sample]:
        self._is_stopped = True
        return list(self._samples)


def _describe(top: FrameType) -> tuple[str, str]:
    """Logging counts only beneath the line, since a logger may wrap the whole of the training."""
    activity, place = OTHER, ""
    for frame, line in traceback.walk_stack(top):
        code = frame.f_code
        own, own_place = _of_line(code.co_filename, code.co_name, line, frame is top)
        if own == LOADER or (own == LOGGING and not place):
            activity = own
        place = place or own_place
    return activity, place


@cache
def _of_line(path: str, function: str, line: int | None, is_innermost: bool) -> tuple[str, str]:
    is_beneath, name = _BENEATH.search(path), os.path.basename(path)
    place = "" if is_beneath else _UNSAFE_IN_TRACE.sub("_", f"{name}:{line}")
    if _LOADING_CODE.search(f"{path}:{function}"):
        return LOADER, place
    if _LOGGING_CODE.search(f"{path}:{function}"):
        return LOGGING, ""
    prints = is_innermost and _LOGGING_LINE.search(linecache.getline(path, line or 0))
    return LOGGING if prints else OTHER, place
