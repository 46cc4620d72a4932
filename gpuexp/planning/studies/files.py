"""Finds the study that the command line names, and reads its file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpuexp.config import BUILT_IN_DIR
from gpuexp.config.catalog import Catalog
from gpuexp.config.values import Unquoted
from gpuexp.config.yaml_text import package_of, parse_yaml, read_text
from gpuexp.errors import ConfigError
from gpuexp.studies.sections import read_section
from gpuexp.studies.study import StudyFile
from gpuexp.support.words import did_you_mean

_SHIPPED_DIR = BUILT_IN_DIR.parent / "experiments"
_SUFFIXES = (".yaml", ".yml")
# The overrides that choose a study and its form: any plus signs, the key, and the value.
_CONTROL = re.compile(r"(\+*)(experiment|quick|arm)=(.*)", re.DOTALL)
_ARM_SETTING = re.compile(r"(\+*)arms\.([^.=]+)\.([^=]+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class StudyRequest:
    path: Path
    quick: bool
    # None runs all arms.
    arms: list[str] | None
    # For each arm's name, the values that arms.NAME.KEY=VALUE sets in that arm alone.
    arm_settings: dict[str, dict[str, Unquoted]] = field(default_factory=dict)

    @property
    def code_folders(self) -> list[Path]:
        """A study's own modules may lie beside it."""
        return [] if self.path.parent == _SHIPPED_DIR else [self.path.parent.resolve()]


def take_study_request(
    overrides: Sequence[str], catalog: Catalog
) -> tuple[StudyRequest | None, list[str]]:
    """Returns the requested study, if any, and the remaining overrides."""
    controls = {found[2]: found for text in overrides if (found := _CONTROL.fullmatch(text))}
    values = {key: found[3].strip("'\"") for key, found in controls.items()}
    path = _find(values["experiment"], catalog) if "experiment" in values else None
    if path and _is_hydra_option(path):
        choice = catalog.add_option_file(path)
        return take_study_request([*overrides, choice], catalog)
    if path is None:
        # Without a study they keep Hydra's meaning: a group's option, or with + a new key.
        for key, found in controls.items():
            is_own_key = found[1] and key != "experiment"
            is_group = any(map(_is_hydra_option, catalog.files.get(key, {}).values()))
            if not (is_own_key or is_group):
                raise _no_study(key, values[key], catalog)
        return None, list(overrides)
    quick = values.get("quick", "false").lower()
    if quick not in ("true", "false"):
        raise ConfigError(f"quick={quick}: it must be true or false.")
    arms = re.split(r"\s*,\s*", values["arm"].strip("[]")) if "arm" in values else None
    rest, settings = [], dict[str, dict[str, Unquoted]]()
    for text in overrides:
        if setting := _ARM_SETTING.fullmatch(text):
            pluses, arm, key, value = setting.groups()
            settings.setdefault(arm, {})[pluses + key] = Unquoted(value)
        elif not _CONTROL.fullmatch(text):
            rest.append(text)
    return StudyRequest(path, quick == "true", arms, settings), rest


def study_paths(catalog: Catalog) -> dict[str, Path]:
    """Every study's file, by name. A study of the user's takes the place of a shipped one."""
    roots = (Path.cwd(), *catalog.user_dirs)
    folders = [_SHIPPED_DIR, *(r / name for r in roots for name in ("experiment", "experiments"))]
    paths = (path for folder in folders for path in sorted(folder.glob("*.y*ml")))
    return {path.stem: path for path in paths if not _is_hydra_option(path)}


def _is_hydra_option(path: Path) -> bool:
    """Whether the file has a `# @package` header, and so is Hydra's option and not a study."""
    with suppress(ConfigError):  # reading it as a study says what is wrong
        return package_of(read_text(path)) is not None
    return False


def _find(typed: str, catalog: Catalog) -> Path | None:
    path = Path(typed).expanduser()
    if path.suffix.lower() in _SUFFIXES and path.is_file():
        return path
    name = path.stem if path.suffix in _SUFFIXES and path.name == typed else typed
    own = catalog.files.get("experiment", {}).get(name)
    if own and _is_hydra_option(own):
        return None
    paths = study_paths(catalog)
    beside = (folder / f"{name}.yaml" for folder in (*catalog.user_dirs, Path.cwd()))
    return (
        paths.get(name)
        or next((path for stem, path in paths.items() if stem.lower() == name.lower()), None)
        or next((path for path in beside if path.is_file() and not _is_hydra_option(path)), None)
    )


def _no_study(key: str, typed: str, catalog: Catalog) -> ConfigError:
    if key != "experiment":
        return ConfigError(f"{key}={typed} applies to a study. Add experiment=NAME.")
    if "," in typed:
        return ConfigError(f"experiment={typed}: studies run one at a time. Name one.")
    names = study_paths(catalog)
    return ConfigError(
        f"experiment={typed}: there is no such study or file.{did_you_mean(typed, names)} The "
        f"studies are {', '.join(names)}. Put your own in ./experiments/, or give its path."
    )


def read_study(path: Path) -> tuple[StudyFile, str]:
    """Returns the study and its text."""
    text = read_text(path)
    return read_section(StudyFile, parse_yaml(text)), text
