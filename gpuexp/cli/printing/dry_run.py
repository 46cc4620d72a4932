"""Shows what a plan would run, and how long it would take."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import takewhile
from statistics import fmean

from gpuexp.analysis.points import grouped
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.estimating.cards import card_models, model_of
from gpuexp.estimating.estimates import estimate
from gpuexp.estimating.following import follower, runs_users_code
from gpuexp.hardware.nvml.inventory import expected_gpu_name
from gpuexp.planning.forecast import Forecast, forecast
from gpuexp.planning.plan import Plan
from gpuexp.reporting.blocks import Table
from gpuexp.results.repeats import AUTO, MAX_AUTO_REPEATS
from gpuexp.runner.slurm.submission import divide_among_jobs
from gpuexp.support.credentials import redact
from gpuexp.support.units import counted, format_seconds
from gpuexp.workloads.lookup import subjects_of
from gpuexp.workloads.spec import Cost

_MAX_ROWS = 1000
# The models that are left after this long count as unknown.
_MAX_FOLLOWING_S = 60.0
_OUTCOMES = {"timeout": "would time out", "oom": "would not fit"}


def print_dry_run(plan: Plan) -> int:
    expected = forecast(plan, dict(_followed_costs(plan)))
    if not plan.points:
        print("No point is left to start.")
        return 0
    labels = {point.index: redact(point.label) for point in plan.points}
    seconds = grouped(zip((point.index for point in plan.points), expected.seconds, strict=True))
    outcomes = {index: _OUTCOMES[status] for index, (status, _) in expected.warnings.items()}
    times = {"about": [format_seconds(sum(each), 2) for each in seconds.values()]}
    trailing = {"warning": [outcomes.get(index, "") for index in labels]} if outcomes else {}
    table, warnings = Table("", {"point": [*labels.values()]}, times, trailing), []
    for outcome, (first, *others) in grouped((text, i) for i, text in outcomes.items()).items():
        more = f" and {len(others)} more" if others else ""
        warnings.append(f"{labels[first]}{more} {outcome}. {expected.warnings[first][1]}")
    repeats = len(plan.points) // len(seconds)
    extent = counted(len(plan.points), "point")
    if repeats > 1 and len(plan.points) == repeats * len(seconds):
        extent = f"{counted(len(seconds), 'point')} × {repeats} repeats"
    outlook = _jobs_text(plan, expected) if plan.launcher else duration_text(plan, expected)
    if tuning := plan.tuning:
        runs, trials = tuning.planned_runs, sum(tuning.trials_by_size.values())
        extent += f", of which {trials} would be tried, and the best measured again"
        outlook = duration_text(plan, replace(expected, seconds=[fmean(expected.seconds)] * runs))
    if plan.settings["repeats"] == AUTO:
        outlook += f" A noisy point takes longer, with up to {MAX_AUTO_REPEATS} repeats."
    closing = f"{extent}. {outlook} Nothing was run."
    print_blocks([table.head(_MAX_ROWS), "", *warnings, "", closing])
    return 0


def _followed_costs(plan: Plan) -> Iterator[tuple[int, Cost]]:
    """Of the libraries' models, by a point's index. A dry run runs no code of the user's."""
    configs = {p.index: p.config for p in plan.points if subjects_of(p.config["workload"])}
    configs = {index: config for index, config in configs.items() if not runs_users_code(config)}
    gpu_name = expected_gpu_name() if configs else None
    model = model_of(card_models(), gpu_name) if gpu_name else None
    end_s = time.monotonic() + _MAX_FOLLOWING_S
    with follower([]) as follow:
        for index, config in takewhile(lambda _: time.monotonic() < end_s, configs.items()):
            work = follow(config, not model or model.has_flash_attention)
            if model and config["placement"]["device"] != "cpu":
                yield index, Cost(estimate("", work, model).time_s, None, work.peak_memory_bytes)
            elif work.accounts:
                flops = sum(n * one.work for one, n in work.accounts[0].items() if one.is_product)
                yield index, Cost(None, flops, work.peak_memory_bytes)


def _jobs_text(plan: Plan, expected: Forecast) -> str:
    limit_min = (plan.launcher or {})["timeout_min"]
    jobs_s = [sum(points_s) for points_s in divide_among_jobs(plan, expected.seconds)]
    return (
        f"Slurm would get {counted(len(jobs_s), 'job')}, with {limit_min} minutes "
        f"each. On {expected.gpu_name or 'this CPU'}, the longest one's points would take about "
        f"{timedelta(seconds=round(max(jobs_s)))}."
    )


def duration_text(plan: Plan, expected: Forecast) -> str:
    total = timedelta(seconds=round(expected.total_s))
    text = f"It should take about {total} on {expected.gpu_name or 'this CPU'}"
    if expected.unknown_steps:
        text += ", or longer if a step is slow to build or to run"
    if plan.study and not plan.study.quick and expected.total_s > 60:
        text += "; a study's short form is quick=true"
    return f"{text}."
