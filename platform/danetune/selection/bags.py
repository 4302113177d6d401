"""A bag is one configuration's fits: on fold 0, on further folds, and its refit."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from danetune.metrics import Metric
from danetune.runs.records import Fit, StoredModel, ranked, selection_loss
from danetune.runs.retention import kept_models
from danetune.tables.dataset import TableInfo

# A follow-up fit that did less than this share of its parent's work is a worse model.
_MIN_WORK = 0.6
# A reliable holdout has this many rows, and this many of the rarer of two classes.
_RELIABLE_ROWS, _RELIABLE_RARE_ROWS = 1000, 100


@dataclass(frozen=True)
class Bag:
    """`base` is its fit on fold 0. `folds` has that and the other usable fits, by fold."""

    base: Fit
    folds: Mapping[int, Fit]
    refit: Fit | None = None

    @property
    def delivered(self) -> list[Fit]:
        """The models that represent it in an ensemble, with equal weights."""
        return [self.refit] if self.refit and len(self.folds) == 1 else list(self.folds.values())

    @property
    def refitted(self) -> bool:
        """Whether its refit is what represents it."""
        return self.delivered[0] is self.refit

    def covers(self, table: TableInfo) -> bool:
        """Whether it has predicted every fold's rows out of fold."""
        return table.folds > 1 and all(fold in self.folds for fold in range(table.folds))


def model_of(fit: Fit) -> StoredModel:
    assert fit.model
    return fit.model


def find_bags(fits: Collection[Fit], metric: Metric, table: TableInfo) -> list[Bag]:
    """Those of the kept models, best first: on fold 0 or, if that is tiny, over all folds."""
    children = defaultdict(list)
    for fit in sorted(fits, key=lambda fit: fit.number):
        if fit.kind in ("fold", "refit") and _has_usable_model(fit, table):
            children[fit.parent].append(fit)
    bags = []
    for base, _ in kept_models(fits, metric).values():
        if _has_usable_model(base, table):
            usable = [fit for fit in children[base.number] if _worked_enough(fit, base)]
            folds = {fit.fold: fit for fit in [base, *usable] if fit.kind != "refit"}
            bags.append(Bag(base, folds, next((f for f in usable if f.kind == "refit"), None)))
    return _ranked_over_folds(bags, metric, table) if table.tiny_holdout else bags


def _ranked_over_folds(bags: list[Bag], metric: Metric, table: TableInfo) -> list[Bag]:
    """Whole bags go by their mean loss, ahead of the fits that only fold 0 has scored.

    A student has no other folds. It goes first if, with its discount, it beats its family's best
    direct fit on fold 0.
    """

    def loss(fit: Fit) -> float:
        return selection_loss(fit, model_of(fit).valid, metric)

    def mean_loss(bag: Bag) -> float:
        return sum(loss(bag.folds[fold]) for fold in range(table.folds)) / table.folds

    def leads(student: Fit) -> bool:
        rivals = (b.base for b in ordered if b.base.family == student.family)
        direct = [fit for fit in rivals if not fit.teachers]
        return ranked([student, *direct[:1]], metric)[0][0] is student

    ordered = sorted(bags, key=lambda bag: mean_loss(bag) if bag.covers(table) else math.inf)
    return sorted(ordered, key=lambda bag: not (bag.base.teachers and leads(bag.base)))


def _has_usable_model(fit: Fit, table: TableInfo) -> bool:
    """A killed fit may lack test predictions, and so would any blend that held it.

    It has no curve if the budget ended between its lost attempt and the next one's first step.
    """
    if not (fit.ended and fit.status != "failed" and fit.model and fit.curve):
        return False
    return fit.model.test is not None or not table.test_rows or fit.curve[-1].progress >= 1


def _worked_enough(fit: Fit, base: Fit) -> bool:
    wanted = model_of(base).facts.get("best_work", model_of(base).work)
    return fit.status == "complete" or model_of(fit).work >= _MIN_WORK * wanted


def effective_valid_rows(table: TableInfo) -> float:
    """Fold 0's validation rows, or fewer if one of two classes is rare."""
    rows, counts = float(table.valid_rows), table.target.counts
    if table.target.task == "binary" and counts:
        rows *= min(_RELIABLE_ROWS / _RELIABLE_RARE_ROWS * min(counts) / sum(counts), 1)
    return rows


def holdout_is_reliable(table: TableInfo) -> bool:
    """Whether fold 0 has enough rows to rank models. On fewer, the ranking is mostly noise."""
    return effective_valid_rows(table) >= _RELIABLE_ROWS
