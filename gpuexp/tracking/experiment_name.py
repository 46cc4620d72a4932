"""The name of the MLflow experiment that a sweep is logged to."""

import os

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.stored import DEFAULT_EXPERIMENT

# Every Databricks workspace has this folder.
_ON_DATABRICKS = f"/Shared/{DEFAULT_EXPERIMENT}"


def stored_experiment(sweep: SweepFolder) -> str:
    return str(sweep.tracking.get("experiment", DEFAULT_EXPERIMENT))


def experiment_to_sync(sweep: SweepFolder, uri: str) -> str:
    """MLFLOW_EXPERIMENT_NAME applies to a sweep that has no experiment of its own in this store."""
    stored = stored_experiment(sweep)
    has_own = stored != DEFAULT_EXPERIMENT and name_in_store(stored, uri) is not None
    return stored if has_own else os.environ.get("MLFLOW_EXPERIMENT_NAME", "").strip() or stored


def name_in_store(name: str, uri: str) -> str | None:
    """None for a name that the store cannot have."""
    if uri.partition(":")[0] != "databricks" or name.startswith("/"):
        return name
    return _ON_DATABRICKS if name == DEFAULT_EXPERIMENT else None
