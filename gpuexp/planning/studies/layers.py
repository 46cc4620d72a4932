"""Lays a study's sections over each other, into a grid for each arm or case."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpuexp.config.axes import Axis, axes_of_mapping
from gpuexp.config.catalog import Catalog
from gpuexp.config.words import Word
from gpuexp.errors import ConfigError, located
from gpuexp.planning.expansion import Grid
from gpuexp.results.plan import is_sweep_wide
from gpuexp.results.record import flat_keys
from gpuexp.studies.selection import canonical_values
from gpuexp.studies.study import StudyFile

# The sections that lie over the arms, in each form of a study.
FORMS = {"full": (), "quick": ("quick",), "quick_cpu": ("quick", "quick_cpu")}
_ARM_KEYS = ("about", "quick", "quick_cpu")
_OWN_KEYS = (*_ARM_KEYS, "cases")


def arms_of(file: StudyFile) -> dict[str, dict[str, Any]]:
    """The rungs of its ladder, and then its other arms."""
    arms: dict[str, dict[str, Any]] = {}
    below: dict[str, Any] = {}
    for name, rung in file.ladder.items():
        below = arms[str(name)] = _climbed(below, _mapping(f"rung {name}", rung))
    for name, arm in file.arms.items():
        if str(name) in arms:
            raise ConfigError(f"An arm and a rung are both named '{name}'. Rename one.")
        arms[str(name)] = _mapping(f"arm {name}", arm)
    return arms


def _flat_settings(arm: dict[str, Any]) -> dict[str, Any]:
    return flat_keys({key: value for key, value in arm.items() if key not in _ARM_KEYS})


def _climbed(below: dict[str, Any], rung: dict[str, Any]) -> dict[str, Any]:
    """A rung that chooses a group's option drops the keys that earlier rungs gave that group."""
    own = _flat_settings(rung)

    def kept(settings: dict[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in _flat_settings(settings).items()
            if key not in own and key.lstrip("+").partition(".")[0] not in own
        }

    forms = {
        form: _climbed(kept(_mapping(form, below.get(form))), _mapping(form, rung.get(form)))
        for form in FORMS["quick_cpu"]
        if form in below or form in rung
    }
    return kept(below) | own | forms | ({"about": rung["about"]} if "about" in rung else {})


def with_arm_settings(file: StudyFile, settings: Mapping[str, dict[str, Any]]) -> StudyFile:
    """Lays the command line's arms.NAME.KEY=VALUE over every form of those arms."""
    if not settings:
        return file
    arms = arms_of(file)
    for name, typed in settings.items():
        [name] = canonical_values("arm", [name], arms)
        in_every_form = typed | dict.fromkeys(FORMS["quick_cpu"], typed)
        arms[name] = _climbed(arms[name], in_every_form | {"about": arms[name].get("about")})
    return replace(file, ladder={}, arms=arms)


def on_each_gpu(file: StudyFile, count: int) -> StudyFile:
    arms = arms_of(file)
    with located("each_gpu"):
        names = canonical_values("arm", file.each_gpu, arms)
    if count < 2:
        return file
    devices = {"placement.device": [Word(f"cuda:{index}") for index in range(count)]}
    return replace(file, ladder={}, arms=arms | {name: devices | arms[name] for name in names})


def arms_in(file: StudyFile, form: str) -> list[Any] | None:
    """Those that the form keeps, if it does not keep all."""
    named = [one["arm"] for name in FORMS[form] if "arm" in (one := getattr(file, name))]
    if not named or named[-1] in (None, "null"):
        return None
    names = named[-1] if isinstance(named[-1], list) else str(named[-1]).split(",")
    with located(form):
        return canonical_values("arm", [str(name).strip() for name in names], arms_of(file))


def grids_of(file: StudyFile, form: str, catalog: Catalog) -> list[Grid]:
    shared = _Layer(file.sweep, catalog)
    shared_later = [
        _Layer({k: v for k, v in getattr(file, section).items() if k != "arm"}, catalog)
        for section in FORMS[form]
    ]
    grids = []
    for name, arm in (arms_of(file) or {"": {}}).items():
        with located(name and f"arm {name}"):
            own = _Layer(
                {key: value for key, value in arm.items() if key not in _ARM_KEYS}, catalog
            )
            own_later = [_Layer(_mapping(key, arm.get(key)), catalog) for key in FORMS[form]]
            for layer in (own, *own_later):
                _refuse_sweep_wide(layer.axes)
        later = [layer for pair in zip(shared_later, own_later, strict=True) for layer in pair]
        grids += [Grid(axes, name or None) for axes in _stacked([shared, own], later)]
    return grids


def _mapping(title: str, section: Any) -> dict[str, Any]:
    if section in (None, "null"):
        return {}
    if not isinstance(section, dict):
        raise ConfigError(f"{title} must be 'key: value' lines, such as 'dtype: bf16'.")
    return {key: value for key, value in section.items() if key not in _OWN_KEYS or value != "null"}


class _Layer:
    """One section's settings, and its cases: settings that go together and are not crossed."""

    def __init__(self, section: dict[str, Any], catalog: Catalog) -> None:
        self.axes = axes_of_mapping({k: v for k, v in section.items() if k != "cases"}, catalog)
        cases = _mapping("A section", section).get("cases") or []
        if not isinstance(cases, list):
            raise ConfigError("cases must be a list, with a '- {key: value}' line for each.")
        self.cases = [_axes_of_case(case, catalog) for case in cases]
        for case in self.cases:
            _refuse_sweep_wide(case)


def _axes_of_case(case: Any, catalog: Catalog) -> list[Axis]:
    axes = axes_of_mapping(_mapping("A case", case), catalog)
    return [replace(axis, in_case=True) for axis in axes]


def _refuse_sweep_wide(axes: list[Axis]) -> None:
    for axis in axes:
        if is_sweep_wide(axis.key):
            raise ConfigError(f"{axis.key} holds for the whole study. Move it under 'sweep:'.")


def _stacked(full: list[_Layer], quick: list[_Layer]) -> list[list[Axis]]:
    """The axes of each case. A later layer's keys win, and its cases replace earlier ones."""
    layers = [*full, *quick]
    with_cases = next((layer for layer in reversed(layers) if layer.cases), None)
    stacks = []
    for case in with_cases.cases if with_cases else [[]]:
        axes: list[Axis] = []
        for layer in layers:
            later = layer.axes + case if layer is with_cases else layer.axes
            axes = overlaid(axes, later, may_outdate=layer in quick)
        stacks.append(axes)
    return stacks


def overlaid(axes: Sequence[Axis], later: Sequence[Axis], may_outdate: bool) -> list[Axis]:
    """Merges two lists of axes, of which `later` wins.

    With `may_outdate`, an axis is marked as outdated if `later` chooses an option of its group.
    """
    keys = {axis.key for axis in later}
    merged = {}
    for axis in axes:
        if "shape.size" in keys and axis.key in ("shape.m", "shape.n", "shape.k"):
            continue  # or they would win over the size
        outdated = may_outdate and not axis.is_group and axis.key.partition(".")[0] in keys
        merged[axis.key] = replace(axis, outdated=True) if outdated else axis
    return list((merged | {axis.key: axis for axis in later}).values())
