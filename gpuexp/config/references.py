"""Checks what a study's claims and figures refer to, before anything runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gpuexp.config.catalog import Catalog
from gpuexp.config.claim import Claim
from gpuexp.config.figure import FigureSpec
from gpuexp.config.selection import Selection, canonical_values, selection_text
from gpuexp.config.suggest import did_you_mean
from gpuexp.errors import ConfigError
from gpuexp.results.metrics import METRICS
from gpuexp.results.record import flat_keys

# The worker settles these.
_UNDECIDED = (None, "auto")


@dataclass(frozen=True)
class References:
    catalog: Catalog
    arms: Collection[str]
    own_metrics: Sequence[str]
    # The flat config of each point, with its arm.
    settings: Sequence[dict[str, Any]]
    # A quick or a changed study may lack the points that its file refers to.
    is_whole: bool

    def checked_claim(self, claim: Claim) -> Claim:
        """With each selection's values as a config holds them."""
        for metric in filter(None, (claim.metric, claim.to_metric)):
            self._require_metric(metric)
        self._require_quantities(claim.x)
        where, of, to = map(self._selection, (claim.where, claim.of, claim.to))
        claim = replace(claim, where=where, of=of, to=to)
        for selection in claim.selections:
            self._require_a_point(selection)
        return claim

    def checked_figure(self, figure: FigureSpec) -> FigureSpec:
        for metric in figure.y:
            self._require_metric(metric)
        self._require_quantities(figure.x, figure.color, figure.marker)
        where = self._selection(figure.where)
        self._require_a_point(where)
        return replace(figure, where=where)

    @cached_property
    def _keys(self) -> set[str]:
        return {key for settings in self.settings for key in settings}

    def _is_key(self, name: str) -> bool:
        in_a_group = name.partition(".")[0] in self.catalog.files
        return name in self._keys or (in_a_group and not self.is_whole)

    def _require_metric(self, name: str) -> None:
        known = [*METRICS, *self.own_metrics]
        if name not in known:
            raise ConfigError(
                f"There is no metric '{name}'.{did_you_mean(name, known)} 'gpuexp list metrics' "
                "shows all. Declare a plugin's own under 'metrics:'."
            )

    def _require_quantities(self, *names: str | None) -> None:
        metrics = [*METRICS, *self.own_metrics]
        for name in filter(None, names):
            if name not in metrics and not self._is_key(name):
                hint = did_you_mean(name, [*metrics, *sorted(self._keys)])
                raise ConfigError(f"'{name}' is neither a metric nor a key of any point.{hint}")

    def _selection(self, typed: dict[str, Any]) -> dict[str, list[Any]]:
        flat = flat_keys(typed)
        for key in flat:
            if not self._is_key(key):
                hint = did_you_mean(key, sorted(self._keys))
                raise ConfigError(f"No point has the key '{key}'.{hint}")
        return {
            k: canonical_values(k, values, self.catalog, self.arms) for k, values in flat.items()
        }

    def _require_a_point(self, selection: Selection) -> None:
        def may_have(settings: dict[str, Any], key: str) -> bool:
            return key in settings and settings[key] in (*selection[key], *_UNDECIDED)

        if self.is_whole and not any(all(may_have(s, k) for k in selection) for s in self.settings):
            raise ConfigError(
                f"No point of the study has {selection_text(selection)}. "
                "Correct the selection, or add the point to the sweep."
            )
