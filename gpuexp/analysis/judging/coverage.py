"""Finds the claims of a study that are about other points than a stored sweep measured."""

import json
from collections.abc import Sequence
from dataclasses import replace

from gpuexp.analysis.comparing.matching import identity_of, nearest_difference
from gpuexp.analysis.points import PooledPoint
from gpuexp.results.record import flat_keys
from gpuexp.results.stored import Config, Settings
from gpuexp.studies.selection import Selection, may_select
from gpuexp.studies.study import Study
from gpuexp.support.words import listed

# These say where a study runs, and not what it measures.
_IGNORED = ("placement.device", "peaks")

# A point's config as it was planned, and its arm.
Planned = tuple[Config, str | None]


def limited_to_measured(
    study: Study, wanted: Sequence[Planned], points: Sequence[PooledPoint]
) -> Study:
    """`wanted` are the points of the study's file, and `points` those of the sweep."""
    sides = [_described(wanted), _described([(point.planned, point.arm) for point in points])]
    if not _differences([{}], sides):
        return study
    unmeasured = {}
    for claim in study.claims:
        if keys := _differences(claim.selections, sides):
            unmeasured[claim.name] = (
                f"The sweep measured other points than it is about: they differ in {listed(keys)}. "
                "Run the study."
            )
    edited = f"{study.edited} Its settings are not those that gave these results."
    return replace(study, edited=edited, has_other_settings=True, unmeasured_claims=unmeasured)


def _described(points: Sequence[Planned]) -> list[tuple[Settings, Settings]]:
    """Each point's settings, and those of them that make it what it is."""
    return [(flat_keys(c) | {"arm": arm}, identity_of(c, _IGNORED)) for c, arm in points]


def _differences(
    selections: Sequence[Selection], sides: Sequence[list[tuple[Settings, Settings]]]
) -> list[str]:
    """The keys that set apart a selected point which only one side has. Empty if there is none."""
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
