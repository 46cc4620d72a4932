"""Runs MLflow's command line, and ends it with all that it started once standard input closes.

That happens however `gpuexp ui` ends, even by kill -9.
"""

import os
import runpy
import signal
import threading


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    runpy.run_module("mlflow", run_name="__main__", alter_sys=True)
