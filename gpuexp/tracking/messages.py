"""The messages between a Tracker and its logging process, one line of JSON each."""

from typing import TypedDict

from msgspec import Struct

# Heartbeats. Only the silence after ASKING_STORE counts against tracking.timeout_s, since importing
# MLflow, creating a database or waiting for another sweep is not the store's fault.
ASKING_STORE, BUSY_HERE = "\n", "+\n"


class Overview(TypedDict):
    """The summary of a sweep, for its parent run and its saved view."""

    answer: list[str]
    # The columns of its table. The first one ranks the points.
    metrics: list[str]
    is_lower_better: bool
    # The parent run's metrics.
    figures: dict[str, float]


class Prepare(Struct, tag=True):
    """Import what this kind of store needs, without touching the store. There is no reply."""

    uri: str


class LogPoints(Struct, tag=True):
    """Bring the points' runs up to date. There is no reply, and LogParent comes next."""

    uri: str
    # Whether the user named the store. One that only a folder names may be someone else's.
    is_trusted: bool
    sweep: str
    experiment: str


class LogParent(Struct, tag=True):
    """Bring the parent run up to date, and reply with the fields of a LoggedSweep."""

    running: bool
    overview: Overview | None


class SaveView(Struct, tag=True):
    """Save a view in the last sweep's experiment, and reply with its `key`, or None."""

    key: str
    view: str


Request = Prepare | LogPoints | LogParent | SaveView
