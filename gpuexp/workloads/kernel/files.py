"""Turns folders of problems and of candidates into points, and checks their files ahead."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path

from gpuexp.errors import ConfigError, UserCodeError
from gpuexp.referee.loading.folders import (
    BUILT_IN_CANDIDATES,
    candidates_by_problem,
    candidates_in,
    file_and_function,
    find_path,
    problem_name,
    problems_in,
)
from gpuexp.referee.loading.listed import DEFINITION, IS_TEST, TASK, listed_file, shapes_of
from gpuexp.referee.loading.source import Source, require_known_sizes
from gpuexp.results.stored import Option
from gpuexp.support.words import did_you_mean

# Those of torch.compile. Any other is meant for another candidate of the sweep.
_COMPILE_ARGS = ("mode", "dynamic", "fullgraph", "backend", "options")


def cases_of(option: Option, folders: Sequence[str]) -> list[Option]:
    """For each point, the keys that differ from the option's."""
    if not (option["problem"] and option["candidate"]):
        return [{}]
    pairs = _pairs(option, folders)
    return [pair | shape for pair in pairs for shape in _shapes(option | pair, folders)]


def _pairs(option: Option, folders: Sequence[str]) -> list[Option]:
    problem, candidate = option["problem"], option["candidate"]
    found = find_path(problem, folders)
    is_suite = found is not None and found.is_dir() and not listed_file(found)
    problems = _files_in("problem", problem, folders) if is_suite else [problem]
    if Path(problem).name in (TASK, DEFINITION):  # such a problem is named after its folder
        problems = [str(Path(problem).parent)]
    cases: list[Option] = [{} if one == problem else {"problem": one} for one in problems]
    if candidate in BUILT_IN_CANDIDATES:
        taken = _COMPILE_ARGS if candidate == "compile" else ()
        args = {name: value for name, value in option["args"].items() if name in taken}
        return [case | ({} if args == option["args"] else {"args": args}) for case in cases]
    if (folder := find_path(candidate, folders)) is None or not folder.is_dir():
        return cases
    names = [problem_name(one) or "_" for one in problems]
    owned = candidates_by_problem(folder, names)
    if not is_suite and all(folder / file == found for file in owned[names[0]]):
        files = _files_in("candidate", candidate, folders)
        others = [file for file in files if find_path(file, folders) != found]
        return [cases[0] | {"candidate": file} for file in others or files]
    if not any(owned.values()):
        raise ConfigError(
            f"workload.candidate={candidate}: no file there is named after a problem of {problem}. "
            f"Name each as its problem, such as {names[0]}.py."
        )
    # A problem without a candidate keeps a point, since it counts against the share correct.
    return [
        case | {"candidate": str(Path(candidate, file))}
        for case, name in zip(cases, names, strict=True)
        for file in owned[name] or [Path(f"{name}.py")]
    ]


def _shapes(option: Option, folders: Sequence[str]) -> list[Option]:
    """A point for each shape, if the problem lists them."""
    problem, sizes = option["problem"], option["sizes"]
    if not ((path := find_path(problem, folders)) and (file := listed_file(path))):
        return [{}]
    try:
        shapes, known = shapes_of(Source.read(problem, file))
    except Exception:  # the file is broken, and its point says how
        return [{}]
    require_known_sizes(problem, sizes, known, "size", ConfigError)
    # Those that have the given sizes. If none has, the timed ones are changed to have them.
    chosen = [shape for shape in shapes if sizes.items() <= ({IS_TEST: False} | shape).items()]
    changed = [shape | sizes for shape in shapes if not shape.get(IS_TEST)]
    return [{"sizes": shape} for shape in chosen or changed or [sizes]]


def _files_in(key: str, typed: str, folders: Sequence[str]) -> list[str]:
    folder, lister = find_path(typed, folders), problems_in if key == "problem" else candidates_in
    if not (folder and (files := lister(folder))):
        raise ConfigError(f"workload.{key}={typed}: that folder holds no {key}.")
    return [str(typed / file.relative_to(folder)) for file in files]


def check_files(option: Option, folders: Sequence[str], typed: Option | None) -> None:
    """`typed` is the option before its folders were listed. A file's faults cost only its point."""
    _require_sizes(option, _require_file("problem", option["problem"], folders))
    candidate = option["candidate"]
    if candidate in BUILT_IN_CANDIDATES:
        return
    if in_file := file_and_function(candidate):
        # A folder of candidates may have none for this problem.
        is_from_folder = typed is None or candidate != typed["candidate"]
        if not (is_from_folder and Path(candidate).stem == problem_name(option["problem"])):
            _require_file("candidate", in_file[0], folders)
    elif not re.fullmatch(r"\w+([.:]\w+)+", candidate):
        hint = did_you_mean(candidate, [*BUILT_IN_CANDIDATES, *_neighbours(candidate, folders)])
        raise ConfigError(
            f"workload.candidate={candidate}: write FILE.py, FILE.cu, a folder, module.function, "
            f"compile or reference.{hint}"
        )


def _require_file(key: str, typed: str, folders: Sequence[str]) -> Path:
    if (path := find_path(typed, folders)) is None or not (path.is_file() or listed_file(path)):
        hint = did_you_mean(typed, _neighbours(typed, folders))
        raise ConfigError(f"workload.{key}={typed}: there is no such file.{hint}")
    return path


def _neighbours(typed: str, folders: Sequence[str]) -> list[str]:
    parent = Path(typed).parent
    folder = find_path(str(parent), folders)
    return [str(parent / file.name) for file in candidates_in(folder)] if folder else []


def _require_sizes(option: Option, path: Path) -> None:
    """As far as the file's text shows. The point checks again, when the file has run."""
    if not option["sizes"] or listed_file(path):
        return
    try:
        source = Source.read(option["problem"], path)
        tree, known = source.parse(), source.constants()
    except (UserCodeError, OSError):
        return
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    kind = "constant"
    if make := functions.get("make_inputs"):
        if make.args.kwarg or make.decorator_list:
            return
        known = [a.arg for a in (*make.args.args[2:], *make.args.kwonlyargs)] + known
        kind = "keyword of make_inputs, or constant,"
    elif "get_inputs" not in functions:
        return
    require_known_sizes(source.label, option["sizes"], known, kind, ConfigError)
