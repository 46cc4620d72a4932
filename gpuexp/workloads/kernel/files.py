"""Turns folders of problems and of candidates into points, and checks their files ahead."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gpuexp.errors import ConfigError, UserCodeError
from gpuexp.referee.loading.folders import (
    BUILT_IN_CANDIDATES,
    candidates_by_problem,
    file_and_function,
    find_path,
    python_files,
)
from gpuexp.referee.loading.source import Source, unknown_size
from gpuexp.results.stored import Option
from gpuexp.support.words import did_you_mean

# Those of torch.compile. Any other is meant for another candidate of the sweep.
_COMPILE_ARGS = ("mode", "dynamic", "fullgraph", "backend", "options")


def cases_of(option: Option, folders: Sequence[str]) -> list[Option]:
    """For each point, the keys that differ from the option's."""
    problem, candidate = option["problem"], option["candidate"]
    if not (problem and candidate):
        return [{}]
    is_suite = (found := find_path(problem, folders)) is not None and found.is_dir()
    problems = _files_in("problem", problem, folders) if is_suite else [problem]
    cases: list[Option] = [{"problem": one} if is_suite else {} for one in problems]
    if candidate in BUILT_IN_CANDIDATES:
        taken = _COMPILE_ARGS if candidate == "compile" else ()
        args = {name: value for name, value in option["args"].items() if name in taken}
        return [case | ({} if args == option["args"] else {"args": args}) for case in cases]
    if (folder := find_path(candidate, folders)) is None or not folder.is_dir():
        return cases
    owned = candidates_by_problem(folder, [Path(one).stem for one in problems])
    if not any(owned.values()):
        files = _files_in("candidate", candidate, folders)
        if not is_suite:
            return [{"candidate": file} for file in files]
        raise ConfigError(
            f"workload.candidate={candidate}: no file there is named after a problem of {problem}. "
            f"Name each as its problem, such as {Path(problems[0]).name}."
        )
    # A problem without a candidate keeps a point, since it counts against the share correct.
    return [
        case | {"candidate": str(Path(candidate, file))}
        for case, one in zip(cases, map(Path, problems), strict=True)
        for file in owned[one.stem] or [Path(one.name)]
    ]


def _files_in(key: str, typed: str, folders: Sequence[str]) -> list[str]:
    folder = find_path(typed, folders)
    if not (folder and (files := python_files(folder))):
        raise ConfigError(f"workload.{key}={typed}: that folder holds no Python file.")
    return [str(Path(typed, file.name)) for file in files]


def function_named(candidate: str | None) -> dict[str, str]:
    if candidate is None or candidate in BUILT_IN_CANDIDATES or file_and_function(candidate):
        return {}
    return {"candidate": candidate}


def check_files(option: Option, folders: Sequence[str], typed: Option | None) -> None:
    """`typed` is the option before its folders were listed. A file's faults cost only its point."""
    _require_sizes(option, _require_file("problem", option["problem"], folders))
    candidate = option["candidate"]
    if candidate in BUILT_IN_CANDIDATES:
        return
    if in_file := file_and_function(candidate):
        # A folder of candidates may have none for this problem.
        is_from_folder = typed is None or candidate != typed["candidate"]
        if not (is_from_folder and Path(candidate).name == Path(option["problem"]).name):
            _require_file("candidate", in_file[0], folders)
    elif not re.fullmatch(r"\w+([.:]\w+)+", candidate):
        hint = did_you_mean(candidate, [*BUILT_IN_CANDIDATES, *_neighbours(candidate, folders)])
        raise ConfigError(
            f"workload.candidate={candidate}: write FILE.py, a folder, module.function, compile "
            f"or reference.{hint}"
        )


def _require_file(key: str, typed: str, folders: Sequence[str]) -> Path:
    if (path := find_path(typed, folders)) is None or not path.is_file():
        hint = did_you_mean(typed, _neighbours(typed, folders))
        raise ConfigError(f"workload.{key}={typed}: there is no such file.{hint}")
    return path


def _neighbours(typed: str, folders: Sequence[str]) -> list[str]:
    parent = Path(typed).parent
    folder = find_path(str(parent), folders)
    return [str(parent / file.name) for file in python_files(folder)] if folder else []


def _require_sizes(option: Option, path: Path) -> None:
    """As far as the file's text shows. The point checks again, when the file has run."""
    if not option["sizes"]:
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
    for name in (name for name in option["sizes"] if name not in known):
        raise ConfigError(unknown_size(source.label, name, known, kind))


def is_in_kernelbench_form(problem: str, folders: Sequence[str]) -> bool:
    path = find_path(problem, folders)
    with suppress(OSError):
        functions = re.findall(rb"(?m)^def (\w+)", path.read_bytes()) if path else []
        return b"get_inputs" in functions and b"make_inputs" not in functions
    return False
