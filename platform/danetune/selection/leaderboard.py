"""Each family's best model and their ensemble, with scores. The test rows influence no choice."""

from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from danetune.metrics import Labels, find_metric
from danetune.runs.journal import Journal
from danetune.runs.records import Fit, ranked
from danetune.selection.bags import find_bags, model_of
from danetune.selection.blending import Blend, Blender
from danetune.selection.calibration import fit_output
from danetune.selection.entries import (
    BEST,
    CONSTANT,
    ENSEMBLE,
    Ensemble,
    Entry,
    Leader,
    Saved,
    members_key,
)
from danetune.selection.intervals import Bootstrap, bootstrap
from danetune.tables.dataset import FOLD, TEST
from danetune.tables.splits import VALID


class Leaderboard:
    """A live view of a journal. A model is calibrated and scored once, on becoming a leader."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._leaders: dict[str, Leader] = {}
        self._ensemble: tuple[list[int], Ensemble | None] = [], None
        held_out, table = journal.held_out, journal.table
        self._blender = Blender(
            table, held_out, journal.metric, lambda model: journal.predictions(model)["valid"]
        )
        splits = {"valid": VALID, "test": TEST}
        self.rows = {name: held_out.filter(pc.field(FOLD) == k) for name, k in splits.items()}
        self.labels = {
            name: Labels.of(rows, table.target.positive) for name, rows in self.rows.items()
        }

    def leaders(self) -> list[Leader]:
        """Each family's best, best first by the validation score."""
        journal = self.journal
        leading: dict[str, Fit] = {}
        for fit, _ in ranked(journal.fits.values(), journal.metric):
            leading.setdefault(fit.family, fit)
        bags = find_bags(journal.fits.values(), journal.metric, journal.table)
        refits = {bag.base.number: bag.refit for bag in bags}
        cached, self._leaders = self._leaders, {}
        for fit in leading.values():
            key = model_of((refit := refits.get(fit.number)) or fit).key
            self._leaders[key] = cached.get(key) or self.leader(fit, refit)
        return sorted(self._leaders.values(), key=lambda e: journal.metric.loss(e.scores["valid"]))

    def ensemble(self) -> Ensemble | None:
        """None if it would have one member, or if a single model is significantly better.

        Within noise the ensemble is kept: the best of many scores on one fold is optimistic, and
        one fold cannot show the gain from bagging.
        """
        journal = self.journal
        if journal.info.settings.grid:
            return None
        bags = find_bags(journal.fits.values(), journal.metric, journal.table)
        state = [fit.number for bag in bags for fit in (bag.base, *bag.delivered)]
        if state != self._ensemble[0]:
            self._ensemble = state, self._blended(self._blender.blend(bags))
        if (ensemble := self._ensemble[1]) is None:
            return None
        best_single, loss = self.leaders()[0], journal.metric.loss
        if loss(ensemble.scores["valid"]) <= loss(best_single.scores["valid"]):
            return ensemble
        low, high = (
            self.resampled(ensemble, "valid") - self.resampled(best_single, "valid")
        ).interval()
        return ensemble if low <= 0 <= high else None

    def entries(self) -> list[Leader | Ensemble]:
        """The ensemble, if there is one, and the leaders. The first is `models/best`."""
        return [*filter(None, [self.ensemble()]), *self.leaders()]

    def models(self) -> dict[str, Leader | Ensemble]:
        """What `models/` holds, by folder."""
        entries = self.entries()
        named = {entry.name: entry for entry in entries if entry.name != ENSEMBLE}
        return named | ({BEST: entries[0]} if entries else {})

    def beats_constant(self) -> bool:
        """Whether the best model has a better validation score than a constant prediction."""
        best, loss = self.entries()[0], self.journal.metric.loss
        return loss(best.scores["valid"]) < loss(self.constant.scores["valid"])

    @cached_property
    def constant(self) -> Entry:
        """One prediction for every row, made from the validation rows."""
        value = self._constant_value()
        predictions = {
            split: np.broadcast_to(value, (len(rows), *value.shape))
            for split, rows in self.rows.items()
            if len(rows)
        }
        return self._entry(CONSTANT, predictions)

    def _constant_value(self) -> np.ndarray:
        valid, metric = self.labels["valid"], self.journal.metric
        if classes := len(self.journal.table.target.classes):
            # Add half a row to each class, so that none has a probability of 0.
            counts = np.bincount(valid.y.astype(int), valid.weights, classes)
            counts = counts + valid.weights.mean() / 2
            return np.asarray(counts / counts.sum())
        # On a skewed target the mean would be too easy to beat in absolute error.
        mean = np.average(valid.y, weights=valid.weights)
        median = np.quantile(valid.y, 0.5, weights=valid.weights, method="inverted_cdf")
        losses = [metric.loss(metric(valid, np.full_like(valid.y, v))) for v in (mean, median)]
        return np.asarray(median if losses[1] < losses[0] else mean)

    def resampled(self, entry: Entry, split: str) -> Bootstrap:
        if split not in entry.bootstraps:
            labels, predicted = self.labels[split], entry.predictions[split]
            result = bootstrap(self.journal.metric, labels, predicted, entry.output.threshold)
            entry.bootstraps[split] = result
        return entry.bootstraps[split]

    def leader(self, fit: Fit, refit: Fit | None = None) -> Leader:
        members = [(refit or fit, 1.0)]
        return Leader(**vars(self._saved(fit.family, [(fit, 1.0)], members)), fit=fit)

    def _blended(self, blend: Blend) -> Ensemble | None:
        members = [(fit, w / len(bag.delivered)) for bag, w in blend for fit in bag.delivered]
        if len(members) < 2:
            return None
        if (cached := self._ensemble[1]) and cached.key == members_key(members):
            return cached
        validated = [(bag.base, weight) for bag, weight in blend]
        return Ensemble(**vars(self._saved(ENSEMBLE, validated, members)), blend=blend)

    def _saved(
        self, name: str, validated: list[tuple[Fit, float]], members: list[tuple[Fit, float]]
    ) -> Saved:
        """The validation rows are predicted by fits that did not train on them."""
        splits = {"valid": validated}
        if all(model_of(fit).test is not None for fit, _ in members):
            splits["test"] = members
        raw = {
            split: np.asarray(
                sum(weight * self.journal.predictions(model_of(fit))[split] for fit, weight in fits)
            )
            for split, fits in splits.items()
        }
        return Saved(**vars(self._entry(name, raw)), members=members)

    def _entry(self, name: str, raw: dict[str, np.ndarray]) -> Entry:
        metric = self.journal.metric
        output = fit_output(self.labels["valid"], raw["valid"], metric)
        predictions = {split: output(predicted) for split, predicted in raw.items()}
        scores = {}
        for split, predicted in predictions.items():
            labels = self.labels[split]
            scores[split] = metric.weighted(labels, predicted, output.threshold)(labels.weights)
            for other in ("log_loss", "brier") if predicted.ndim == 2 else ():
                scores[f"{split}_{other}"] = find_metric(other)(labels, predicted)
        entry = Entry(name, output, predictions, scores, {})
        if "test" in predictions:
            scores["test_low"], scores["test_high"] = self.resampled(entry, "test").interval()
        return entry
