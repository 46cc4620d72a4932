"""A sweep with its study, whose records are read and whose claims are judged only once."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from gpuexp.analysis.comparing.baseline import Speedups
from gpuexp.analysis.comparing.matching import identity_of, nearest_difference
from gpuexp.analysis.judging.claims import judge_study
from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.points import Points
from gpuexp.analysis.pooling import pooled_points, stored_study
from gpuexp.analysis.tuned import Tuned
from gpuexp.results.folder.sweep import (
    BEST_FILE,
    CLAIMS_FILE,
    DamagedPoint,
    FinishedPoint,
    SweepFolder,
)
from gpuexp.results.record import flat_keys
from gpuexp.results.stored import Config, Settings
from gpuexp.studies.claim import Selection, may_select
from gpuexp.studies.study import Study
from gpuexp.support.files import json_text
from gpuexp.support.words import listed

_MAX_NAMED = 10
# These keys say where a study runs, and not what it measures.
_MACHINE_KEYS = ("placement.device", "peaks")
# A point's planned config, and its arm.
_Planned = tuple[Config, str | None]
VERDICT_FILES = (CLAIMS_FILE, BEST_FILE)


class LoadedSweep(SweepFolder):
    """Each part is cached at its first use, so points that finish later are missing."""

    @classmethod
    def of(cls, sweep: SweepFolder) -> "LoadedSweep":
        return sweep if isinstance(sweep, LoadedSweep) else cls(sweep.path, sweep.plan)

    def read_points(self) -> Iterator[FinishedPoint | DamagedPoint]:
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
        notes = [f"{point.problem} It is skipped." for point in self.damaged[:_MAX_NAMED]]
        if more := len(self.damaged[_MAX_NAMED:]):
            notes.append(f"{more} more are damaged.")
        if notes:
            notes[-1] += f" Run what is missing with: {self._resume_command}"
        return notes

    @property
    def _resume_command(self) -> str:
        return shlex.join(["gpuexp", "resume", str(self.path)])

    @property
    def why_incomplete(self) -> str | None:
        """Why no gate can pass it, and no history can use it."""
        if self.damaged:
            return self.damaged[0].problem
        if (finished := len(self.finished_points)) < (planned := len(self.plan["points"])):
            count = f"{finished} of {planned} measurements"
            return f"It is unfinished, with {count}. Finish it with: {self._resume_command}"
        if self.tuned and not self.tuned.has_every_winner:
            return "Its search lacks a winner. Its report says why."
        return None

    @cached_property
    def pooled(self) -> Points:
        return pooled_points(self)

    @cached_property
    def study(self) -> Study | None:
        return stored_study(self)

    def replace_study(self, study: Study, wanted: Sequence[_Planned]) -> None:
        """For a study that was edited after the run. `wanted` are the points of its file."""
        self.study = _limited_to_measured(study, wanted, self.pooled) if wanted else study
        self.pooled = pooled_points(self, self.study)

    @cached_property
    def speedups(self) -> Speedups | None:
        baseline = self.study and self.study.baseline
        return Speedups(baseline, self.pooled) if baseline else None

    @cached_property
    def tuned(self) -> Tuned | None:
        return Tuned(self) if self.plan["tuning"] else None

    @property
    def contenders(self) -> Points:
        """The points that count against another sweep's. Of a tuned sweep, only the winners."""
        return self.tuned.winners_among(self.pooled) if self.tuned else self.pooled

    @cached_property
    def judgements(self) -> list[Judgement]:
        return judge_study(self.study, self.pooled) if self.study else []


def _limited_to_measured(study: Study, wanted: Sequence[_Planned], points: Points) -> Study:
    """Marks the claims that are about other points than the sweep measured."""
    sides = [
        [(flat_keys(c) | {"arm": arm}, identity_of(c, _MACHINE_KEYS)) for c, arm in side]
        for side in (wanted, [(point.planned, point.arm) for point in points])
    ]
    if not _differences([{}], sides):
        return study
    problem = "The sweep measured other points than it is about: they differ in {}. Run the study."
    differences = {claim.name: _differences(claim.selections, sides) for claim in study.claims}
    unmeasured = {name: problem.format(listed(keys)) for name, keys in differences.items() if keys}
    edited = f"{study.edited} Its settings are not those that gave these results."
    return replace(study, edited=edited, has_other_settings=True, unmeasured_claims=unmeasured)


def _differences(
    selections: Sequence[Selection], sides: Sequence[list[tuple[Settings, Settings]]]
) -> list[str]:
    """If only one side has a selected point: the keys in which the other side's nearest differs."""
    selected = [
        {
            json.dumps(identity, sort_keys=True): identity
            for settings, identity in side
            if any(may_select(selection, [settings]) for selection in selections)
        }
        for side in sides
    ]
    for own, other, all_others in zip(selected, selected[::-1], sides[::-1], strict=True):
        for key in (key for key in own if key not in other):
            return nearest_difference(own[key], [one for _, one in all_others]) or ["arm"]
    return []


def verdict_files(sweep: LoadedSweep) -> dict[str, str]:
    """The texts of a study's claims.json and a tuned sweep's best.json, by file name."""
    files = {}
    if sweep.study:
        files[CLAIMS_FILE] = json_text([judgement.to_dict() for judgement in sweep.judgements])
    if best := sweep.tuned and sweep.tuned.best():
        files[BEST_FILE] = json_text(best)
    return files
