"""Finds the sweep that a path refers to: its own folder, its name, or a folder of sweeps."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.support.words import did_you_mean

PLAN_FILE = "plan.json"
_DEFAULT_OUTPUT_DIR = Path("outputs")
# The creation time is among the first keys of plan.json.
_CREATED, _HEAD_BYTES = re.compile(rb'"created": "([^"]+)"'), 256
_POINTS_FILES = "[0-9]*/result.json"
_STARTS_WITH_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def locate_sweep(path: Path) -> Path:
    if path.name == PLAN_FILE and path.is_file():
        return path.parent
    named = _DEFAULT_OUTPUT_DIR / path
    if len(path.parts) == 1 and not path.exists() and named.exists():
        path = named
    if (path / PLAN_FILE).is_file():
        return path.parent / os.readlink(path) if _is_name(path) else path
    if inner := sweep_paths(path):
        if later := [one for one in planless_sweeps(path) if is_later(one, inner[-1])]:
            raise ConfigError(
                f"The latest sweep in {path}, {later[-1].name}, has no {PLAN_FILE}. Restore that "
                f"file, or name an earlier sweep, such as {inner[-1]}."
            )
        return inner[-1]
    if path.exists():
        raise ConfigError(
            f"{path} is not a sweep's folder: it has no {PLAN_FILE}, and no sweep lies in it."
        )
    beside = [*path.parent.glob(f"*/{PLAN_FILE}"), *named.parent.glob(f"*/{PLAN_FILE}")]
    hint = did_you_mean(path.name, (plan.parent.name for plan in beside))
    raise ConfigError(f"{path} is not a sweep's folder: it does not exist.{hint}")


def holds_sweeps(path: Path) -> bool:
    return not (path / PLAN_FILE).is_file() and any(path.glob(f"*/{PLAN_FILE}"))


def sweep_paths(output_dir: Path) -> list[Path]:
    """Oldest first."""
    plans = [plan for plan in output_dir.glob(f"*/{PLAN_FILE}") if not _is_name(plan.parent)]
    plans.sort(key=lambda plan: (created_at(plan.parent).timestamp(), plan.stat().st_mtime, plan))
    return [plan.parent for plan in plans]


def planless_sweeps(output_dir: Path) -> list[Path]:
    """The folders that contain results of points, but no plan.json."""
    folders = (path for path in sorted(output_dir.iterdir()) if not _is_name(path))
    return [p for p in folders if not (p / PLAN_FILE).is_file() and any(p.glob(_POINTS_FILES))]


def is_later(planless: Path, sweep: Path) -> bool:
    if all(_STARTS_WITH_DATE.match(path.name) for path in (planless, sweep)):
        return planless.name > sweep.name
    written_s = max(path.stat().st_mtime for path in planless.glob(_POINTS_FILES))
    return written_s > created_at(sweep).timestamp()


def created_at(sweep: Path) -> datetime:
    """Prefers the date in the plan, since copying a folder changes the times of its files."""
    plan = sweep / PLAN_FILE
    with suppress(OSError, ValueError), plan.open("rb") as file:
        if found := _CREATED.search(file.read(_HEAD_BYTES)):
            return datetime.fromisoformat(found[1].decode())
    return datetime.fromtimestamp(plan.stat().st_mtime)


def _is_name(path: Path) -> bool:
    """A sweep's name is a link to a folder beside it."""
    return path.is_symlink() and len(Path(os.readlink(path)).parts) == 1


def require_free_name(output_dir: Path, name: str) -> None:
    path = output_dir / name
    is_ours = _is_name(path) and ((path / PLAN_FILE).is_file() or not path.exists())
    if os.path.lexists(path) and not is_ours:
        raise ConfigError(f"sweep_name={name}: {path} exists. Move it, or choose another name.")


def give_name(sweep_dir: Path, name: str) -> None:
    """Points the link at this sweep. An earlier sweep of that name keeps its folder."""
    link = sweep_dir.with_name(f".{sweep_dir.name}.link")
    link.symlink_to(sweep_dir.name)
    link.replace(sweep_dir.with_name(name))
