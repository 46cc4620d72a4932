"""Serves MLflow's UI on loopback. Run as a module, this is the server's process."""

import os
import re
import runpy
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.support.credentials import redact
from gpuexp.support.processes import is_serving, kill_group, module_command, module_environment
from gpuexp.tracking.tracker import NO_TELEMETRY, TrackingError, sqlite_uri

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
    """Yields once the UI responds, and stops it afterwards."""
    if relative := re.match(r"sqlite:///(?!/)", uri):
        uri = f"{sqlite_uri(Path.cwd())}/{uri[relative.end() :]}"
    environment = {
        **module_environment(),
        **NO_TELEMETRY,
        # A command line would show the store's password to everyone.
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_ARTIFACTS_DESTINATION": os.environ.get(
            "MLFLOW_ARTIFACTS_DESTINATION", os.path.abspath("mlartifacts")
        ),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 2 GB and 10 s
    }
    arguments = ("ui", "--host", HOST, "--port", str(port), "--workers", "1")
    command = module_command("gpuexp.tracking.ui.server", *arguments)
    with (
        # MLflow imports from its current folder, where a yaml.py would shadow PyYAML.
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
            while not is_serving(f"http://{HOST}:{port}/health"):
                if server.poll() is not None or time.monotonic() > deadline_s:
                    log.seek(0)
                    last_lines = log.read().decode(errors="replace").strip().splitlines()[-3:]
                    cause = redact("\n".join(last_lines))
                    raise TrackingError(f"MLflow's UI did not start.\n{cause}")
                time.sleep(0.2)
            yield server
        finally:
            kill_group(server.pid)


def _end_with_parent() -> None:
    """Standard input closes however `gpuexp ui` ends, even by kill -9."""
    while os.read(0, 1):
        pass
    kill_group(os.getpid())


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    runpy.run_module("mlflow", run_name="__main__", alter_sys=True)
