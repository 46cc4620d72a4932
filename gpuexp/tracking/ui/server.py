"""MLflow's own UI on loopback."""

import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.support.credentials import redact
from gpuexp.support.processes import kill_group, module_command, module_environment
from gpuexp.tracking.tracker import QUIET_MLFLOW, TrackingError, sqlite_uri

HOST = "127.0.0.1"
_DEFAULT_PORT = 5000
_START_LIMIT_S = 120


def choose_port(wanted: int | None) -> int:
    for port in (_DEFAULT_PORT, 0) if wanted is None else (wanted,):
        try:
            with socket.create_server((HOST, port)) as listener:
                return int(listener.getsockname()[1])
        except (OSError, OverflowError) as error:
            cause = error
    raise ConfigError(f"Cannot use port {wanted}: {cause}. Choose another with --port.")


@contextmanager
def serving(uri: str, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yields once the UI answers, and stops it afterwards."""
    environment = {
        **module_environment(),
        **QUIET_MLFLOW,
        # A command line would show its password to everyone.
        "MLFLOW_BACKEND_STORE_URI": _from_any_folder(uri),
        "MLFLOW_ARTIFACTS_DESTINATION": os.environ.get(
            "MLFLOW_ARTIFACTS_DESTINATION", os.path.abspath("mlartifacts")
        ),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 2 GB and 10 s
    }
    arguments = ("ui", "--host", HOST, "--port", str(port), "--workers", "1")
    command = module_command("gpuexp.tracking.ui.process", *arguments)
    with (
        # MLflow imports from its current folder, where a yaml.py would stand in for PyYAML.
        tempfile.TemporaryDirectory() as empty_folder,
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command,
            env=environment,
            cwd=empty_folder,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as server,
    ):
        try:
            deadline_s = time.monotonic() + _START_LIMIT_S
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline_s:
                    log.seek(0)
                    last_lines = log.read().decode(errors="replace").strip().splitlines()[-3:]
                    raise TrackingError(
                        redact("\n".join(["MLflow's UI did not start.", *last_lines]))
                    )
                time.sleep(0.2)
            yield server
        finally:
            kill_group(server.pid)


def _from_any_folder(uri: str) -> str:
    is_relative = re.match(r"sqlite:///(?!/)", uri)
    return f"{sqlite_uri(Path.cwd())}/{uri[is_relative.end() :]}" if is_relative else uri


def _answers(port: int) -> bool:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        without_proxy.open(f"http://{HOST}:{port}/health", timeout=2).close()
    except OSError:
        return False
    return True
