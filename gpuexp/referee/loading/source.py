"""Reads and runs a user's Python file, with some of its constants changed. It imports no torch."""

import ast
import hashlib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.support.words import did_you_mean, without_cuda_advice

_HASH_DIGITS = 12
_SETTINGS = "__gpuexp_settings__"


@dataclass(frozen=True)
class Source:
    # As the user typed it.
    label: str
    path: Path
    content: bytes

    @classmethod
    def read(cls, label: str, path: Path) -> "Source":
        return cls(label, path.absolute(), path.read_bytes())

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:_HASH_DIGITS]

    def text(self) -> str:
        if b"\0" in self.content:
            raise UserCodeError(
                f"{self.label} contains null bytes, as UTF-16 does. Save it as UTF-8."
            )
        return self.content.decode("utf-8-sig", errors="replace")

    def parse(self) -> ast.Module:
        self.text()  # which refuses UTF-16. Python itself reads a declared encoding
        try:
            return ast.parse(self.content, str(self.path))
        except SyntaxError as error:
            line = f", line {error.lineno}" if error.lineno else ""
            quoted = f": {error.text.strip()}" if error.text and error.text.strip() else ""
            raise UserCodeError(
                f"{self.label}{line}: {type(error).__name__}: {error.msg}{quoted}",
                kind="compile",
                line=error.lineno,
            ) from None

    def constants(self) -> list[str]:
        """The names that its top level assigns to."""
        return list(dict.fromkeys(name for node in self.parse().body for name in _assigned(node)))

    def run(
        self, role: str, settings: Mapping[str, Any], names: Mapping[str, Any] | None = None
    ) -> ModuleType:
        """Runs the file. A setting replaces its constant at once, so derived constants follow."""
        tree = self.parse()
        tree.body = [each for node in tree.body for each in _with_settings(node, settings)]
        module = ModuleType(f"{role}_{re.sub(r'[^0-9A-Za-z]', '_', self.path.stem)}")
        vars(module).update(names or {})
        module.__file__, vars(module)[_SETTINGS] = str(self.path), settings
        sys.modules[module.__name__] = module  # Triton and torch.compile look for it there
        if str(self.path.parent) not in sys.path:  # so that it can import files beside it
            sys.path.append(str(self.path.parent))
        with blamed_on(self.label, "while it was imported", self.path):
            exec(compile(tree, str(self.path), "exec", dont_inherit=True), vars(module))
        return module


def _assigned(node: ast.stmt) -> list[str]:
    if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    names = (inner for target in targets for inner in ast.walk(target))
    return [n.id for n in names if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


def _with_settings(node: ast.stmt, settings: Mapping[str, Any]) -> Iterator[ast.stmt]:
    yield node
    for name in (name for name in _assigned(node) if name in settings):
        [setting] = ast.parse(f"{name} = {_SETTINGS}[{name!r}]").body
        yield ast.increment_lineno(setting, node.lineno - 1)


def require_known_sizes(
    label: str, names: Iterable[str], known: list[str], kind: str, error: type[Exception]
) -> None:
    for name in (name for name in names if name not in known):
        hint = f"{did_you_mean(name, known)} It has {', '.join(known) or 'none'}."
        raise error(f"workload.sizes.{name}: {label} has no {kind} '{name}'.{hint}")


@contextmanager
def blamed_on(label: str, when: str, path: Path | None = None) -> Iterator[None]:
    """Turns an exception into a UserCodeError that says whose code failed, where and when."""
    try:
        yield
    except UserCodeError as error:
        error.fields.setdefault("source", label)
        raise
    except (UnsupportedError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        if type(error).__name__ == "OutOfMemoryError":  # torch's, which has its own status
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if path and frame.filename == str(path)]
        place = f"{label}, line {lines[-1]}," if lines else label
        text = without_cuda_advice(str(error))
        message = f"{place} failed {when}: {type(error).__name__}: {text}"
        raise UserCodeError(message, source=label, line=lines[-1] if lines else None) from error
