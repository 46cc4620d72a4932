import gc
import os
import signal
import sys
import tempfile
from functools import cache

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")

from harness.check_command import check  # noqa: E402, F401
from harness.compositions import FOLDER_VARIABLE, keep_compositions  # noqa: E402
from harness.paths import ROOT  # noqa: E402, F401
from harness.warm_starts import WarmStarts  # noqa: E402
from harness.workdir import Workdir, wait_until  # noqa: E402, F401

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "COLUMNS"):
    os.environ.pop(name, None)
if "PYTEST_XDIST_WORKER" in os.environ:  # torch's idle threads would spin on the other tests' cores
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# A shell's `&` and nohup have these ignored, which the commands that tests interrupt would inherit.
for number, handler in (signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, handler)

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" not in os.environ:  # the workers inherit it
    COMPOSITIONS = tempfile.TemporaryDirectory()
    os.environ[FOLDER_VARIABLE] = COMPOSITIONS.name
WARM_STARTS = WarmStarts()


@cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_collection_modifyitems(items):
    # These count the processes on the GPU, so they run before this one has opened it.
    items.sort(key=lambda item: item.path.name != "test_other_libraries_on_gpu.py")
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


def pytest_collection_finish():
    keep_compositions()
    gc.freeze()  # or each full collection would walk all of torch and MLflow


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Beside a GPU every launch is real, since a fork of a process that touched CUDA is broken."""
    is_possible = sys.platform == "linux" and not has_gpu()
    WARM_STARTS.is_on = is_possible and not item.get_closest_marker("fresh_interpreters")


def pytest_unconfigure():
    WARM_STARTS.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A test that fails shows each command that it ran, with its output and its exit code."""
    report = yield
    if report.failed:
        fixtures = (item.funcargs or {}).values()
        commands = [c for one in fixtures if isinstance(one, Workdir) for c in one.commands]
        report.sections += [("Command", command.transcript()) for command in commands]
    return report


@pytest.fixture(autouse=True)
def signal_handlers():
    """The command line sets these, also where a test calls it in this process."""
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield (folder := Workdir(tmp_path))
    folder.end_commands()


@pytest.fixture(scope="module")
def module_workdir(tmp_path_factory):
    yield (folder := Workdir(tmp_path_factory.mktemp("work")))
    folder.end_commands()
