"""Chooses which point of a grid to try next, with Optuna's ask and tell."""

import random
import warnings
from collections.abc import Sequence

import numpy
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning

from gpuexp.results.stored import Settings

_RANDOM_TRIALS = 8


class Search:
    """Each key's values are numbered. Numbers keep their order, so that neighbours are similar."""

    def __init__(self, grid: Sequence[Settings], seed: int) -> None:
        keys = dict.fromkeys(key for point in grid for key in point)
        self._distributions: dict[str, BaseDistribution] = {}
        columns, is_ordered = [], []
        for key in keys:
            values = [point.get(key) for point in grid]
            is_ordered.append(all(type(value) in (int, float) for value in values))
            texts = dict.fromkeys(map(repr, sorted(values) if is_ordered[-1] else values))  # type: ignore[type-var]
            numbers = {text: number for number, text in enumerate(texts)}
            columns.append([numbers[repr(value)] for value in values])
            self._distributions[key] = (
                IntDistribution(0, len(numbers) - 1)
                if is_ordered[-1]
                else CategoricalDistribution(range(len(numbers)))
            )
        self._grid, self._is_ordered = numpy.array(columns).T, numpy.array(is_ordered)
        self._is_tried = numpy.zeros(len(grid), dtype=bool)
        self._chance = random.Random(seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS, seed=seed, multivariate=True
            )
        self._study = optuna.create_study(sampler=sampler)

    def ask(self) -> int:
        """The index of a point that has not been tried."""
        trial = self._study.ask(self._distributions)
        wanted = numpy.array([trial.params[key] for key in self._distributions])
        # The point may have been tried, or be missing from the grid. `tell` says which one ran.
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        steps = abs(self._grid - wanted)
        distances = numpy.where(self._is_ordered, steps, steps > 0).sum(axis=1)
        nearest = distances == distances[~self._is_tried].min()
        return int(self._chance.choice(numpy.flatnonzero(nearest & ~self._is_tried).tolist()))

    def tell(self, index: int, loss: float) -> None:
        """An infinite loss steers the search away from a point that failed."""
        self._is_tried[index] = True
        numbers = map(int, self._grid[index])
        self._study.enqueue_trial(dict(zip(self._distributions, numbers, strict=True)))
        self._study.tell(self._study.ask(self._distributions), loss)
