"""What a study file holds, and the part of it that a sweep's folder keeps."""

import re
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.studies.atlas import Entry
from gpuexp.studies.claim import NAME, Claim
from gpuexp.studies.layout import Derived, FigureSpec, TableSpec
from gpuexp.support.words import did_you_mean

CITATION = re.compile(rf"\{{({NAME})\}}")


@dataclass(frozen=True)
class Overall:
    """The first words of the answer, by the worst verdict of any claim that applies."""

    holds: str
    fails: str
    inconclusive: str


@dataclass(frozen=True)
class _Inquiry:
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
                raise ConfigError(
                    f"The answer cites {{{cited}}}, which is no claim.{did_you_mean(cited, names)}"
                )
        for claim in self.claims:
            for name in claim.explained_by:
                if name not in names or name == claim.name:
                    raise ConfigError(
                        f"claim {claim.name}: explained_by names '{name}', which is no other "
                        f"claim.{did_you_mean(name, names)}"
                    )

    @property
    def inquiry(self) -> dict[str, Any]:
        """These fields by name, to carry them from a file to its stored form."""
        return {one.name: getattr(self, one.name) for one in fields(_Inquiry)}


@dataclass(frozen=True)
class StudyFile(_Inquiry):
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


@dataclass(frozen=True, kw_only=True)
class Study(_Inquiry):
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
    # The selection over which every other point gets a speed-up.
    baseline: dict[str, Any] = field(default_factory=dict)
    # If the file was laid over results that had been stored: what the report says of that.
    edited: str = ""
    has_other_settings: bool = False
    # The quick form had settings of its own for a CPU.
    is_cpu_form: bool = False
    # As it was when the study ran, if a claim refers to it.
    atlas: list[Entry] = field(default_factory=list)
    # If the file was laid over stored results: the claims about other points than those, and why.
    unmeasured_claims: dict[str, Any] = field(default_factory=dict)

    @property
    def departure(self) -> str | None:
        """How the run's settings differ from those in the file, to follow "this run"."""
        if self.quick:
            return "is the quick form"
        if self.changed:
            return f"has {' '.join(self.changed)}"
        return "had other settings" if self.has_other_settings else None
