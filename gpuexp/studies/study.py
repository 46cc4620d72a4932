"""What a study file holds, and the part of it that a sweep's folder keeps."""

import re
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.studies.atlas import Entry, read_atlas
from gpuexp.studies.claim import ATLAS, NAME, Claim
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
