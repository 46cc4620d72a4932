"""What the runner, its fork server and a worker say to each other."""

from typing import Any, Literal, NotRequired, TypedDict


class Prepare(TypedDict):
    """The runner's first request. The fork server answers with Prepared."""

    kind: Literal["prepare"]
    modules: list[str]
    # Of optional libraries. Each point reports for itself if one cannot be imported.
    libraries: list[str]
    list_gpus: bool


class RunPoint(TypedDict):
    """The fork server hands it to a worker, and answers with Started and then with Ended."""

    kind: Literal["run_point"]
    # As in result.json, before anything is measured.
    record: dict[str, Any]
    folder: str
    import_folders: list[str]
    timeout_s: float
    # The GPU that a sweep over several has assigned to this point.
    device: str | None
    # Whether the worker may take another point after this one.
    may_stay: bool
    # By each secret that the runner knows, the text that stands for it in a file.
    secrets: dict[str, str]


class EndWorker(TypedDict):
    """The fork server answers with WorkerGone once the worker has released its GPU."""

    kind: Literal["end_worker"]


class ListGpus(TypedDict):
    """From the fork server, which must not start CUDA itself, to a worker."""

    kind: Literal["list_gpus"]


class GpuFields(TypedDict):
    device: str
    uuid: str
    name: str


class WorkerAnswer(TypedDict):
    stays: bool
    gpus: NotRequired[list[GpuFields]]


class Prepared(TypedDict):
    # None if CUDA was asked and gave no list.
    gpus: list[GpuFields] | None
    # Importing the libraries started CUDA, which no fork of this process can then use.
    started_cuda: bool


class Started(TypedDict):
    pid: int


class Ended(TypedDict):
    # 0 if the worker answered, and None if it ran out of time.
    exit_code: int | None
    stays: bool


class WorkerGone(TypedDict):
    pass


Request = Prepare | RunPoint | EndWorker
Reply = Prepared | Started | Ended | WorkerGone
Job = RunPoint | ListGpus
