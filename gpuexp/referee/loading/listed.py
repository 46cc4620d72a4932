"""The problems that list their own shapes: GPU MODE's tasks, and definitions in JSON.

SOL-ExecBench and flashinfer-bench share the second form. It imports no torch.
"""

import json
from pathlib import Path
from typing import Any

import yaml

from gpuexp.referee.loading.source import Source
from gpuexp.results.stored import Option

TASK, DEFINITION = "task.yml", "definition.json"
# A size of GPU MODE's shapes. A candidate must be right at a test's, but its time does not count.
IS_TEST = "is_test"


def listed_file(path: Path) -> Path | None:
    """The file that describes the problem at this path, if it is one that lists its shapes."""
    files = (path, path / TASK, path / DEFINITION)
    return next((one for one in files if one.suffix in (".yml", ".json") and one.is_file()), None)


def workloads_of(definition: Path) -> list[dict[str, Any]]:
    """From workload.jsonl beside it, or from its namesake in the dataset's workloads/."""
    head, _, tail = str(definition.resolve().with_suffix(".jsonl")).rpartition("/definitions/")
    places = [definition.with_name("workload.jsonl"), Path(head, "workloads", tail.lstrip("/"))]
    text = next((path.read_text(encoding="utf-8-sig") for path in places if path.is_file()), "")
    lines = (json.loads(line) for line in text.split("\n") if line.strip())
    return [line.get("workload", line) for line in lines]  # flashinfer-bench wraps each in a trace


def numbers_of(workload: dict[str, Any]) -> Option:
    """Its axes and its scalar inputs."""
    scalars = {name: spec["value"] for name, spec in workload["inputs"].items() if "value" in spec}
    return {**workload["axes"], **scalars}


def shapes_of(source: Source) -> tuple[list[Option], list[str]]:
    """The problem's listed shapes, and the names of all sizes that can be set."""
    if source.path.suffix == ".yml":
        task = yaml.safe_load(source.text())
        tests, timed = task.get("tests") or [], task.get("benchmarks") or []
        for shape in (*tests, *timed):
            shape.pop("seed", None)
        shapes = [shape | {IS_TEST: True} for shape in tests if shape not in timed] + timed
        return shapes, list(dict.fromkeys(name for shape in shapes for name in (*shape, IS_TEST)))
    axes = json.loads(source.text())["axes"]
    shapes = list(map(numbers_of, workloads_of(source.path)))
    names = list(dict.fromkeys(name for each in (axes, *shapes) for name in each))
    fixed = {k for k in names if k not in axes and len({shape.get(k) for shape in shapes}) == 1}
    return [{k: size for k, size in shape.items() if k not in fixed} for shape in shapes], names
