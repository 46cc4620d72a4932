"""Samples what a thread's Python code does, so that a GPU's idle time can be put down to a line."""

import linecache
import os
import re
import sys
import threading
import time
import traceback
from functools import cache
from types import CodeType

LOADER, LOGGING, OTHER = "loader", "logging", "other"
# The Unix time in ns from which it holds, the activity, and the file and line.
Sample = tuple[int, str, str]

_PERIOD_S = 1e-3
_LOADING_CODE = re.compile(r"/torch/utils/data/|:_?(get|next|load|fetch|read|sample)_?batch\w*$")
_LOGGING_CODE = re.compile(
    r"/(logging|loggers|tqdm|rich|tensorboardX?|wandb|mlflow)/[^:]*:(?!__iter__)"
)
_LOGGING_LINE = re.compile(r"\b(print|stdout\.write|stderr\.write)\(")
# The line that matters is the one that called into these.
_BENEATH = re.compile(r"/torch/|/gpuexp_capture/|/python[\d.]+/(?!(site|dist)-packages)|^<")
_UNSAFE_IN_TRACE = re.compile(r"[^\w.:+-]", re.ASCII)


class HostSampler(threading.Thread):
    """torch's own Python tracer would slow every call, and so widen the gaps that it explains."""

    def __init__(self, thread_id: int) -> None:
        super().__init__(name="gpuexp sampler", daemon=True)
        self._thread_id, self._is_stopped = thread_id, False
        self._samples: list[Sample] = []

    def run(self) -> None:
        last_ns = time.time_ns()
        while not self._is_stopped and (top := sys._current_frames().get(self._thread_id)):
            lines = [_describe(frame.f_code, line) for frame, line in traceback.walk_stack(top)]
            activity = next((one for one, _ in lines if one != OTHER), OTHER)
            place = next((place for one, place in lines if place), "")
            now_ns, top = time.time_ns(), None
            if not self._samples or self._samples[-1][1:] != (activity, place):
                self._samples.append(((last_ns + now_ns) // 2, activity, place))
            last_ns = now_ns
            time.sleep(_PERIOD_S)

    def stop(self) -> list[Sample]:
        self._is_stopped = True
        return list(self._samples)


@cache
def _describe(code: CodeType, line: int | None) -> tuple[str, str]:
    path, activity = code.co_filename, OTHER
    if _LOADING_CODE.search(function := f"{path}:{code.co_name}"):
        activity = LOADER
    elif _LOGGING_CODE.search(function):
        return LOGGING, ""
    elif _LOGGING_LINE.search(linecache.getline(path, line or 0)):
        activity = LOGGING
    place = _UNSAFE_IN_TRACE.sub("_", f"{os.path.basename(path)}:{line}")
    return activity, "" if _BENEATH.search(path) else place
