"""The logging process, which imports MLflow. It serves a Tracker, and ends at its first error."""

import gc
import json
import os
import sys
from typing import TextIO

from gpuexp.results.folder.sweep import URI_VARIABLE
from gpuexp.support.credentials import without_secrets_of
from gpuexp.support.processes import die_with_parent
from gpuexp.tracking.tracker import BUSY_HERE, NO_TELEMETRY

_MAX_ERROR_LENGTH = 300


def main() -> None:
    die_with_parent()
    # MLflow prints links on standard output, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    replies.write(BUSY_HERE)  # from here on, the Tracker may pause this process
    os.environ.update(NO_TELEMETRY)  # read when MLflow is imported
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or importing NumPy starts a thread on every core
    # MLflow's default retries take minutes to report a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    try:
        _serve(replies)
    except Exception as error:
        cause = str(error).strip() or type(error).__name__
        # Redact before truncating, or half of a password could go unrecognised.
        cause = without_secrets_of(os.environ.get(URI_VARIABLE, ""), cause)
        print(json.dumps({"error": cause.splitlines()[0][:_MAX_ERROR_LENGTH]}), file=replies)


def _import_mlflow() -> None:
    """Hides pandas and SciPy meanwhile: they are slow to import, and optional for MLflow."""
    hidden = [name for name in ("pandas", "scipy") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import mlflow  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def _serve(replies: TextIO) -> None:
    gc.disable()  # collections during MLflow's imports would cost 0.4 s
    _import_mlflow()
    from gpuexp.tracking.writer import Service

    service = Service(heartbeat=replies.write)
    for method, *arguments in map(json.loads, sys.stdin):
        if reply := getattr(service, method)(*arguments):
            print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main()
