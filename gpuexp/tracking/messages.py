"""What a Tracker and its process say to each other, a line each."""

from typing import Literal, TypedDict

# Signs of life. Only the silence after ASKING_STORE counts against tracking.timeout_s: importing
# MLflow, creating a database or waiting for another sweep is no fault of the store's.
ASKING_STORE, BUSY_HERE = "\n", "+\n"


class Prepare(TypedDict):
    """Load what this kind of store needs, without touching the store. It has no answer."""

    kind: Literal["prepare"]
    uri: str


class LogPoints(TypedDict):
    """Bring the points' runs up to date. It has no answer, and Conclude follows it."""

    kind: Literal["log_points"]
    uri: str
    # By the user, and not by a folder.
    is_named: bool
    sweep: str
    experiment: str


class Overview(TypedDict):
    """What is known of a sweep as a whole."""

    answer: list[str]
    # Those of its table, with the one that ranks its points first.
    metrics: list[str]
    is_lower_better: bool
    # Numbers for the sweep's own run.
    figures: dict[str, float]


class Conclude(TypedDict):
    """Bring the parent run up to date, and answer with the fields of a LoggedSweep."""

    kind: Literal["conclude"]
    running: bool
    overview: Overview | None


class SaveView(TypedDict):
    """Save a view in the last sweep's experiment, and answer with its `key`, or None."""

    kind: Literal["save_view"]
    key: str
    view: str


Request = Prepare | LogPoints | Conclude | SaveView
