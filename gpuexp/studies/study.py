"""What a study file holds, such as figures, tables and labels, and what a sweep keeps of it."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.labels import short_key
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.atlas import Entry, read_atlas
from gpuexp.studies.claim import ATLAS, NAME, Claim
from gpuexp.studies.sections import require_keys_of_kind
from gpuexp.support.words import did_you_mean

# By kind of figure: the required keys, and the optional ones.
_KEYS_BY_KIND = {
    "bars": ("y", "color"),
    "lines": ("x y", "x_title"),
    "scatter": ("x y", "color marker x_title"),
    "heatmap": ("rows columns y", ""),
    "roofline": ("", "color marker"),
    **dict.fromkeys(("timeline", "samples", "latency", "tail"), ("", "")),
}
CITATION = re.compile(rf"\{{({NAME})\}}")
# The words that figures and tables show for a KEY or a KEY=VALUE, where an arm is arm=NAME.
Labels = Mapping[str, str]


@dataclass(frozen=True)
class Setting:
    """A point's value of a key. A study may spell it as it was swept, or as the config holds it."""

    key: str
    text: str
    # Such as 200.0 for 200.
    text_in_config: str = field(compare=False)

    def label(self, labels: Labels) -> str | None:
        as_swept = labels.get(f"{self.key}={self.text}")
        return labels.get(f"{self.key}={self.text_in_config}", as_swept)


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
        require_keys_of_kind(self, _KEYS_BY_KIND)
        if self.kind == "heatmap" and len(self.y) > 1:
            raise ConfigError("A heat map shows one metric. Give each a figure of its own.")


@dataclass(frozen=True)
class TableSpec:
    # Config keys, or `arm`. Each of their values gets a row or a column.
    rows: list[str]
    # Metrics.
    values: list[str]
    columns: list[str] = field(default_factory=list)
    title: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    # The source's figures for the first metric: by a row's value, and then by a column's.
    published: dict[str, Any] = field(default_factory=dict)
    # Adds each row's gain over the row before, and over the first.
    gains: bool = False

    def __post_init__(self) -> None:
        if not (self.rows and self.values):
            raise ConfigError("Give a key under 'rows', and a metric under 'values'.")
        if shared := set(self.rows) & set(self.columns):
            raise ConfigError(f"{shared.pop()} is in both 'rows' and 'columns'. Remove one.")

    def published_at(self, place: Sequence[Setting]) -> float | str | None:
        """`place` has the value of each key in `rows`, and then in `columns`."""
        figures: Any = self.published
        for setting in place:
            by_text = figures if isinstance(figures, dict) else {}
            figures = by_text.get(setting.text_in_config, by_text.get(setting.text))
        return figures if isinstance(figures, int | float | str) else None


@dataclass(frozen=True)
class Derived:
    """A quantity that follows from a point's numbers: a product over a product."""

    name: str
    # Each factor is a number, a metric, a numeric key, or an earlier derived quantity.
    multiply: list[float | str]
    divide: list[float | str] = field(default_factory=list)
    unit: str = ""
    title: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z]\w{0,99}", self.name, re.ASCII):
            raise ConfigError("A name is letters, digits and '_'. Put other text in 'title'.")
        if not self.inputs:
            raise ConfigError("It names no metric or key. Put one under 'multiply' or 'divide'.")
        if 0 in self.divide:
            raise ConfigError("It divides by 0. Correct 'divide'.")

    @property
    def inputs(self) -> list[str]:
        return [factor for factor in (*self.multiply, *self.divide) if isinstance(factor, str)]

    @property
    def metric(self) -> Metric:
        # It may suit only some arms, so the study's own tables decide where it shows.
        return Metric(self.name, unit=self.unit, title=self.title, shown="never")

    def value_from(self, settings: Mapping[str, Any], metrics: Mapping[str, float]) -> float:
        def number(factor: float | str) -> float:
            known = settings.get(factor) if isinstance(factor, str) else factor
            return known if isinstance(known, int | float) else metrics[str(factor)]

        return math.prod(map(number, self.multiply)) / math.prod(map(number, self.divide))


def key_label(labels: Labels, key: str, keys: Sequence[str]) -> str:
    return labels.get(key) or short_key(key, keys)


def require_distinct(labels: Labels, names: Iterable[str]) -> None:
    """Refuses equal labels, which would merge two lines or two columns."""
    first_with: dict[str, str] = {}
    for name in names:
        label = labels.get(name, name.partition("=")[2] or name)
        if (first := first_with.setdefault(label, name)) != name:
            raise ConfigError(f"{first} and {name} would both read '{label}'. Change one.")


@dataclass(frozen=True)
class Overall:
    """The first words of the answer, by the worst verdict of any claim that applies."""

    holds: str
    fails: str
    inconclusive: str


@dataclass(frozen=True)
class _Common:
    """What a study asks and claims, which its file and its stored form have in common."""

    question: str
    source: str | None = None
    # Sentences, in which {name} stands for what that claim measured.
    answer: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    figures: list[FigureSpec] = field(default_factory=list)
    _: KW_ONLY
    tables: list[TableSpec] = field(default_factory=list)
    derived: list[Derived] = field(default_factory=list)
    overall: Overall | None = None
    # What figures and tables call an arm, a key or a KEY=VALUE.
    labels: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [claim.name for claim in self.claims]
        for name in names:
            if names.count(name) > 1:
                raise ConfigError(f"Two claims are named '{name}'. Rename one.")
        for cited in CITATION.findall(" ".join(self.answer)):
            if cited not in names:
                hint = did_you_mean(cited, names)
                raise ConfigError(f"The answer cites {{{cited}}}, which is not a claim.{hint}")
        for claim in self.claims:
            for name in claim.explained_by:
                if name not in names or name == claim.name:
                    raise ConfigError(
                        f"claim {claim.name}: explained_by names '{name}', which is not another "
                        f"claim.{did_you_mean(name, names)}"
                    )


@dataclass(frozen=True)
class StudyFile(_Common):
    sweep: dict[str, Any] = field(default_factory=dict)
    arms: dict[str, Any] = field(default_factory=dict)
    quick: dict[str, Any] = field(default_factory=dict)
    quick_cpu: dict[str, Any] = field(default_factory=dict)
    # The metrics that the study's own plugins report.
    metrics: list[str] = field(default_factory=list)
    # A selection, KEY=VALUE or an arm's name.
    baseline: dict[str, Any] | str | None = None
    # Arms, each of which has the settings of those before it too.
    ladder: dict[str, Any] = field(default_factory=dict)
    # The arms that run once on each GPU.
    each_gpu: list[str] = field(default_factory=list)

    @property
    def stored_fields(self) -> dict[str, Any]:
        """The fields of a Study that come from its file, once `References` has checked that."""
        common = {one.name: getattr(self, one.name) for one in fields(_Common)}
        needs_atlas = any(claim.relative_to == ATLAS for claim in self.claims)
        return common | {"baseline": self.baseline, "atlas": read_atlas() if needs_atlas else []}


@dataclass(frozen=True, kw_only=True)
class Study(_Common):
    """A study as it was run: enough to judge its claims and draw its report without the file."""

    name: str
    # Each arm's name, and what it is about.
    arms: dict[str, Any] = field(default_factory=dict)
    quick: bool = False
    # Overrides that replaced the study's settings, and those that only left points out.
    changed: list[str] = field(default_factory=list)
    narrowed: list[str] = field(default_factory=list)
    # The claims that cover a point that was left out.
    cut_claims: list[str] = field(default_factory=list)
    text: str = ""
    # Selects the points against which the speed-ups of the others are computed.
    baseline: dict[str, Any] = field(default_factory=dict)
    # If an edited file was applied to stored results: the report's note about that.
    edited: str = ""
    has_other_settings: bool = False
    # The quick form had settings of its own for a CPU.
    is_cpu_form: bool = False
    # The atlas as it was when the study ran, if a claim refers to it.
    atlas: list[Entry] = field(default_factory=list)
    # If an edited file was applied: the claims about points that were not measured, and why.
    unmeasured_claims: dict[str, Any] = field(default_factory=dict)

    @property
    def departure(self) -> str | None:
        """How the run differs from the file. It completes the sentence "This run ..."."""
        if self.quick:
            return "is the quick form"
        if self.changed:
            return f"has {' '.join(self.changed)}"
        return "had other settings" if self.has_other_settings else None
