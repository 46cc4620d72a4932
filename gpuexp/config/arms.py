"""Expands a study: its arms and cases, its quick form, and the command line's overrides."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpuexp.config.axes import SWEEP_WIDE, Axis, axes_of_mapping
from gpuexp.config.catalog import Catalog
from gpuexp.config.expansion import Grid, Variant, expand
from gpuexp.config.references import References
from gpuexp.config.selection import Selection, canonical_values, selection_text
from gpuexp.config.study import Study, StudyFile
from gpuexp.config.study_files import StudyRequest, read_study
from gpuexp.config.targets import TargetChecker
from gpuexp.errors import ConfigError, located
from gpuexp.hardware.outlook import expected_gpu_name
from gpuexp.results.record import flat_keys

_ARM_KEYS = ("about", "quick", "quick_cpu")
# Where and how often a study runs is no change to it.
_NO_CHANGE = (*SWEEP_WIDE, "timeout_s", "placement.device", "peaks")


def expand_study(
    request: StudyRequest, overrides: list[Axis], catalog: Catalog, targets: TargetChecker
) -> tuple[Study, list[Variant]]:
    with located(str(request.path)):
        file, text = read_study(request.path)
        arms = {str(name): _mapping(f"arm {name}", arm) for name, arm in file.arms.items()}
        grids = _grids(file, arms, request.quick, overrides, catalog)
        narrowing = [axis for axis in overrides if _narrows(axis, grids, catalog)]
        replacing = [axis for axis in overrides if axis not in narrowing]
        grids = [replace(grid, axes=_overlaid(grid.axes, replacing, True)) for grid in grids]
        variants = _distinct(expand(grids, catalog, targets))
        settings = [flat_keys(variant.config) | {"arm": variant.arm} for variant in variants]

        changed = [axis for axis in replacing if _is_change(axis)]
        is_whole = not request.quick and not changed
        references = References(catalog, arms, file.metrics, settings, is_whole)
        claims, figures = [], []
        for claim in file.claims:
            with located(f"claim {claim.name}"):
                claims.append(references.checked_claim(claim))
        for number, figure in enumerate(file.figures, start=1):
            with located(f"figure {number}"):
                figures.append(references.checked_figure(figure))

        wanted = {axis.key: _values(axis, catalog) for axis in narrowing}
        if request.arms is not None:
            wanted["arm"] = canonical_values("arm", request.arms, catalog, arms)
        variants = [v for v, s in zip(variants, settings, strict=True) if _is_kept(wanted, s)]
        if not variants:
            raise ConfigError(
                f"No point has {selection_text(wanted)}. See the points with --dry-run, or set a "
                "key on all of them with ++KEY=VALUE."
            )
    study = Study(
        file.question,
        file.source,
        file.answer,
        claims,
        figures,
        name=request.path.stem,
        arms={name: str(arm.get("about") or "") for name, arm in arms.items()},
        quick=request.quick,
        changed=[selection_text({axis.key: axis.values}) for axis in changed],
        narrowed=[selection_text({key: values}) for key, values in wanted.items()],
        text=text,
    )
    return study, variants


def _mapping(title: str, section: Any) -> dict[str, Any]:
    if not isinstance(section, dict | None):
        raise ConfigError(f"{title} must be 'key: value' lines, such as 'dtype: bf16'.")
    return section or {}


def _grids(
    file: StudyFile, arms: dict[str, Any], quick: bool, overrides: list[Axis], catalog: Catalog
) -> list[Grid]:
    forms = ["quick"] * quick
    shared = _Layer(file.sweep, catalog)
    # Sections that do not apply are read too, so that their mistakes show.
    shared_forms = {form: _Layer(getattr(file, form), catalog) for form in ("quick", "quick_cpu")}
    devices = {a.key: a.values for a in (*shared.axes, *overrides)}.get("placement.device")
    if quick and (devices == ["cpu"] or expected_gpu_name() is None):
        forms.append("quick_cpu")
    grids = []
    for name, arm in (arms or {"": {}}).items():
        with located(name and f"arm {name}"):
            own = _Layer({k: v for k, v in arm.items() if k not in _ARM_KEYS}, catalog)
            own_forms = {
                form: _Layer(_mapping(form, arm.get(form)), catalog) for form in shared_forms
            }
            for layer in (own, *own_forms.values()):
                _refuse_sweep_wide(layer.axes)
        later = [layers[form] for form in forms for layers in (shared_forms, own_forms)]
        grids += [Grid(axes, name or None) for axes in _stacked([shared, own], later)]
    return grids


class _Layer:
    """One section's settings, and its cases: settings that go together and are not crossed."""

    def __init__(self, section: dict[str, Any], catalog: Catalog) -> None:
        self.axes = axes_of_mapping({k: v for k, v in section.items() if k != "cases"}, catalog)
        cases = section.get("cases") or []
        if not isinstance(cases, list):
            raise ConfigError("cases must be a list, with a '- {key: value}' line for each.")
        self.cases = [
            [
                replace(axis, in_case=True)
                for axis in axes_of_mapping(_mapping("A case", c), catalog)
            ]
            for c in cases
        ]
        for case in self.cases:
            _refuse_sweep_wide(case)


def _refuse_sweep_wide(axes: list[Axis]) -> None:
    for axis in axes:
        if axis.key.partition(".")[0] in SWEEP_WIDE:
            raise ConfigError(f"{axis.key} holds for the whole study. Move it under 'sweep:'.")


def _stacked(full: list[_Layer], quick: list[_Layer]) -> list[list[Axis]]:
    """The axes of each case. A later layer's keys win, and its cases replace earlier ones."""
    layers = [*full, *quick]
    with_cases = next((layer for layer in reversed(layers) if layer.cases), None)
    stacks = []
    for case in with_cases.cases if with_cases else [[]]:
        axes: list[Axis] = []
        for layer in layers:
            axes = _overlaid(axes, layer.axes + case * (layer is with_cases), layer in quick)
        stacks.append(axes)
    return stacks


def _overlaid(axes: Sequence[Axis], later: Sequence[Axis], may_outdate: bool) -> list[Axis]:
    keys = {axis.key for axis in later}
    merged = {}
    for axis in axes:
        if "shape.size" in keys and axis.key in ("shape.m", "shape.n", "shape.k"):
            continue  # or they would win over the size
        outdated = may_outdate and not axis.is_group and axis.key.partition(".")[0] in keys
        merged[axis.key] = replace(axis, outdated=True) if outdated else axis
    return list((merged | {axis.key: axis for axis in later}).values())


def _values(axis: Axis, catalog: Catalog) -> list[Any]:
    return canonical_values(axis.key, axis.values, catalog, ())


def _narrows(override: Axis, grids: list[Grid], catalog: Catalog) -> bool:
    """An override that only names values of the study's own picks points, and changes none."""
    if override.forces or override.deletes or override.key.partition(".")[0] in SWEEP_WIDE:
        return False
    axes = [axis for grid in grids for axis in grid.axes if axis.key == override.key]
    declared = [value for axis in axes for value in _values(axis, catalog)]
    return all(value in declared for value in _values(override, catalog))


def _is_change(axis: Axis) -> bool:
    is_label = axis.adds and "." not in axis.key and not axis.is_group and not axis.forces
    return not is_label and not {axis.key, axis.key.partition(".")[0]} & set(_NO_CHANGE)


def _is_kept(wanted: Selection, settings: dict[str, Any]) -> bool:
    """As on any command line, an override leaves alone the points that lack its key."""
    return all(settings[key] in values for key, values in wanted.items() if key in settings)


def _distinct(variants: list[Variant]) -> list[Variant]:
    """An override can make two cases of an arm the same."""
    first: dict[str, Variant] = {}
    for variant in variants:
        first.setdefault(json.dumps([variant.arm, variant.config]), variant)
    return list(first.values())
