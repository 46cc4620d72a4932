"""The findings that make a record invalid: its numbers do not measure what its config says.

Such a record is kept and shown, but cannot win a ranking, support a claim or pass a gate.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gpuexp.results.metrics.registry import CARD_STATE
from gpuexp.results.record import Record
from gpuexp.results.stored import disturbance_of


@dataclass(frozen=True)
class Flaw:
    code: str
    # Completes the sentence "The point is invalid: ...".
    meaning: str
    # The metrics that measure the condition itself, and so stay valid.
    about: tuple[str, ...] = ()
    # Whether the point's config asks for the condition, which is then a part of the experiment.
    is_intended: Callable[[Record], bool] = lambda _: False

    @property
    def text(self) -> str:
        return f"{self.meaning} ({self.code})"


def _is_shared_on_purpose(record: Record) -> bool:
    is_disturbed = (disturbance_of(record.config) or {}).get("name") == "gpu_process"
    return is_disturbed and record.metrics.get("other_processes", 1) <= 1


FLAWS = (
    Flaw("non_finite", "its results hold inf or NaN"),
    Flaw("code_changed", "your code was edited during the sweep"),
    Flaw("above_peak", "its rate is above the device's peak"),
    Flaw("recompiled", "it was compiled again while it was timed", ("recompilations",)),
    Flaw("precision_not_applied", "another precision ran than was asked for"),
    Flaw("no_gpu_work", "it launched nothing on the GPU"),
    Flaw("placement_not_applied", "its threads or pages were not where they were placed"),
    Flaw("sms_not_applied", "more SMs worked than were granted", ("sm_active", "active_sms")),
    Flaw("gpu_shared", "another process had the GPU", is_intended=_is_shared_on_purpose),
    Flaw(
        "constant_inputs",
        "it multiplies constants, on which a card runs faster",
        is_intended=lambda record: "value" in record.config["inputs"],
    ),
    Flaw(
        "host_to_host",
        "it copied from host to host, for want of a GPU",
        is_intended=lambda record: record.config["placement"]["device"] == "cpu",
    ),
)


def flaw_of(records: Iterable[Record], metric: str = "time_s") -> Flaw | None:
    """The first reason why these records' values of the metric cannot be used."""
    if metric in CARD_STATE:  # these describe the card, whatever the step did
        return None
    for record in records:
        codes = record.finding_codes
        own = (
            Flaw(one["code"], one["invalid"], tuple(one.get("valid_metrics", ())))
            for one in record.findings
            if "invalid" in one
        )
        for flaw in (*FLAWS, *own):
            if flaw.code in codes and metric not in flaw.about and not flaw.is_intended(record):
                return flaw
    return None
