"""Expands a study into its points, as the command line narrows or changes it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gpuexp.config.axes import Axis
from gpuexp.config.catalog import Catalog
from gpuexp.config.targets import TargetChecker
from gpuexp.config.yaml_secrets import redact_yaml
from gpuexp.errors import ConfigError, located
from gpuexp.hardware.nvml.inventory import expected_gpu_count, expected_gpu_name
from gpuexp.planning.expansion import Grid, Variant, expand
from gpuexp.planning.studies.files import StudyRequest, read_study
from gpuexp.planning.studies.layers import (
    FORMS,
    arms_in,
    arms_of,
    grids_of,
    on_each_gpu,
    overlaid,
    with_arm_settings,
)
from gpuexp.planning.studies.references import References
from gpuexp.results.plan import SWEEP_WIDE, is_sweep_wide
from gpuexp.results.stored import Settings
from gpuexp.studies.atlas import atlas_for
from gpuexp.studies.selection import (
    Selection,
    canonical_values,
    may_select,
    selection_text,
)
from gpuexp.studies.study import Study, StudyFile
from gpuexp.workloads.lookup import workload_spec

# These keys say where and how often a study runs, so overriding them does not change the study.
_NO_CHANGE = (*SWEEP_WIDE, "timeout_s", "placement.device", "peaks")


@dataclass(frozen=True)
class _Expander:
    file: StudyFile
    catalog: Catalog
    targets: TargetChecker

    def variants(self, form: str, overrides: Sequence[Axis]) -> list[Variant]:
        """The points of one form. If an override makes two cases of an arm equal, one stays."""
        with located(form if form != "full" else None):
            grids = grids_of(self.file, form, self.catalog)
            grids = [
                replace(grid, axes=overlaid(grid.axes, overrides, may_outdate=True))
                for grid in grids
            ]
            variants = expand(grids, self.catalog, self.targets)
        first: dict[str, Variant] = {}
        for variant in variants:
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
        file = with_arm_settings(on_each_gpu(file, gpu_count), request.arm_settings)
        arms, expander = arms_of(file), _Expander(file, catalog, targets)
        form = _form(request, [*grids_of(file, "full", catalog)[0].axes, *overrides], jobs_get_gpus)
        arms_by_form = {name: arms_in(file, name) for name in FORMS}
        picked = request.arms or arms_by_form[form]
        wanted = {"arm": canonical_values("arm", picked, arms)} if picked else {}
        grids = [g for g in grids_of(file, form, catalog) if _is_kept(wanted, {"arm": g.arm})]
        overrides = [axis.picking_from(_declared(axis.key, grids)) for axis in overrides]
        narrowing = [axis for axis in overrides if _narrows(axis, grids)]
        wanted |= {axis.key: canonical_values(axis.key, axis.values) for axis in narrowing}
        replacing = [axis for axis in overrides if axis not in narrowing]
        variants = expander.variants(form, replacing)
        changes = _changes(expander, form, replacing, variants)
        # Expand the forms that do not run too, so that a mistake in one of them shows at once.
        neutral = [axis for axis in replacing if not _may_change(axis)]
        others = {f: expander.variants(f, neutral) for f in FORMS if f != form and not changes}
        settings = [variant.settings for variant in others.get("full", variants)]
        specs = (workload_spec(v.config["workload"]) for v in others.get("full", variants))
        metrics = list({*file.metrics, *(name for spec in specs for name in spec.metrics)})
        arm_changes = [
            f"arms.{arm}.{key}={value}"
            for arm, typed in request.arm_settings.items()
            for key, value in typed.items()
        ]
        is_whole = not (changes or arm_changes)
        references = References(catalog, arms, metrics, settings, is_whole)
        file = references.checked(file)
        baseline = references.baseline(file.baseline)
        kept = _kept(variants, wanted, replacing)
    left_out = [variant.settings for variant in variants if not _is_kept(wanted, variant.settings)]
    study = Study(
        **file.inquiry,
        atlas=atlas_for(file.claims),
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
        baseline=baseline,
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
    return [
        value for grid in grids for axis in grid.axes if axis.key == key for value in axis.values
    ]


def _narrows(override: Axis, grids: list[Grid]) -> bool:
    """Whether an override names only values that the study has, and so just picks points."""
    if override.forces or override.deletes or is_sweep_wide(override.key):
        return False
    declared = canonical_values(override.key, _declared(override.key, grids))
    return all(value in declared for value in canonical_values(override.key, override.values))


def _may_change(axis: Axis) -> bool:
    is_label = axis.adds and "." not in axis.key and not axis.is_group and not axis.forces
    return not is_label and not {axis.key, axis.key.partition(".")[0]} & set(_NO_CHANGE)


def _is_kept(wanted: Selection, settings: Settings) -> bool:
    """Whether a point has the wanted values. A key that the point lacks does not exclude it."""
    return all(settings[key] in values for key, values in wanted.items() if key in settings)


def _changes(
    expander: _Expander, form: str, replacing: list[Axis], variants: list[Variant]
) -> list[Axis]:
    """The overrides that change the study. Empty if they only spell out its defaults."""
    changes = [axis for axis in replacing if _may_change(axis)]
    if changes:
        with suppress(ConfigError):  # the study may not expand without them
            without = expander.variants(form, [axis for axis in replacing if axis not in changes])
            if without == variants:
                return []
    return changes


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
