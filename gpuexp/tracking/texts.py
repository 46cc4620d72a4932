"""What people read of a run: its name, and a sweep's description."""

import re
from collections.abc import Sequence
from datetime import datetime

from gpuexp.analysis.descriptions import sweep_title
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.labels import short_settings
from gpuexp.tracking.fields import MAX_VALUE_LENGTH

_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&!]")


def sweep_run_name(sweep: SweepFolder) -> str:
    """The time comes last, since the UI cuts a long name off."""
    plan = sweep.plan
    subject = sweep.given_name or (plan["study"] or {}).get("name") or sweep_title(plan)
    return f"{subject} · {datetime.fromisoformat(plan['created']):%Y-%m-%d %H:%M:%S}"


def point_run_names(sweep: SweepFolder) -> dict[str, str]:
    """By the points' folders."""
    points, names = sweep.plan["points"], {}
    for point, short in zip(points, short_settings(points), strict=True):
        name = " ".join(filter(None, [point["arm"], *short.values()])) or point["label"]
        repeat = f" #{point['repeat']}" if sweep.settings["repeats"] != 1 else ""
        names[point["folder"]] = name + repeat
    return names


def as_description(sentences: Sequence[str]) -> str:
    """The UI renders it as Markdown, and users' text must stay text."""
    escaped = (_MARKDOWN.sub(lambda found: f"&#{ord(found[0])};", text) for text in sentences)
    return "\n\n".join(escaped)[:MAX_VALUE_LENGTH]
