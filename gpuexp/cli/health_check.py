"""Runs the study of `gpuexp check`, prints its verdicts and gives the exit code."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gpuexp.analysis.judging.evidence import DATASHEET_SOURCE
from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import grouped
from gpuexp.cli.execution import print_locations
from gpuexp.cli.printing.terminal import make_console, print_blocks
from gpuexp.cli.streams import EXIT_FAILED, EXIT_INTERRUPTED, print_json
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.nvml.inventory import driver_kept_open
from gpuexp.planning.building import build_plan
from gpuexp.planning.plan import Plan
from gpuexp.reporting.answer import departures, overall_text, tally
from gpuexp.reporting.blocks import Block, Items, Line, Table, first_few
from gpuexp.results.record import Record
from gpuexp.runner.helpers import Helpers
from gpuexp.runner.local import gpus_for
from gpuexp.runner.sweep import Listener, run_plan
from gpuexp.support.words import gist, listed

_STUDY = "health"
# Added to the soak's timeout, for starting it and checking its result.
_SPARE_S = 120
_MAX_CASES = 4


class _Progress(Listener):
    """A status line that disappears, so that the verdict is the first line of the output."""

    def __init__(self) -> None:
        self.status = make_console(stderr=True).status("Checking", refresh_per_second=2)

    def on_record(self, record: Record, done: int, total: int, elapsed_s: float) -> None:
        self.status.update(f"Checking: {done} of {total} measurements done")


def check_health(options: Namespace, helpers: Helpers) -> int:
    try:
        return _check(_plan(options), helpers, options.json, options.strict)
    except UnsupportedError as error:
        if options.json:
            entry = {"check": "gpu", "verdict": "inconclusive", "measured": None}
            print_json([entry | {"expected": "a GPU", "reason": str(error)}])
        raise ConfigError(f"Nothing was checked. {error}") from error


def _plan(options: Namespace) -> Plan:
    overrides = list(options.overrides)
    if not any(text.startswith("experiment=") for text in overrides):
        overrides.insert(0, f"experiment={_STUDY}")
    if soak_s := options.soak:
        overrides += [
            f"arms.soak.policy.window_s={soak_s:g}",
            f"arms.soak.timeout_s={soak_s + _SPARE_S:g}",
        ]
    plan = build_plan(overrides, options.config_dir)
    if not (plan.study and plan.study.claims):
        raise ConfigError(f"That study has no claims. Start from: gpuexp new mine --from {_STUDY}")
    if plan.launcher:
        raise ConfigError("check tests the machine that it runs on. Use: srun gpuexp check")
    return plan


def _check(plan: Plan, helpers: Helpers, as_json: bool, strict: bool) -> int:
    """Raises UnsupportedError if no GPU could be measured."""
    gpus = gpus_for(plan, helpers.server)
    if gpus and all(gpu.obstacle for gpu in gpus):
        raise UnsupportedError(gpus[0].obstacle)
    if not gpus or all(point.config["placement"]["device"] == "cpu" for point in plan.points):
        raise UnsupportedError("There is no NVIDIA GPU to use here. 'gpuexp doctor' says why.")
    progress = _Progress()
    with progress.status, driver_kept_open():
        outcome = run_plan(plan, helpers, progress)
    if outcome is None or outcome.interrupted:
        return EXIT_INTERRUPTED
    sweep = outcome.results
    verdicts = {judgement.verdict for judgement in sweep.judgements}
    if not verdicts & {"holds", "fails"}:
        errors = (point.record.error for point in sweep.finished_points if point.record.error)
        first = gist(next(errors, sweep.judgements[0].reason))
        raise UnsupportedError(outcome.disk_problem or first)
    if as_json:
        print_json(list(map(_as_json, sweep.judgements)))
    else:
        print_blocks(_health_blocks(sweep))
    folder = Path(plan.settings["output_dir"], sweep.path.name)
    print_locations(outcome, folder, stderr=as_json)
    return EXIT_FAILED if "fails" in verdicts or (strict and "inconclusive" in verdicts) else 0


def _as_json(judgement: Judgement) -> dict[str, Any]:
    entry = judgement.to_dict()
    reason = " ".join([entry["reason"], *judgement.advice.values()]).strip()
    kept = {key: entry[key] for key in ("verdict", "measured", "expected")}
    return {"check": entry["name"], **kept, "reason": reason}


def _health_blocks(sweep: LoadedSweep) -> Iterator[Block]:
    """The verdict, then each failure, then the other checks."""
    study, judgements = sweep.study, sweep.judgements
    assert study
    by_verdict = grouped((judgement.verdict, judgement) for judgement in judgements)
    devices = [point.device for point in sweep.pooled if point.device]
    cards = Counter({one.get("uuid"): one["name"] for one in devices}.values())
    names = listed([name if n == 1 else f"{n} × {name}" for name, n in cards.items()])
    style = "bold red" if "fails" in by_verdict else "bold"
    yield Line(overall_text(study, judgements) or study.question, style)
    yield f"{names}. {tally(judgements, 'check')}"
    if any(j.yardstick and j.yardstick.source == DATASHEET_SOURCE for j in judgements):
        yield (
            "The atlas lacks some of this card's rates. Those were held to wider bounds, from its "
            "datasheet, which can show a fault and cannot rule one out. For exact bounds, run "
            "'gpuexp check' and then 'gpuexp atlas outputs' on such a card that you trust."
        )
    yield from departures(study)
    for one in sorted(by_verdict.get("fails", []), key=lambda j: bool(j.follows_from)):
        yield Items(f"Failed ({one.claim.name}): {one.statement}", _failure_lines(one))
    yield Items("Could not be checked:", _by_reason(by_verdict.get("inconclusive", [])))
    if passed := by_verdict.get("holds"):
        measured = {"measured": [j.measured_text for j in passed]}
        expected = {"expected": [j.expected_text for j in passed]}
        yield from ("", Line("Passed, each with its least favourable figure:"))
        yield Table("", {"check": [j.claim.name for j in passed]}, measured, expected)
    yield Items("Not for this machine:", _by_reason(by_verdict.get("not_applicable", [])))


def _failure_lines(judgement: Judgement) -> list[str]:
    failed = [f"{c.point}: {_figures(c)}" for c in judgement.cases if c.verdict == "fails"]
    has_figure = judgement.measured and judgement.claim.kind != "runs"
    lines = first_few(failed, _MAX_CASES, "{} more fail too.")
    lines = lines or [_figures(judgement) if has_figure else judgement.reason]
    return lines + [f"{title}: {text}" for title, text in judgement.advice.items()]


def _figures(judgement: Judgement) -> str:
    return f"measured {judgement.measured_text}, expected {judgement.expected_text}"


def _by_reason(judgements: Sequence[Judgement]) -> list[str]:
    reasons = (f"({_figures(j)}) {j.reason}" if j.measured else j.reason for j in judgements)
    names = grouped(zip(reasons, (j.claim.name for j in judgements), strict=True))
    return [f"{', '.join(each)}: {reason}" for reason, each in names.items()]
