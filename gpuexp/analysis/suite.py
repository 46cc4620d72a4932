"""Kernels' points by the problem that they solve, and the scores of a suite of problems."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from gpuexp.analysis.points import PooledPoint, grouped, swept_keys
from gpuexp.analysis.ranking import grouped_by_keys
from gpuexp.referee.loading.folders import Problems, file_and_function
from gpuexp.workloads.kernel import PAIRED_DRIVER
from gpuexp.workloads.lookup import workload_spec

# KernelBench's fast_p is the share of problems with a correct candidate over p times as fast.
THRESHOLDS = (1.0, 1.5, 2.0)
_PROBLEM, _CANDIDATE = "workload.problem", "workload.candidate"
_UNJUDGED = {"oom": "out of memory", "unsupported": "unsupported or without a candidate"}


def are_kernels(points: Sequence[PooledPoint]) -> bool:
    return bool(points) and all(
        workload_spec(p.planned["workload"]).driver == PAIRED_DRIVER for p in points
    )


def problem_keys(points: Sequence[PooledPoint]) -> list[str]:
    """The swept keys that say what is to be computed, and under which conditions."""
    keys = swept_keys(points)
    return [key for key in keys if key != _CANDIDATE and not key.startswith("workload.args.")]


@dataclass(frozen=True)
class SuiteScore:
    """The score of a candidate, or of a folder of them. Each problem counts its fastest one."""

    name: str
    problems: int
    # The fastest correct candidate of each problem that has one.
    best: list[PooledPoint]
    has_several_tries: bool
    # How many problems got no verdict on any candidate, by the reason.
    unjudged: Counter[str]

    @property
    def speedups(self) -> list[float]:
        return [point.value("speedup") for point in self.best]

    def fast(self, threshold: float) -> float:
        return sum(speedup > threshold for speedup in self.speedups) / self.problems

    @property
    def clearly_faster(self) -> int:
        estimates = (point.estimate("speedup") for point in self.best)
        return sum(bool(one and one.interval and one.low > 1) for one in estimates)

    def figures(self) -> dict[str, float]:
        found = {"correct": len(self.best) / self.problems}
        found |= {f"fast_{threshold:g}": self.fast(threshold) for threshold in THRESHOLDS}
        return found | ({"geometric_mean": geometric_mean(self.speedups)} if self.best else {})


def suite_scores(points: Sequence[PooledPoint]) -> list[SuiteScore]:
    """Empty unless these are kernels for several problems."""
    if not are_kernels(points) or len({point.settings[_PROBLEM] for point in points}) < 2:
        return []
    entries = grouped(
        (f"{_family(p)} {p.short_label(without=(_PROBLEM, _CANDIDATE))}".strip(), p) for p in points
    )
    return [_score(name, grouped_by_keys(each, [_PROBLEM])) for name, each in entries.items()]


def _score(name: str, tries: list[list[PooledPoint]]) -> SuiteScore:
    correct = ([point for point in points if point.is_sound] for points in tries)
    best = [max(points, key=lambda point: point.value("speedup")) for points in correct if points]
    reasons = ([_why_unjudged(point) for point in points] for points in tries)
    unjudged = Counter(each[0] for each in reasons if all(each))
    return SuiteScore(name, len(tries), best, any(len(points) > 1 for points in tries), unjudged)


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
    candidate, stem = point.settings[_CANDIDATE], Path(point.settings[_PROBLEM]).stem
    if not file_and_function(candidate) or not Problems([stem]).owner_of(Path(candidate)):
        return str(candidate)
    folder = Path(candidate).parent
    return f"{folder.parent if folder.name == stem else folder}/"
