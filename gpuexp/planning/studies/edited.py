"""Applies a study's edited file to the results of a sweep that has already run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpuexp.config.catalog import Catalog
from gpuexp.config.targets import TargetChecker, import_folders
from gpuexp.config.yaml_text import parse_yaml, redact_yaml
from gpuexp.errors import ConfigError, located
from gpuexp.planning.expansion import Variant, expand
from gpuexp.planning.studies.arms import arms_of, grids_of
from gpuexp.planning.studies.files import read_study, take_study_request
from gpuexp.planning.studies.references import References
from gpuexp.results.labels import value_text
from gpuexp.results.stored import Settings
from gpuexp.studies.claim import Claim
from gpuexp.studies.sections import read_section
from gpuexp.studies.study import Study, StudyFile


def edited_study(
    typed: str,
    config_dirs: Sequence[str],
    stored: Study | None,
    settings: Sequence[Settings],
    own_metrics: Sequence[str],
) -> tuple[Study, list[Variant] | None]:
    """`settings` has the flat config of each of the sweep's points. No user code is imported.

    If the file's settings differ from those that ran, the file's own points are returned too.
    """
    catalog, name = Catalog(config_dirs), typed.removeprefix("experiment=")
    if "=" in name.partition("/")[0]:
        raise ConfigError(f"{typed}: a report changes no setting. It takes only experiment=STUDY.")
    request, _ = take_study_request([f"experiment={name}"], catalog)
    if request is None:
        raise ConfigError(f"experiment={name} is a Hydra option, and not a study.")
    with located(str(request.path)):
        file, text = read_study(request.path)
        about = {name: str(arm.get("about") or "") for name, arm in arms_of(file).items()}
        # Include the arms that did not run, so that a ladder's table shows the gaps.
        names = [*(stored.arms if stored else ()), *(one["arm"] for one in settings)]
        arms = {name: about.get(name, "") for name in names if name}
        metrics = [*file.metrics, *own_metrics]
        file = References(catalog, arms | about, metrics, settings, is_whole=False).checked(file)
        ran = stored or Study(file.question, name=request.path.stem)
        variants = None
        if _has_other_settings(file, ran):
            form = "quick_cpu" if ran.is_cpu_form else "quick" if ran.quick else "full"
            folders = import_folders([*catalog.user_dirs, *request.code_folders])
            targets = TargetChecker(folders, is_on=False)  # the code may be on another machine
            variants = expand(grids_of(file, form, catalog), catalog, targets)
    caveat = f"The claims and figures are those of {request.path.name} as it was after the run."
    study = replace(
        ran,
        **file.stored_fields,
        name=request.path.stem,
        arms=arms,
        cut_claims=[claim.name for claim in file.claims if _may_be_cut(claim, ran)],
        text=redact_yaml(text),
        edited=caveat,
    )
    return study, variants


def _has_other_settings(file: StudyFile, ran: Study) -> bool:
    def settings_of(one: StudyFile) -> list[Any]:
        arms = {name: arm | {"about": None} for name, arm in arms_of(one).items()}
        return [one.sweep, arms, *([one.quick, one.quick_cpu] if ran.quick else [])]

    before = StudyFile("")
    with suppress(ConfigError):  # no text was stored, or masking its secrets broke it
        before = read_section(StudyFile, parse_yaml(ran.text))
    is_as_written = settings_of(file) == settings_of(before) and not ran.changed
    return any(settings_of(file)) and not is_as_written


def _may_be_cut(claim: Claim, ran: Study) -> bool:
    """Whether the claim may cover points that the command line left out of the run."""
    whole = (one for one in ran.claims if one.name not in ran.cut_claims)
    if any(one.selections == claim.selections for one in whole):
        return False
    kept = [text.partition("=")[::2] for text in ran.narrowed]
    return not all(
        key in selection and {*map(value_text, selection[key])} <= {*values.split(",")}
        for key, values in kept
        for selection in claim.selections
    )
