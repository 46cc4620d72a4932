"""Finds the files of problems and candidates, and which belong together. It needs no torch."""

import re
from collections.abc import Sequence
from pathlib import Path

BUILT_IN_CANDIDATES = ("reference", "compile")
# As KernelBench names the files that a model has written.
_GENERATED = re.compile(r"level_\d+_problem_(\d+)_sample_\d+_kernel")


def find_path(typed: str, folders: Sequence[str]) -> Path | None:
    path = Path(typed).expanduser()
    return next((found for folder in folders if (found := Path(folder, path)).exists()), None)


def file_and_function(candidate: str) -> tuple[str, str | None] | None:
    """For mine.py or mine.py:function. None for a candidate that is no file."""
    found = re.fullmatch(r"(.*\.py)(?::(\w+))?", candidate, re.DOTALL)
    return (found[1], found[2]) if found else None


def python_files(folder: Path) -> list[Path]:
    """In the order of their numbers. A name that starts with _ or . is a helper's."""
    files = (path for path in folder.glob("*.py") if not path.name.startswith(("_", ".")))
    return sorted(files, key=lambda path: _with_numbers(path.name))


def _with_numbers(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def owner_of(candidate: Path, problems: Sequence[str], is_suite: bool = True) -> str | None:
    """Of these problems' stems, the one that a candidate's name or its folder's is made from."""
    if candidate.parent.name in problems:
        return candidate.parent.name
    if generated := _GENERATED.fullmatch(candidate.stem):
        return next((stem for stem in problems if stem.startswith(f"{generated[1]}_")), None)
    starts = (s for s in problems if re.match(rf"{re.escape(s)}($|[_.-])", candidate.stem))
    if (longest := max(starts, key=len, default=None)) or not is_suite:
        return longest  # the tries at a single problem may have numbers of their own
    alike = [stem for stem in problems if _number_of(stem) == _number_of(candidate.stem)]
    return alike[0] if len(alike) == 1 and _number_of(candidate.stem) is not None else None


def _number_of(stem: str) -> int | None:
    found = re.match(r"([0-9]+)($|[_. -])", stem)
    return int(found[1]) if found else None


def candidates_by_problem(folder: Path, problems: Sequence[str]) -> dict[str, list[Path]]:
    """Paths within the folder, by the stem of the problem that each solves."""
    inner = (path for stem in problems for path in python_files(folder / stem))
    found: dict[str, list[Path]] = {stem: [] for stem in problems}
    for path in (file.relative_to(folder) for file in (*python_files(folder), *inner)):
        if owner := owner_of(path, problems, is_suite=len(problems) > 1):
            found[owner].append(path)
    return found
