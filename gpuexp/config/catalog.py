"""The available config groups and options, and their composition by Hydra."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir, version
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import MISSING, DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from gpuexp.config import BUILT_IN_DIR
from gpuexp.config.schema import DEFAULT_OPTIONS, SCHEMAS, add_declared_sizes, early_spec
from gpuexp.config.values import TEXT_KEYS, YAML_BOOLEANS, Unquoted, canonical_dtype, read_unquoted
from gpuexp.config.yaml_text import EmptyValue, package_of, parse_yaml, read_text
from gpuexp.errors import ConfigError, located
from gpuexp.support.words import did_you_mean

COMPOSE_ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError)
COMBINABLE_GROUP = "monitor"
SCHEME = "gpuexp"
# The group of an option that is given by its path.
FILE_GROUP = "experiment"
# A config, and the option in force in every group.
_Composed = tuple[DictConfig, dict[str, str]]
_YAML_FLOATS = {".inf": "inf", "+.inf": "inf", "-.inf": "-inf", ".nan": "nan"}


class Catalog:
    """The built-in options, and those in the user's config folders."""

    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        folders = dict.fromkeys(Path(folder).expanduser().resolve() for folder in config_dirs)
        self.user_dirs = [folder for folder in folders if folder != BUILT_IN_DIR]
        self._composed: dict[frozenset[tuple[str, str]], _Composed] = {}
        # For each built-in (group, option), a composed config that contains it.
        self._with_option: dict[tuple[str, str], DictConfig] = {}
        self._single_files: list[Path] = []
        self.files: dict[str, dict[str, Path]] = {}
        for folder in (BUILT_IN_DIR, *self.user_dirs):
            if not folder.is_dir():
                raise ConfigError(f"--config-dir {folder}: there is no such folder.")
            for path in sorted(folder.glob("*/*.yaml")):
                options = self.files.setdefault(path.parent.name, {})
                if options.setdefault(path.stem, path) != path:
                    raise ConfigError(
                        f"{path} has the name of an option that exists already "
                        f"({path.parent.name}={path.stem}), so Hydra would ignore it. Rename it."
                    )

    def add_option_file(self, path: Path) -> str:
        """Adds a file from any folder as an option. Returns the override that selects it."""
        options, path = self.files.setdefault(FILE_GROUP, {}), path.resolve()
        if options.get(path.stem) != path:
            options[path.stem] = path
            self._single_files.append(path)
        return f"{FILE_GROUP}={_quoted(path.stem)}"

    def option_named(self, group: str, typed: str) -> str:
        """Finds an option by its name, ignoring letter case."""
        options = self.files[group]
        if typed in options:
            return typed
        wanted = canonical_dtype(typed) if group == "dtype" else typed.lower()
        for option in options:
            if option.lower() == wanted:
                return option
        for folder in self.user_dirs:
            if (path := folder / group / f"{typed}.yml").exists():
                raise ConfigError(f"Hydra reads only .yaml files. Rename {path}.")
        raise ConfigError(
            f"{group}={typed}: there is no such {group}.{did_you_mean(wanted, options)} "
            f"The options are {', '.join(options)}."
        )

    def description(self, group: str, option: str) -> str:
        """The first comment in an option's file."""
        text = self.files[group][option].read_text(encoding="utf-8-sig", errors="replace")
        comment = re.search(r"^# *(?!@package)([^ \n].*)", text, re.MULTILINE)
        return comment[1].strip() if comment else ""

    def compose(self, selection: Mapping[str, str]) -> _Composed:
        """Copy the config before changing it: a study's arms share it."""
        key = frozenset(selection.items())
        if key not in self._composed:
            config, choices = self._compose_combined(selection)
            policy = early_spec(config).default_policy
            is_chosen = "policy" in selection or choices["policy"] != DEFAULT_OPTIONS["policy"]
            if policy and not is_chosen:
                policy = self.option_named("policy", policy)
                config, choices = self.compose({**selection, "policy": policy})
            self._composed[key] = config, choices
        return self._composed[key]

    def _compose_combined(self, selection: Mapping[str, str]) -> _Composed:
        combined = selection.get(COMBINABLE_GROUP, "")
        if "+" not in combined:
            return self._compose(selection)
        # Hydra refuses a list in which two sets share a monitor, so they are merged here.
        (config, choices), *others = (
            self._compose({**selection, COMBINABLE_GROUP: part}) for part in combined.split("+")
        )
        with open_dict(config):
            for other, _ in others:
                config[COMBINABLE_GROUP].merge_with(other[COMBINABLE_GROUP])
        return config, choices | {COMBINABLE_GROUP: combined}

    def _compose(self, selection: Mapping[str, str]) -> _Composed:
        """Hydra takes 0.15 s a call. A built-in option sets only its own group, so reuse it."""
        paths = (self.files[group][option] for group, option in selection.items())
        if own := [str(path) for path in paths if BUILT_IN_DIR not in path.parents]:
            config, choices = self._compose_uncached(selection, ", ".join(own))
        else:
            choices = DEFAULT_OPTIONS | dict(selection)
            if not self._with_option.keys() >= choices.items():
                whole, _ = self._compose_uncached(selection, "the config")
                self._with_option |= dict.fromkeys(choices.items(), whole)
            first = self._with_option[next(iter(choices.items()))]
            config = copy.deepcopy(first)
            for group, option in choices.items():
                if (source := self._with_option[group, option]) is not first:
                    config[group] = source[group]
        add_declared_sizes(config)
        return config, choices

    def _compose_uncached(self, selection: Mapping[str, str], files: str) -> _Composed:
        overrides = [
            f"{'' if g in DEFAULT_OPTIONS else '+'}{g}={_quoted(o)}" for g, o in selection.items()
        ]
        try:
            config = self.compose_with_hydra(overrides)
        except ConfigError:
            raise
        except COMPOSE_ERRORS as error:
            raise ConfigError(f"Cannot read {files}: {compose_problem(error)}") from error
        choices = {g: o for g, o in config.hydra.runtime.choices.items() if g in self.files}
        with open_dict(config):
            del config["hydra"]
        for group in DEFAULT_OPTIONS:
            if not OmegaConf.is_dict(config.get(group)):
                raise ConfigError(f"{files} leaves no {group}, which every point needs. Name one.")
        return config, choices

    def compose_with_hydra(self, overrides: Sequence[str]) -> DictConfig:
        """The config, including Hydra's own settings. Raises one of COMPOSE_ERRORS."""
        paths = (*self._single_files, *self.user_dirs)
        folders = ",".join(_quoted(f"{SCHEME}://{path}") for path in paths)
        search_path = f"hydra.searchpath=[{folders}]"
        _register_with_hydra()
        # Hydra's state is global, and the caller may be a Hydra application too.
        callers_hydra, callers_version = GlobalHydra.instance().hydra, version.getbase()
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(str(BUILT_IN_DIR), version_base="1.3"):
                return compose("config", [search_path, *overrides], return_hydra_config=True)
        finally:
            GlobalHydra.instance().hydra = callers_hydra
            version.VersionBase.instance().version_base = callers_version


def compose_problem(error: Exception) -> str:
    inner = error.__cause__ or error.__context__
    if not isinstance(inner, OmegaConfBaseException) or not is_dataclass(inner.object_type):
        return str(error).strip() or str(inner)
    keys = [field.name for field in fields(inner.object_type)]
    if inner.key in keys:
        return f"{inner.full_key}: {str(inner).splitlines()[0]}."
    return f"there is no key '{inner.full_key}'.{did_you_mean(str(inner.key), keys)}"


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@cache
def _register_with_hydra() -> None:
    Plugins.instance().register(OptionFiles)
    for name, schema in SCHEMAS.items():
        ConfigStore.instance().store(group="gpuexp_schema", name=name, node=schema)


class OptionFiles(ConfigSource):
    """Reads a user's config folder, or one option file, where Hydra would take 0064 for octal."""

    @staticmethod
    def scheme() -> str:
        return SCHEME

    def _file(self, config_path: str) -> Path | None:
        root, name = Path(self.path), self._normalize_file_name(config_path)
        if root.is_file():
            return root if name == f"{FILE_GROUP}/{root.stem}.yaml" else None
        return root / name if (root / name).is_file() else None

    def available(self) -> bool:
        return Path(self.path).exists()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path) is not None

    def is_group(self, config_path: str) -> bool:
        if Path(self.path).is_file():
            return config_path in ("", FILE_GROUP)
        return Path(self.path, config_path).is_dir()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        paths = Path(self.path, config_path).glob("*")
        kinds = {path: ObjectType.GROUP if path.is_dir() else ObjectType.CONFIG for path in paths}
        return sorted(path.stem for path, kind in kinds.items() if results_filter in (None, kind))

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        assert path is not None
        with located(f"Cannot read {path}"):
            text = read_text(path)
            package, data = package_of(text), parse_yaml(text)
        key = (package or config_path.rpartition("/")[0]).removeprefix("_global_").strip(".")
        if not key and isinstance(data, dict):  # a heading with nothing under it changes nothing
            data = {name: part for name, part in data.items() if not isinstance(part, EmptyValue)}
            _refuse_option_set_as_a_key(path, data)
        elif key in DEFAULT_OPTIONS and not isinstance(data, dict | None):
            raise ConfigError(f"{path} must hold 'key: value' lines.")
        config = OmegaConf.create(_read(key, data) or {})
        return ConfigResult(self.provider, f"{SCHEME}://{self.path}", config, {"package": package})


def _refuse_option_set_as_a_key(path: Path, data: dict[str, Any]) -> None:
    for group in DEFAULT_OPTIONS:
        if not isinstance(value := data.get(group, {}), dict) and value != MISSING:
            raise ConfigError(
                f"{path} sets {group} to {value}, where 'key: value' lines belong. To choose an "
                f"option, write '- override /{group}: NAME' under 'defaults:'."
            )


def _read(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_read(key, item) for item in value]
    if isinstance(value, dict):
        return {_name(k): _read(f"{key}.{k}".lstrip("."), item) for k, item in value.items()}
    if not isinstance(value, Unquoted):
        return value
    if key.rpartition(".")[2] == "defaults" or ".defaults." in f".{key}":  # these name options
        return None if value.lower() == "null" else str(value)
    # In Hydra's files, yes, no, on and off are booleans.
    if value.lower() in YAML_BOOLEANS and key not in TEXT_KEYS:
        return YAML_BOOLEANS[value.lower()]
    return read_unquoted(key, _YAML_FLOATS.get(value.lower(), value))


def _name(name: Any) -> Any:
    """A mapping may be keyed by numbers."""
    return number if type(number := read_unquoted("", str(name))) is int else name
