"""A figure as a study asks for it."""

from dataclasses import dataclass, field
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.planning.studies.sections import require_keys_of_kind

# By kind: the keys that a figure must have, and those that it may have.
_NEEDS = {
    "bars": "y",
    "lines": "x y",
    "scatter": "x y",
    "heatmap": "rows columns y",
    "roofline": "",
    "timeline": "",
    "samples": "",
    "latency": "",
    "tail": "",
}
_TAKES = {
    "bars": "color",
    "lines": "x_title",
    "scatter": "color marker x_title",
    "heatmap": "",
    "roofline": "color marker",
    "timeline": "",
    "samples": "",
    "latency": "",
    "tail": "",
}


@dataclass(frozen=True)
class FigureSpec:
    kind: str
    title: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    x: str | None = None
    y: list[str] = field(default_factory=list)
    color: str | None = None
    marker: str | None = None
    rows: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    x_title: str | None = None

    def __post_init__(self) -> None:
        require_keys_of_kind(self, _NEEDS, _TAKES)
        if self.kind == "heatmap" and len(self.y) > 1:
            raise ConfigError("A heat map shows one metric. Give each a figure of its own.")
