"""Kernels' points by the problem that they solve, and the scores of a suite of problems."""

from collections import Counter
from math import prod
from pathlib import Path
from statistics import geometric_mean

from gpuexp.analysis.points import Points, PooledPoint
from gpuexp.referee.loading.folders import Problems, file_and_function, problem_name
from gpuexp.referee.loading.listed import IS_TEST
from gpuexp.workloads.kernel import PAIRED_DRIVER
from gpuexp.workloads.lookup import workload_spec

# KernelBench's fast_p is the share of problems with a correct candidate over p times as fast.
THRESHOLDS = (1.0, 1.5, 2.0)
_PROBLEM, _CANDIDATE, _SIZES = "workload.problem", "workload.candidate", "workload.sizes."
_UNJUDGED = {"oom": "out of memory", "unsupported": "unsupported or without a candidate"}


def are_kernels(points: Points) -> bool:
    return {workload_spec(point.planned["workload"]).driver for point in points} == {PAIRED_DRIVER}


def problem_keys(points: Points) -> list[str]:
    """The swept keys that say what is to be computed, and under which conditions."""
    return [k for k in points.swept_keys if k != _CANDIDATE and not k.startswith("workload.args.")]


def lists_shapes(point: PooledPoint) -> bool:
    """Only a problem in Python has a single shape."""
    return not point.settings[_PROBLEM].endswith(".py")


class Attempt:
    """One candidate for one problem, with a point for each of the problem's shapes."""

    def __init__(self, points: Points) -> None:
        self.points, self.is_correct = points, all(point.is_sound for point in points)
        self.scored = [p for p in points if not p.settings.get(_SIZES + IS_TEST)] or points

    @property
    def speedup(self) -> float:
        return geometric_mean(point.value("speedup") for point in self.scored)

    @property
    def is_clearly_faster(self) -> bool:
        estimates = [point.estimate("speedup") for point in self.scored]
        lows = [one.low for one in estimates if one and one.interval]
        return len(lows) == len(estimates) and prod(lows) > 1

    @property
    def why_unjudged(self) -> str:
        """Empty if it got a verdict. To be wrong at one shape is one."""
        reasons = [_why_unjudged(point) for point in self.points if not point.is_sound]
        return reasons[0] if reasons and all(reasons) else ""


class SuiteScore:
    """The score of a candidate, or of a folder of them. Each problem counts its fastest one."""

    def __init__(self, name: str, points: Points) -> None:
        problems = points.by_keys([_PROBLEM])
        self.name, self.problems = name, len(problems)
        self.attempts = [[*map(Attempt, each.by_keys([_CANDIDATE]))] for each in problems]
        # The fastest correct candidate of each problem that has one.
        correct = ([one for one in each if one.is_correct] for each in self.attempts)
        self.best = [max(each, key=lambda one: one.speedup) for each in correct if each]
        self.speedups = [attempt.speedup for attempt in self.best]

    @property
    def unjudged(self) -> Counter[str]:
        """How many problems got no verdict on any candidate, by the reason."""
        reasons = ([one.why_unjudged for one in each] for each in self.attempts)
        return Counter(each[0] for each in reasons if all(each))

    def fast(self, threshold: float) -> float:
        return sum(speedup > threshold for speedup in self.speedups) / self.problems

    def figures(self) -> dict[str, float]:
        found = {"correct": len(self.best) / self.problems}
        found |= {f"fast_{threshold:g}": self.fast(threshold) for threshold in THRESHOLDS}
        return found | ({"geometric_mean": geometric_mean(self.speedups)} if self.best else {})


def suite_scores(points: Points) -> list[SuiteScore]:
    """Empty unless these are kernels for several problems, or for one's listed shapes."""
    if not are_kernels(points):
        return []
    is_suite = len({point.settings[_PROBLEM] for point in points}) > 1
    if not (is_suite or (lists_shapes(points[0]) and points[1:])):
        return []

    def entry(point: PooledPoint) -> str:
        shapes = [key for key in point.swept if key.startswith(_SIZES) and lists_shapes(point)]
        name = _family(point) if is_suite else point.settings[_CANDIDATE]
        return f"{name} {point.short_label(without=(_PROBLEM, _CANDIDATE, *shapes))}".strip()

    return [SuiteScore(name, each) for name, each in points.by(entry).items()]


def _why_unjudged(point: PooledPoint) -> str:
    """Empty if the candidate got a verdict, whether right or wrong."""
    if not point.finished:
        return "not run"
    if point.records and not point.failures:  # one failed process makes a candidate wrong
        return "invalid" if point.flaw() else ""
    record, problem = point.finished[0].record, point.settings[_PROBLEM]
    if record.status == "failed":
        blames_problem = record.method.get("fault", {}).get("source") == problem
        in_file = file_and_function(point.settings[_CANDIDATE])
        return "broken" if blames_problem and not (in_file and in_file[0] == problem) else ""
    return _UNJUDGED.get(record.status, "")


def _family(point: PooledPoint) -> str:
    """Candidates that are named after their problems are scored by folder, and others by name."""
    candidate, stem = point.settings[_CANDIDATE], problem_name(point.settings[_PROBLEM])
    if not file_and_function(candidate) or not Problems([stem]).owner_of(Path(candidate)):
        return str(candidate)
    folder = Path(candidate).parent
    return f"{next((one.parent for one in (folder, *folder.parents) if one.name == stem), folder)}/"
