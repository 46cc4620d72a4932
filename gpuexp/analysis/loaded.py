"""A sweep whose records are read, and whose claims are judged, only once."""

import shlex
from collections.abc import Iterator
from functools import cached_property

from gpuexp.analysis.comparing.baseline import Speedups, speedups_over
from gpuexp.analysis.judging.claims import judge_study
from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.points import PooledPoint, pooled_points, stored_study
from gpuexp.analysis.spelling import as_swept
from gpuexp.analysis.tuned import Tuned
from gpuexp.results.folder.sweep import DamagedPoint, FinishedPoint, SweepFolder
from gpuexp.studies.study import Study

_MAX_NAMED = 10


class LoadedSweep(SweepFolder):
    """Each part is kept from its first use on, so it misses the points that finish later."""

    @classmethod
    def of(cls, sweep: SweepFolder) -> "LoadedSweep":
        return sweep if isinstance(sweep, LoadedSweep) else cls(sweep.path, sweep.plan)

    def read_points(self, saves_memory: bool = True) -> Iterator[FinishedPoint | DamagedPoint]:
        return iter(self._points)

    @cached_property
    def _points(self) -> list[FinishedPoint | DamagedPoint]:
        return list(super().read_points())

    @cached_property
    def finished_points(self) -> list[FinishedPoint]:
        return list(self.finished())

    @property
    def damaged(self) -> list[DamagedPoint]:
        return [point for point in self._points if isinstance(point, DamagedPoint)]

    def damage_notes(self) -> list[str]:
        command = shlex.join(["gpuexp", "resume", str(self.path)])
        notes = [f"{point.problem} It is skipped." for point in self.damaged[:_MAX_NAMED]]
        if more := len(self.damaged[_MAX_NAMED:]):
            notes.append(f"{more} more are damaged.")
        if notes:
            notes[-1] += f" Run what is missing with: {command}"
        return notes

    @cached_property
    def pooled(self) -> list[PooledPoint]:
        return pooled_points(self)

    @cached_property
    def study(self) -> Study | None:
        return (study := stored_study(self)) and as_swept(study, self.plan["points"])

    @cached_property
    def speedups(self) -> Speedups | None:
        baseline = self.study and self.study.baseline
        return speedups_over(baseline, self.pooled) if baseline else None

    @cached_property
    def tuned(self) -> Tuned | None:
        return Tuned.of(self)

    @cached_property
    def judgements(self) -> list[Judgement]:
        return judge_study(self.study, self.pooled) if self.study else []
