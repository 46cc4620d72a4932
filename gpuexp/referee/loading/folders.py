"""Finds the files of problems and candidates, and pairs them by name. It imports no torch."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuexp.referee.loading.listed import DEFINITION, TASK, listed_file

BUILT_IN_CANDIDATES = ("reference", "compile")
# KernelBench's name for a generated candidate.
_GENERATED = re.compile(r"level_\d+_problem_(\d+)_sample_\d+_kernel")
# Where the shipped studies' experiments/kernels/ lies in a wheel, and in a clone.
_SHIPPED_ROOTS = Path(__file__).parents[2:4]


def find_path(typed: str, folders: Sequence[str]) -> Path | None:
    path, is_shipped = Path(typed).expanduser(), typed.startswith("experiments/")
    places: list[str | Path] = [*folders, *(_SHIPPED_ROOTS if is_shipped else ())]
    return next((found for folder in places if (found := Path(folder, path)).exists()), None)


def file_and_function(candidate: str) -> tuple[str, str | None] | None:
    """Splits mine.py, mine.cu:function or solution.json. None if the candidate is not a file."""
    found = re.fullmatch(r"(.*\.(?:py|cu|json))(?::(\w+))?", candidate, re.DOTALL)
    return (found[1], found[2]) if found else None


def problem_name(problem: str | Path) -> str:
    return re.sub(r"\.(py|json)$", "", Path(problem).name)


def problems_in(folder: Path) -> list[Path]:
    """Those that list their shapes, at any depth. If there is none, its Python files."""
    found = [file.parent for name in (TASK, DEFINITION) for file in folder.rglob(name)]
    found += (file for file in folder.rglob("*.json") if "definitions" in file.resolve().parts[-3:])
    return _in_order(found) or _in_order(folder.glob("*.py"))


def candidates_in(folder: Path) -> list[Path]:
    patterns = ["*.py", "*.cu"]
    if listed_file(folder):  # its other files are the problem's
        patterns = ["submission*.py", "solutions/**/*.py", "solutions/**/*.cu"]
    solutions = (path for path in folder.glob("*.json") if b'"entry_point"' in path.read_bytes())
    return _in_order([*solutions, *(path for one in patterns for path in folder.glob(one))])


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """In numeric order, without those that start with _ or a dot."""
    shown = (path for path in paths if not path.name.startswith(("_", ".")))
    return sorted(shown, key=lambda path: _with_numbers(str(path)))


def _with_numbers(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


class Problems:
    """Finds which problem a candidate solves, from its file's name or its folder's."""

    def __init__(self, stems: Sequence[str], is_suite: bool = True) -> None:
        self._stems, self._is_suite = set(stems), is_suite
        self._by_number = defaultdict[int | None, list[str]](list)
        for stem in stems:
            self._by_number[_number_of(stem)].append(stem)

    def owner_of(self, candidate: Path) -> str | None:
        name = candidate.stem
        if folder := next((part for part in candidate.parts[-2::-1] if part in self._stems), None):
            return folder
        if generated := _GENERATED.fullmatch(name):
            numbered = self._by_number[int(generated[1])]
            return next((stem for stem in numbered if stem.startswith(f"{generated[1]}_")), None)
        starts = (name[: found.start()] for found in re.finditer(r"[_.-]|$", name))
        longest = max((start for start in starts if start in self._stems), key=len, default=None)
        if longest or not self._is_suite:
            return longest  # with a single problem, a number may just count attempts
        number = _number_of(name)
        alike = self._by_number[number]
        return alike[0] if len(alike) == 1 and number is not None else None


def _number_of(stem: str) -> int | None:
    found = re.match(r"([0-9]+)($|[_. -])", stem)
    return int(found[1]) if found else None


def candidates_by_problem(folder: Path, problems: Sequence[str]) -> dict[str, list[Path]]:
    """The candidates' paths within the folder, by the stem of the problem that they solve."""
    inner = (path for stem in problems for path in candidates_in(folder / stem))
    found: dict[str, list[Path]] = {stem: [] for stem in problems}
    known = Problems(problems, is_suite=len(problems) > 1)
    for path in (file.relative_to(folder) for file in (*candidates_in(folder), *inner)):
        if owner := known.owner_of(path):
            found[owner].append(path)
    return found
