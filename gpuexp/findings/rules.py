"""Runs every rule. A rule's name is its finding's code, and it returns the message or None."""

from collections.abc import Sequence

from gpuexp.findings import bounds, card, caveats, latency, placement, validity
from gpuexp.findings.losses import LOSSES, data_starved, losses_in
from gpuexp.results.record import Record
from gpuexp.results.stored import Finding
from gpuexp.workloads.lookup import workload_of
from gpuexp.workloads.spec import Rule, rules_in

# Findings are listed in this order. A workload's own come straight after the most serious ones.
RULES = rules_in(validity, placement) + LOSSES + rules_in(latency, card, bounds, caveats)
_MOST_SERIOUS = (validity.code_changed, validity.non_finite, validity.above_peak)
# For these, one point's message can stand for all. Any other may have several causes.
WITH_ONE_CAUSE = {rule.__name__ for rule in RULES} - {
    *("above_peak", "precision_not_applied", "placement_not_applied"),
    *("latency_spikes", "clock_held_down", "shape_ignored"),
}


def explain(record: Record, of_step: Sequence[Rule] = ()) -> list[Finding]:
    own = (*workload_of(record.config["workload"]).findings, *of_step)
    findings: dict[str, Finding] = {}
    for rule in dict.fromkeys((*_MOST_SERIOUS, data_starved, *own, *RULES)):
        if message := rule(record):
            findings[rule.__name__] = {"code": rule.__name__, "message": str(message)}
            if reason := getattr(rule, "invalid", None):
                findings[rule.__name__]["invalid"] = str(reason)
    if "slow_layout" in findings:  # which already explains why the GPU is far from its peaks
        findings.pop("latency_bound", None)
    losses = losses_in(record)
    by_size = iter(losses)  # the losses are sorted among themselves, the largest first
    return [findings[next(by_size) if code in losses else code] for code in findings]
