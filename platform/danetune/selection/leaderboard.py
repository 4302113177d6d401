"""Each family's best model and their ensemble, with scores. The test rows influence no choice."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from danetune.bundles.output import Output
from danetune.metrics import Labels, find_metric
from danetune.runs.bounds import Bounds
from danetune.runs.journal import Journal
from danetune.runs.records import KEPT_PER_FAMILY, Fit, ranked
from danetune.selection.bags import Bag, find_bags, model_of
from danetune.selection.baseline import Baseline
from danetune.selection.blending import Blend, Blender
from danetune.selection.bounded import BoundedBlender
from danetune.selection.calibration import fit_output
from danetune.selection.cells import SweepResult, cheapest_name, ranked_cells, summarise_sweep
from danetune.selection.conformal import coverage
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
from danetune.selection.footprints import Footprints
from danetune.selection.intervals import Bootstrap, bootstrap
from danetune.selection.shipping import Shipping
from danetune.tables.dataset import FOLD, TEST
from danetune.tables.splits import VALID

# The metrics that calibration changes, and that a family's trials are ranked by without it.
_OF_PROBABILITIES = ("log_loss", "brier")


class Leaderboard:
    """A live view of a journal. A model is calibrated and scored once, on becoming a leader."""

    def __init__(self, journal: Journal, *, bounded: bool = True) -> None:
        self.journal = journal
        self.shipping = Shipping.of(journal.info.settings, journal.info.format_version)
        if not bounded:
            self.shipping = replace(self.shipping, bounds=Bounds())
        self.footprints = Footprints(journal, self.shipping.bounds)
        self._leaders: dict[tuple[str, bool], Leader] = {}
        self._calibrated_scores: dict[str, float] = {}
        self._cheapest: Leader | None = None
        self._ensemble: tuple[list[int], Ensemble | None] = [], None
        held_out, table = journal.held_out, journal.table
        self._baseline = Baseline(table, held_out, journal.metric)
        self._blender = Blender(
            table,
            held_out,
            journal.metric,
            lambda model: journal.predictions(model)["valid"],
            journal.origin.search.weights if journal.origin else None,
        )
        splits = {"valid": VALID, "test": TEST}
        self.rows = {name: held_out.filter(pc.field(FOLD) == k) for name, k in splits.items()}
        self.labels = {
            name: Labels.of(rows, table.target.positive) for name, rows in self.rows.items()
        }

    def leaders(self) -> list[Leader]:
        """The best of each family that ships, best first by the validation score."""
        return [entry for entry in self.family_bests() if entry.ships]

    def teachers(self) -> list[Leader]:
        """The best of each family that only teaches, or has no model within the bounds."""
        return [entry for entry in self.family_bests() if not entry.ships]

    def short_of_time(self) -> list[str]:
        """The families whose models were all cut off before they learned anything."""
        cut_off = {self.journal.fits[number].family for number in self._untrained()}
        return sorted(cut_off - {entry.name for entry in self.family_bests()})

    def family_bests(self) -> list[Leader]:
        """The leaders and the teachers together, best first."""
        journal, untrained, kept = self.journal, self._untrained(), self.journal.kept()
        bags = find_bags(journal.fits.values(), journal.metric, journal.table)
        admits, leading = self.footprints.admits, dict[str, Fit]()
        refits = {bag.base.number: bag.refit for bag in bags if bag.refit and admits(bag.refit)}
        fits = [fit for fit, _ in ranked(journal.fits.values(), journal.metric, refits)]
        cells = ranked_cells(journal, admits) if journal.keeps_cells else []
        candidates = [cell.fit for cell in cells] + [
            fit
            for fit in [bag.base for bag in bags if journal.table.tiny_holdout] + fits
            if fit.number not in untrained and (fit.number in kept or not fit.ended)
        ]
        for fit in sorted(candidates, key=lambda fit: not (fit.number in refits or admits(fit))):
            leading.setdefault(fit.family, fit)
        usable = [f for f in fits if f.number in kept and f.number not in untrained and admits(f)]
        for name, fit in leading.items():
            if not fit.is_trial and fit.number not in refits:
                leading[name] = self._after_calibration(fit, usable)
        cached, self._leaders = self._leaders, {}
        for fit in leading.values():
            shipped = (refit := refits.get(fit.number)) or fit
            key = model_of(shipped).key, admits(shipped)
            self._leaders[key] = cached.get(key) or self.leader(fit, refit)
        return sorted(self._leaders.values(), key=lambda e: journal.metric.loss(e.scores["valid"]))

    def ensemble(self) -> Ensemble | None:
        """The best blend of the models that ship. None if it would have one member, or if a
        single one of them is significantly better.

        Within noise the ensemble is kept: the best of many scores on one fold is optimistic, and
        one fold cannot show the gain from bagging.
        """
        journal = self.journal
        if journal.info.settings.grid:
            return None
        untrained = self._untrained()
        bags = [
            bag
            for bag in find_bags(journal.fits.values(), journal.metric, journal.table)
            if self.shipping.ships(bag.base.family) and bag.base.number not in untrained
        ]
        state = [fit.number for bag in bags for fit in (bag.base, *bag.delivered)]
        state.append(self.footprints.refusals)
        if state != self._ensemble[0]:
            self._blender.load(bags)
            self._ensemble = state, self._blended(self._blend(bags))
        if (ensemble := self._ensemble[1]) is None:
            return None
        best_single, loss = self.leaders()[0], journal.metric.loss
        # A user's own metric may have given the ensemble no score.
        if not loss(ensemble.scores["valid"]) > loss(best_single.scores["valid"]):
            return ensemble
        own, other = (self.resampled(entry, "valid") for entry in (ensemble, best_single))
        lead = own.lead_over(other) if journal.table.tiny_holdout else own - other
        low, high = lead.interval()
        return ensemble if low <= 0 <= high else None

    def entries(self) -> list[Leader | Ensemble]:
        """All that is `listed`, with `models/best` first. Empty if there is no model to ship."""
        listed = self.listed()
        return listed if listed and listed[0].ships else []

    def listed(self) -> list[Leader | Ensemble]:
        """The ensemble, if there is one, then the leaders, and then the teachers."""
        bests = sorted(self.family_bests(), key=lambda entry: not entry.ships)
        return [*filter(None, [self.ensemble()]), *bests]

    def models(self) -> dict[str, Leader | Ensemble]:
        """What `models/` holds, by folder."""
        entries = [entry for entry in self.listed() if entry.ships]
        named = {entry.name: entry for entry in entries if entry.name != ENSEMBLE}
        if self.journal.keeps_cells and (result := self.sweep()) and result.cheapest.ships:
            if self._cheapest is None or self._cheapest.fit != result.cheapest.fit:
                self._cheapest = self.leader(result.cheapest.fit)
            named[cheapest_name(self._cheapest.name)] = self._cheapest
        return named | ({BEST: entries[0]} if entries else {})

    def is_bounded(self, entry: Saved) -> bool:
        ships = self.shipping.ships
        return bool(self.shipping.bounds) and all(ships(fit.family) for fit, _ in entry.members)

    def size(self, entry: Saved) -> int:
        """The bytes that are shown: under bounds its folder's, and otherwise its weights'."""
        return self.footprints.of(entry.members).bytes if self.is_bounded(entry) else entry.bytes

    def unbounded(self) -> Leader | Ensemble | None:
        """What would be `models/best` with no bounds, if it is over one."""
        entries = self._without_bounds.entries() if self.shipping.bounds else []
        return next((e for e in entries[:1] if self.footprints.excess(e.members)), None)

    def nearest(self) -> Leader | None:
        """If the bounds leave nothing to ship, the model that is least over them."""
        if not self.shipping.bounds or self.leaders():
            return None
        untrained, kept = self._untrained(), (fit for fit, _ in self.journal.kept().values())
        fits = [f for f in kept if self.shipping.ships(f.family) and f.number not in untrained]
        return self.leader(min(fits, key=self.footprints.share)) if fits else None

    def sweep(self) -> SweepResult | None:
        """None unless the run is a sweep, and has a complete cell."""
        return summarise_sweep(
            self.journal,
            lambda: self.resampled(self.family_bests()[0], "valid").interval(),
            self.footprints.admits,
        )

    def beats_constant(self) -> bool:
        """False if the best model's validation score is no better than a constant prediction's."""
        best, loss = self.entries()[0], self.journal.metric.loss
        return not loss(best.scores["valid"]) >= loss(self.constant.scores["valid"])

    @cached_property
    def constant(self) -> Entry:
        """One prediction or rate for every row, made from the validation rows."""
        predictions = {
            split: self._baseline.predictions(rows)
            for split, rows in self.rows.items()
            if len(rows)
        }
        return self._entry(CONSTANT, predictions, ships=False)

    def resampled(self, entry: Entry, split: str) -> Bootstrap:
        if split not in entry.bootstraps:
            labels, predicted = self.labels[split], entry.predictions[split]
            result = bootstrap(self.journal.metric, labels, predicted, entry.output.threshold)
            entry.bootstraps[split] = result
        return entry.bootstraps[split]

    def leader(self, fit: Fit, refit: Fit | None = None) -> Leader:
        members = [(refit or fit, 1.0)]
        leader = Leader(**vars(self._saved(fit.family, [(fit, 1.0)], members)), fit=fit)
        if self.journal.metric.is_custom and math.isnan(leader.scores["valid"]):
            # The function never saw its calibrated predictions, so the fit's own scores stand in.
            leader.scores["valid"] = model_of(fit).valid
            if leader.model.test is not None:
                leader.scores["test"] = leader.model.test
        return leader

    def _after_calibration(self, leading: Fit, fits: list[Fit]) -> Fit:
        """That student or full fit, unless one of the best full fits beats it once calibrated.

        The longer a net trains on the labels, the more overconfident it is. A student is not.
        """
        journal, metric = self.journal, self.journal.metric
        # A retrained run repeats a full fit as a fixed trial.
        own = (fit for fit in fits if fit.family == leading.family and not fit.teachers)
        full = [fit for fit in own if fit.kind == "full" or fit.repeats is not None]
        if not (full and metric.name in _OF_PROBABILITIES and journal.info.format_version > 1):
            return leading

        def loss(fit: Fit) -> float:
            if (model := model_of(fit)).key not in self._calibrated_scores:
                labels, predicted = self.labels["valid"], journal.predictions(model)["valid"]
                output = fit_output(labels, predicted, metric, journal.table)
                self._calibrated_scores[model.key] = metric(labels, output(predicted))
            return (1 - fit.discount) * self._calibrated_scores[model.key]

        return min([leading, *full[:KEPT_PER_FAMILY]], key=loss)

    def _untrained(self) -> set[int]:
        return self._baseline.untrained(self.journal.fits.values(), self.shipping)

    @cached_property
    def _without_bounds(self) -> "Leaderboard":
        return Leaderboard(self.journal, bounded=False)

    def _blend(self, bags: list[Bag]) -> Blend:
        if not (bounds := self.shipping.bounds):
            return self._blender.blend(bags)
        bounded = BoundedBlender(self._blender, bags, bounds, self.footprints.admits)
        return bounded.blend(lambda blend: self.footprints.measured(_members(blend)))

    def _blended(self, blend: Blend) -> Ensemble | None:
        if len(members := _members(blend)) < 2:
            return None
        if (cached := self._ensemble[1]) and cached.key == members_key(members):
            return cached
        validated = [(bag.base, weight) for bag, weight in blend]
        output, journal = None, self.journal
        if journal.table.target.objective.quantiles:
            # One fold of a small table has too few rows for a tail, and shows no gain from bagging.
            output = fit_output(*self._blender.out_of_fold(blend), journal.metric, journal.table)
        return Ensemble(**vars(self._saved(ENSEMBLE, validated, members, output)), blend=blend)

    def _saved(
        self,
        name: str,
        validated: list[tuple[Fit, float]],
        members: list[tuple[Fit, float]],
        output: Output | None = None,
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
        ships = all(self.shipping.ships(fit.family) for fit, _ in members)
        # An ensemble was selected within the bounds.
        ships &= name == ENSEMBLE or self.footprints.admits(members[0][0])
        return Saved(**vars(self._entry(name, raw, output, ships=ships)), members=members)

    def _entry(
        self, name: str, raw: dict[str, np.ndarray], output: Output | None = None, *, ships: bool
    ) -> Entry:
        metric, table = self.journal.metric, self.journal.table
        output = output or fit_output(self.labels["valid"], raw["valid"], metric, table)
        predictions = {split: output(predicted) for split, predicted in raw.items()}
        scores = {}
        for split, predicted in predictions.items():
            labels = self.labels[split]
            scores[split] = metric.weighted(labels, predicted, output.threshold)(labels.weights)
            for other in _OF_PROBABILITIES if table.target.classes else ():
                scores[f"{split}_{other}"] = find_metric(other)(labels, predicted)
            if table.target.costs:
                cost = find_metric("cost").for_target(table.target)
                scores[f"{split}_cost"] = cost.weighted(labels, predicted, output.threshold)(
                    labels.weights
                )
            if output.ranges:
                scores |= {f"{split}_{k}": v for k, v in coverage(labels, predicted).items()}
        entry = Entry(name, output, predictions, scores, {}, ships)
        if "test" in predictions:
            scores["test_low"], scores["test_high"] = self.resampled(entry, "test").interval()
        return entry


def _members(blend: Blend) -> list[tuple[Fit, float]]:
    return [(fit, w / len(bag.delivered)) for bag, w in blend for fit in bag.delivered]
