"""The logging process, which imports MLflow. It serves a Tracker, and ends at its first error."""

import gc
import os
import sys
from functools import cache, partial
from multiprocessing.connection import Connection

from gpuexp.results.folder.sweep import URI_VARIABLE, SweepFolder
from gpuexp.support.credentials import without_secrets_of
from gpuexp.support.processes import die_with_parent, receive
from gpuexp.tracking.tracker import BUSY_HERE, NO_TELEMETRY, TrackingError, name_in_store

_MAX_ERROR_LENGTH = 300


def main() -> None:
    die_with_parent()
    tracker = Connection(int(sys.argv[1]))
    tracker.send(BUSY_HERE)  # from here on, the Tracker may pause this process
    os.environ.update(NO_TELEMETRY)  # read when MLflow is imported
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or importing NumPy starts a thread on every core
    # MLflow's default retries take minutes to report a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    try:
        _serve(tracker)
    except Exception as error:
        cause = str(error).strip() or type(error).__name__
        # Redact before truncating, or half of a password could go unrecognised.
        cause = without_secrets_of(os.environ.get(URI_VARIABLE, ""), cause)
        tracker.send(TrackingError(cause.splitlines()[0][:_MAX_ERROR_LENGTH]))


def _import_mlflow() -> None:
    """Hides pandas and SciPy meanwhile: they are slow to import, and optional for MLflow."""
    hidden = [name for name in ("pandas", "scipy") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import mlflow  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def _serve(tracker: Connection) -> None:
    gc.disable()  # collections during MLflow's imports would cost 0.4 s
    _import_mlflow()
    from gpuexp.tracking.store import Store, prepare_store
    from gpuexp.tracking.writer import SweepWriter

    open_store = cache(partial(Store, heartbeat=tracker.send))
    while request := receive(tracker):
        match request:
            case "prepare", uri:
                os.environ[URI_VARIABLE] = uri
                prepare_store(uri)
            case "log_points", uri, is_trusted, path, experiment:
                os.environ[URI_VARIABLE] = uri  # MLflow finds a server's artifacts through it
                if not (name := name_in_store(experiment, uri)):
                    raise TrackingError(
                        "Databricks needs an absolute path as an experiment's name, and "
                        f"'{experiment}' is not one. Set MLFLOW_EXPERIMENT_NAME=/Users/YOU/NAME."
                    )
                writer = SweepWriter(open_store(uri, is_trusted), SweepFolder.open(path))
                if not gc.isenabled():  # it was off for the imports
                    gc.freeze()
                    gc.enable()
                writer.write_points(name)
            case "log_parent", running, overview:
                tracker.send(writer.write_parent(running, overview))
            case "save_view", key, view:
                tracker.send(writer.save_view(key, view))


if __name__ == "__main__":
    main()
