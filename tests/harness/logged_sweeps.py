"""Logs a stored sweep to MLflow."""

from gpuexp.tracking.tracker import Tracker


def log_sweep(sweep, uri):
    with Tracker() as tracker:
        return tracker.log(sweep, uri)
