"""Copies a sweep's folder to MLflow, from a process of its own.

That process can be killed when a store hangs, has telemetry off whatever the caller imported,
and leaves the caller's own MLflow state alone.
"""

import json
import os
import select
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from gpuexp.credentials import redact
from gpuexp.processes import module_command, module_environment
from gpuexp.results.folder import SweepFolder

DATABASE_FILE = "mlflow.db"
QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
# Importing MLflow is not the store's silence.
_START_LIMIT_S = 120


class TrackingError(RuntimeError):
    """The store could not be updated. The folder is whole."""


@dataclass(frozen=True)
class LoggedSweep:
    experiment_id: str
    parent_run_id: str
    run_ids: list[str]


def tracking_uri(configured: str | None, output_dir: Path) -> str:
    return configured or os.environ.get("MLFLOW_TRACKING_URI") or embedded_uri(output_dir)


def embedded_uri(output_dir: Path) -> str:
    path = str(output_dir.absolute() / DATABASE_FILE)
    return "sqlite:///" + path.replace("%", "%25").replace("?", "%3F")


def uri_for_stored(sweep: SweepFolder) -> str:
    """Where a sweep that was read back belongs. Its folder holds no credentials."""
    stored, from_environment = sweep.tracking.get("uri"), os.environ.get("MLFLOW_TRACKING_URI")
    if stored and "***" in stored:
        if not from_environment:
            raise TrackingError(
                f"{sweep.path.name} was logged to {stored}, whose credentials are not stored. "
                "Put the whole URI in MLFLOW_TRACKING_URI."
            )
        return from_environment
    return tracking_uri(stored, sweep.path.parent)


def log_sweep(sweep: SweepFolder, uri: str, running: bool = False) -> LoggedSweep:
    """Adds whatever the store lacks, so it is safe to repeat."""
    environment = module_environment() | QUIET_MLFLOW | {"MLFLOW_TRACKING_URI": uri}
    # MLflow's default retries take minutes to report a server that is down.
    environment.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    command = module_command("gpuexp.results.mlflow_writer", str(sweep.path), str(int(running)))
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command,
            env=environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as writer,
    ):
        try:
            assert writer.stdout is not None
            answer = _await_answer(writer.stdout, sweep.tracking.get("timeout_s", 30))
        finally:
            writer.kill()
        if not answer:
            errors.seek(0)
            lines = errors.read().decode(errors="replace").strip().splitlines()
            answer = {"error": lines[-1] if lines else "the logging process died"}
    if "error" in answer:
        raise TrackingError(redact(f"MLflow at {uri} was not updated: {answer['error']}"))
    return LoggedSweep(**answer)


def _await_answer(messages: IO[bytes], silence_limit_s: float) -> dict[str, Any]:
    """An empty line is a sign of life; the answer is a line of JSON."""
    limit_s: float = _START_LIMIT_S
    while select.select([messages], [], [], limit_s)[0]:
        line = messages.readline()
        if line != b"\n":
            return dict(json.loads(line)) if line else {}
        limit_s = silence_limit_s
    return {"error": f"it gave no answer for {limit_s:g} s (tracking.timeout_s)"}
