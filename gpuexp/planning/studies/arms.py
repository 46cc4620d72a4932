"""Expands a study's sections and arms into points, as the command line narrows or changes them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gpuexp.config.axes import Axis, axes_of_mapping
from gpuexp.config.catalog import Catalog
from gpuexp.config.targets import TargetChecker
from gpuexp.config.values import Unquoted
from gpuexp.config.yaml_text import redact_yaml
from gpuexp.errors import ConfigError, located
from gpuexp.hardware.nvml.inventory import expected_gpu_count, expected_gpu_name
from gpuexp.planning.expansion import Grid, Variant, expand
from gpuexp.planning.studies.files import StudyRequest, read_study
from gpuexp.planning.studies.references import References
from gpuexp.results.record import flat_keys
from gpuexp.results.stored import SWEEP_WIDE, Settings, is_sweep_wide
from gpuexp.studies.claim import Selection, canonical_values, may_select, selection_text
from gpuexp.studies.study import Study, StudyFile
from gpuexp.workloads.lookup import workload_spec

# These keys say where and how often a study runs, so overriding them does not change the study.
_NO_CHANGE = (*SWEEP_WIDE, "timeout_s", "placement.device", "peaks")
# For each form of a study, the sections that override the arms.
FORMS = {"full": (), "quick": ("quick",), "quick_cpu": ("quick", "quick_cpu")}
_ARM_KEYS = ("about", "quick", "quick_cpu")
_NOT_SETTINGS = (*_ARM_KEYS, "cases")


def _variants(
    file: StudyFile, catalog: Catalog, targets: TargetChecker, form: str, overrides: Sequence[Axis]
) -> list[Variant]:
    """The points of one form. If an override makes two cases of an arm equal, only one is kept."""
    first: dict[str, Variant] = {}
    with located(form if form != "full" else None):
        for variant in expand(grids_of(file, form, catalog, overrides), catalog, targets):
            first.setdefault(json.dumps([variant.arm, variant.config]), variant)
    return list(first.values())


def expand_study(
    request: StudyRequest,
    overrides: list[Axis],
    catalog: Catalog,
    targets: TargetChecker,
    jobs_get_gpus: bool = False,
) -> tuple[Study, list[Variant], list[Axis]]:
    """Returns the study, its points, and the axes of its file."""
    with located(str(request.path)):
        file, text = read_study(request.path)
        text = redact_yaml(text)
        # A login node's GPUs say nothing of those that its jobs get.
        gpu_count = expected_gpu_count() if file.each_gpu and not jobs_get_gpus else 1
        file = _with_plain_arms(file, gpu_count, request.arm_settings)
        arms, variants_of = file.arms, partial(_variants, file, catalog, targets)
        form = _form(request, grids_of(file, "full", catalog, overrides)[0].axes, jobs_get_gpus)
        arms_by_form = {name: _arms_in(file, name) for name in FORMS}
        picked = request.arms or arms_by_form[form]
        wanted = {"arm": canonical_values("arm", picked, arms)} if picked else {}
        grids = [g for g in grids_of(file, form, catalog) if _is_kept(wanted, {"arm": g.arm})]
        overrides = [axis.picking_from(_declared(axis.key, grids)) for axis in overrides]
        narrowing = [axis for axis in overrides if _narrows(axis, grids)]
        wanted |= {axis.key: canonical_values(axis.key, axis.values) for axis in narrowing}
        replacing = [axis for axis in overrides if axis not in narrowing]
        variants = variants_of(form, replacing)
        changes = [axis for axis in replacing if _may_change(axis)]
        neutral = [axis for axis in replacing if not _may_change(axis)]
        with suppress(ConfigError):  # the study may not expand without the changes
            if changes and variants_of(form, neutral) == variants:
                changes = []  # they only repeat the study's own values
        # Expand the forms that do not run too, so that a mistake in one of them shows at once.
        others = {f: variants_of(f, neutral) for f in FORMS if f != form and not changes}
        settings = [variant.settings for variant in others.get("full", variants)]
        specs = (workload_spec(v.config["workload"]) for v in others.get("full", variants))
        metrics = list({*file.metrics, *(name for spec in specs for name in spec.metrics)})
        arm_changes = [
            f"arms.{arm}.{key}={value}"
            for arm, typed in request.arm_settings.items()
            for key, value in typed.items()
        ]
        is_whole = not (changes or arm_changes)
        file = References(catalog, arms, metrics, settings, is_whole).checked(file)
        kept = _kept(variants, wanted, replacing)
    left_out = [variant.settings for variant in variants if not _is_kept(wanted, variant.settings)]
    study = Study(
        **file.stored_fields,
        name=request.path.stem,
        arms={name: str(arm.get("about") or "") for name, arm in arms.items()},
        quick=request.quick,
        is_cpu_form=form == "quick_cpu"
        and any([file.quick_cpu, *(a.get(form) for a in arms.values())]),
        changed=[selection_text({axis.key: axis.values}) for axis in changes] + arm_changes,
        narrowed=[selection_text({key: values}) for key, values in wanted.items() if left_out],
        cut_claims=[
            c.name for c in file.claims if any(may_select(s, left_out) for s in c.selections)
        ],
        text=text,
    )
    return study, kept, [axis for grid in grids for axis in grid.axes]


def _form(request: StudyRequest, axes: Sequence[Axis], jobs_get_gpus: bool) -> str:
    if not request.quick:
        return "full"
    devices = {axis.key: axis.values for axis in axes}.get("placement.device", [])
    is_on_cpu = [str(device).lower() for device in devices] == ["cpu"]
    on_gpu = not is_on_cpu and (jobs_get_gpus or expected_gpu_name() is not None)
    return "quick" if on_gpu else "quick_cpu"


def _declared(key: str, grids: list[Grid]) -> list[Any]:
    return [v for grid in grids for axis in grid.axes if axis.key == key for v in axis.values]


def _narrows(override: Axis, grids: list[Grid]) -> bool:
    """Whether the override names only values that the study has, and so only selects points."""
    if override.forces or override.deletes or is_sweep_wide(override.key):
        return False
    declared = canonical_values(override.key, _declared(override.key, grids))
    return all(value in declared for value in canonical_values(override.key, override.values))


def _may_change(axis: Axis) -> bool:
    is_label = axis.adds and "." not in axis.key and not axis.is_group and not axis.forces
    return not is_label and not {axis.key, axis.part} & set(_NO_CHANGE)


def _is_kept(wanted: Selection, settings: Settings) -> bool:
    """Whether a point has the wanted values. A key that the point lacks does not exclude it."""
    return all(settings[key] in values for key, values in wanted.items() if key in settings)


def _kept(variants: list[Variant], wanted: Selection, replacing: list[Axis]) -> list[Variant]:
    kept = [variant for variant in variants if _is_kept(wanted, variant.settings)]
    if not kept:
        raise ConfigError(
            f"No point has {selection_text(wanted)}. See the points with --dry-run, or set a "
            "key on all of them with ++KEY=VALUE."
        )
    keys, kept_keys = ({k for v in group for k in v.settings} for group in (variants, kept))
    for axis in replacing:
        if axis.key in keys - kept_keys:
            raise ConfigError(f"No point with {selection_text(wanted)} has '{axis.key}'. Drop it.")
    return kept


def arms_of(file: StudyFile) -> dict[str, dict[str, Any]]:
    """All arms by name: the rungs of the ladder first, each with the settings below it."""
    arms: dict[str, dict[str, Any]] = {}
    below: dict[str, Any] = {}
    for name, rung in file.ladder.items():
        below = arms[str(name)] = _with_rung(below, _mapping(f"rung {name}", rung))
    for name, arm in file.arms.items():
        if str(name) in arms:
            raise ConfigError(f"An arm and a rung are both named '{name}'. Rename one.")
        arms[str(name)] = _mapping(f"arm {name}", arm)
    return arms


def _with_rung(below: dict[str, Any], rung: dict[str, Any]) -> dict[str, Any]:
    """Merges a rung into those below. If it selects an option, it drops that group's old keys."""
    own = flat_keys({key: value for key, value in rung.items() if key not in _ARM_KEYS})

    def kept(settings: dict[str, Any]) -> dict[str, Any]:
        flat = flat_keys({k: v for k, v in settings.items() if k not in _ARM_KEYS}).items()
        return {k: v for k, v in flat if not {k, k.lstrip("+").partition(".")[0]} & own.keys()}

    forms = {
        form: _with_rung(kept(_mapping(form, below.get(form))), _mapping(form, rung.get(form)))
        for form in FORMS["quick_cpu"]
        if form in below or form in rung
    }
    return kept(below) | own | forms | ({"about": rung["about"]} if "about" in rung else {})


def _with_plain_arms(
    file: StudyFile, gpu_count: int, settings: Mapping[str, dict[str, Any]]
) -> StudyFile:
    """Folds the ladder, `each_gpu` and the command line's arms.NAME.KEY=VALUE into the arms."""
    arms = arms_of(file)
    devices = {"placement.device": [Unquoted(f"cuda:{index}") for index in range(gpu_count)]}
    with located("each_gpu"):
        for name in canonical_values("arm", file.each_gpu, arms):
            arms[name] = devices | arms[name] if gpu_count > 1 else arms[name]
    for name, typed in settings.items():
        [name] = canonical_values("arm", [name], arms)
        in_every_form = typed | dict.fromkeys(FORMS["quick_cpu"], typed)
        arms[name] = _with_rung(arms[name], in_every_form | {"about": arms[name].get("about")})
    return replace(file, ladder={}, arms=arms)


def _arms_in(file: StudyFile, form: str) -> list[Any] | None:
    """The arms that a form runs, or None if it runs all."""
    named = [one["arm"] for name in FORMS[form] if "arm" in (one := getattr(file, name))]
    if not named or named[-1] in (None, "null"):
        return None
    names = named[-1] if isinstance(named[-1], list) else str(named[-1]).split(",")
    with located(form):
        return canonical_values("arm", [str(name).strip() for name in names], file.arms)


def grids_of(
    file: StudyFile, form: str, catalog: Catalog, overrides: Sequence[Axis] = ()
) -> list[Grid]:
    """One for each arm and case. A later layer's keys win, and its cases replace earlier ones."""
    shared = [_Layer(file.sweep, catalog)]
    shared += (_Layer(getattr(file, section), catalog, ("arm",)) for section in FORMS[form])
    grids = []
    for name, arm in (arms_of(file) or {"": {}}).items():
        with located(name and f"arm {name}"):
            own = [_Layer(arm, catalog, _ARM_KEYS)]
            own += (_Layer(_mapping(key, arm.get(key)), catalog) for key in FORMS[form])
            _refuse_sweep_wide([axis for layer in own for axis in layer.axes])
        layers = [layer for pair in zip(shared, own, strict=True) for layer in pair]
        with_cases = next((layer for layer in reversed(layers) if layer.cases), None)
        for case in with_cases.cases if with_cases else [[]]:
            axes: list[Axis] = []
            for layer in layers:
                later = layer.axes + case if layer is with_cases else layer.axes
                axes = _overlaid(axes, later, may_outdate=layer not in (shared[0], own[0]))
            grids.append(Grid(_overlaid(axes, overrides, may_outdate=True), name or None))
    return grids


def _mapping(title: str, section: Any) -> dict[str, Any]:
    if section in (None, "null"):
        return {}
    if not isinstance(section, dict):
        raise ConfigError(f"{title} must be 'key: value' lines, such as 'dtype: bf16'.")
    return {
        key: value for key, value in section.items() if key not in _NOT_SETTINGS or value != "null"
    }


class _Layer:
    """One section's settings, and its cases: settings that go together and are not crossed."""

    def __init__(self, section: dict[str, Any], catalog: Catalog, skip: Sequence[str] = ()) -> None:
        settings = {key: value for key, value in section.items() if key not in ("cases", *skip)}
        self.axes = axes_of_mapping(settings, catalog)
        cases = _mapping("A section", section).get("cases") or []
        if not isinstance(cases, list):
            raise ConfigError("cases must be a list, with a '- {key: value}' line for each.")
        by_case = (axes_of_mapping(_mapping("A case", case), catalog) for case in cases)
        self.cases = [[replace(axis, in_case=True) for axis in axes] for axes in by_case]
        _refuse_sweep_wide([axis for case in self.cases for axis in case])


def _refuse_sweep_wide(axes: list[Axis]) -> None:
    for axis in axes:
        if is_sweep_wide(axis.key):
            raise ConfigError(f"{axis.key} holds for the whole study. Move it under 'sweep:'.")


def _overlaid(axes: Sequence[Axis], later: Sequence[Axis], may_outdate: bool) -> list[Axis]:
    """Merges two lists of axes, of which `later` wins.

    With `may_outdate`, an axis is marked as outdated if `later` chooses an option of its group.
    """
    keys = {axis.key for axis in later}
    merged = {}
    for axis in axes:
        if "shape.size" in keys and axis.key in ("shape.m", "shape.n", "shape.k"):
            continue  # or they would win over the size
        outdated = may_outdate and not axis.is_group and axis.part in keys
        merged[axis.key] = replace(axis, outdated=True) if outdated else axis
    return list((merged | {axis.key: axis for axis in later}).values())
