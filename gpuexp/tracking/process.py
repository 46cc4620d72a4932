"""The process that imports MLflow. It serves a Tracker, and ends with its first error."""

import gc
import json
import os
import sys
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TextIO

from gpuexp.results.folder.stores import URI_VARIABLE
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.support.credentials import redact, without_secrets_of
from gpuexp.support.processes import die_with_parent
from gpuexp.tracking.experiment_name import name_in_store
from gpuexp.tracking.messages import ASKING_STORE, BUSY_HERE, Request
from gpuexp.tracking.tracker import QUIET_MLFLOW, TrackingError

_MAX_ERROR_LENGTH = 300


def main() -> None:
    die_with_parent()
    # MLflow prints links on standard output.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    answers.write(BUSY_HERE)  # from here on, the Tracker may pause this process
    os.environ.update(QUIET_MLFLOW)  # read when MLflow is imported
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or importing NumPy starts a thread on every core
    uris: set[str] = set()
    try:
        _serve(answers, uris)
    except Exception as error:
        # Redact before cutting, or a cut could leave half a password unrecognised.
        cause = str(error).strip() or type(error).__name__
        for uri in uris:
            cause = without_secrets_of(uri, cause)
        cause = redact(cause).splitlines()[0]
        answers.write(json.dumps({"error": cause[:_MAX_ERROR_LENGTH]}) + "\n")


def _import_mlflow() -> None:
    """As mlflow-skinny, which does without these. They would take a third of the import."""
    hidden = [name for name in ("pandas", "scipy") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import mlflow  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def _serve(answers: TextIO, uris: set[str]) -> None:
    """Adds each store that it is asked for to `uris`."""
    gc.disable()  # collections would walk MLflow's modules again and again
    _import_mlflow()
    from gpuexp.tracking.store import Store, prepare_store
    from gpuexp.tracking.writer import SweepWriter

    @cache
    def store_at(uri: str, is_named: bool) -> Store:
        store = Store(
            uri, is_named, lambda: answers.write(ASKING_STORE), lambda: answers.write(BUSY_HERE)
        )
        gc.freeze()
        gc.enable()
        return store

    for line in sys.stdin:
        request: Request = json.loads(line)
        if request["kind"] == "prepare" or request["kind"] == "log_points":
            uris.add(request["uri"])
        if request["kind"] == "prepare":
            prepare_store(request["uri"])
        elif request["kind"] == "log_points":
            os.environ[URI_VARIABLE] = request["uri"]  # a server's artifacts go by it
            experiment = _experiment_in_store(request["experiment"], request["uri"])
            writer = SweepWriter(
                store_at(request["uri"], request["is_named"]),
                SweepFolder.open(Path(request["sweep"])),
            )
            writer.write_points(experiment)
        elif request["kind"] == "conclude":
            logged = writer.conclude(request["running"], request["overview"])
            answers.write(json.dumps(asdict(logged)) + "\n")
        else:
            key = writer.save_view(request["key"], request["view"])
            answers.write(json.dumps({"key": key}) + "\n")


def _experiment_in_store(name: str, uri: str) -> str:
    if found := name_in_store(name, uri):
        return found
    raise TrackingError(
        f"Databricks needs an experiment's absolute path, and '{name}' is none. "
        "Set MLFLOW_EXPERIMENT_NAME=/Users/YOU/NAME."
    )


if __name__ == "__main__":
    main()
