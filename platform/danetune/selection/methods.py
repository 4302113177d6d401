"""A method is a fixed configuration, or a searched family represented by its best trial."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from danetune.metrics import Metric
from danetune.runs.journal import Journal
from danetune.runs.records import Fit, StoredModel, ranked
from danetune.selection.baseline import Baseline
from danetune.selection.shipping import Shipping


@dataclass(frozen=True)
class Method:
    """A method on one table. `fits` is the chosen trial, then its ended fits with other seeds."""

    name: str
    fits: list[Fit]

    @property
    def models(self) -> list[StoredModel]:
        return [fit.model for fit in self.fits if fit.model and fit.status != "failed"]

    @property
    def tests(self) -> list[float]:
        scores = (model.test for model in self.models)
        return [score for score in scores if score is not None and np.isfinite(score)]

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.tests)) if self.tests else None

    @property
    def deviation(self) -> float | None:
        return float(np.std(self.tests, ddof=1)) if len(self.tests) > 1 else None


def method_name(fit: Fit) -> str:
    return fit.name or fit.family


def chosen_trials(fits: Iterable[Fit], metric: Metric) -> dict[str, Fit]:
    """Each method's best trial by its validation score."""
    chosen: dict[str, Fit] = {}
    for fit, _ in ranked(fits, metric):
        chosen.setdefault(method_name(fit), fit)
    return chosen


def methods_of(journal: Journal) -> dict[str, Method]:
    """The methods that have a trained model, by name."""
    shipping = Shipping.of(journal.info.settings, journal.info.format_version)
    baseline = Baseline(journal.table, journal.held_out, journal.metric)
    untrained = baseline.untrained(journal.fits.values(), shipping)
    ended = [fit for n, fit in sorted(journal.fits.items()) if fit.ended and n not in untrained]
    seeds = [fit for fit in ended if fit.kind == "seed"]
    return {
        name: Method(name, [trial, *(fit for fit in seeds if fit.parent == trial.number)])
        for name, trial in chosen_trials(ended, journal.metric).items()
    }
