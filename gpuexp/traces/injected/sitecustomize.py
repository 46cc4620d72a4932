"""Python runs this at the start of every process of a captured program.

This folder goes on the program's PYTHONPATH. The program's Python may lack gpuexp, so nothing in
the folder imports it.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


def _run_shadowed_sitecustomize() -> None:
    """Runs the sitecustomize that this one shadows, if the program's Python has one."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


try:
    if sys.hexversion >= 0x030A0000:  # an older Python, such as a system tool's, is left alone
        importlib.import_module("gpuexp_capture.hooks").install()
finally:
    _run_shadowed_sitecustomize()
