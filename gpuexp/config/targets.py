"""Catches a mistyped `_target_` or factory without importing the user's code."""

import importlib.util
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.support.words import did_you_mean

_DOTTED_NAME = re.compile(r"\w+(\.\w+)*[.:]\w+(\.\w+)*")
# A module that uses one of these may define names that its text does not show.
_DYNAMIC = re.compile(r"import \*|__getattr__|globals\(|vars\(|setattr\(|exec\(|sys\.modules")


def import_folders(config_dirs: Sequence[Path]) -> list[str]:
    """The folders searched for the user's code, before the installed packages."""
    return [os.getcwd(), *map(str, config_dirs)]


class TargetChecker:
    def __init__(self, folders: Sequence[str], is_on: bool = True) -> None:
        self.folders = list(folders)
        self.check = cache(self._check if is_on else lambda key, target: None)

    def _check(self, key: str, target: str) -> None:
        if not _DOTTED_NAME.fullmatch(target):
            raise ConfigError(f"{key}={target}: write it as module.name, without a path or '.py'.")
        module, *names = re.split(r"[.:]", target)
        if module == "__main__":
            raise ConfigError(
                f"{key}={target}: points run in their own process, which never imports your "
                "script. Move the function into a module, or use gpuexp.measure(step)."
            )
        spec = self._find_module(module)
        if spec is None:
            nearby = [found.name for found in pkgutil.iter_modules(self.folders)]
            raise ConfigError(
                f"{key}={target}: there is no module '{module}' in the current folder or "
                f"among the installed packages.{did_you_mean(module, nearby)}"
            )
        while len(names) > 1 and spec.submodule_search_locations:
            inner = PathFinder.find_spec(names[0], list(spec.submodule_search_locations))
            if inner is None:
                break
            spec, names = inner, names[1:]
        if (path := Path(spec.origin or "")).suffix == ".py" and path.is_file():
            source, name = path.read_text(errors="replace"), names[0]
            if name not in re.findall(r"\w+", source) and not _DYNAMIC.search(source):
                hint = did_you_mean(name, re.findall(r"^(?:def|class) (\w+)", source, re.MULTILINE))
                raise ConfigError(f"{key}={target}: {path} has no '{name}'.{hint}")

    def _find_module(self, name: str) -> ModuleSpec | None:
        importlib.invalidate_caches()
        spec = PathFinder.find_spec(name, [*self.folders, *sys.path])
        if spec and spec.origin:  # an installed package wins over a plain folder of that name
            return spec
        try:
            return importlib.util.find_spec(name) or spec
        except ValueError:  # imported already, but from no file
            return None
