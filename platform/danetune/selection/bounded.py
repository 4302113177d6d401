"""Ensemble selection within bounds: which bags are members, and how many models each one ships."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import islice

import numpy as np

from danetune.runs.bounds import Bounds, Footprint
from danetune.runs.records import Fit
from danetune.selection.bags import Bag, model_of
from danetune.selection.blending import Blend, Blender, Sample, trimmed
from danetune.selection.greedy import greedy_weights, select

# Selection is run once for each of these prices of a whole bound, in units of one model's variance.
# At 0 the best models come first whatever they cost, and higher prices favour cheap ones.
_PRICES = (0.0, 0.5, 2.0)
# A refit has learned from every fold's rows, which is worth about a mean of so many folds' models.
_REFIT_FOLDS = 2.5


class BoundedBlender:
    """Costs are arrays of [size, latency], as shares of their bounds.

    `admits` says whether a fit's model is within the bounds by itself. No other is a member.
    """

    def __init__(
        self, blender: Blender, bags: Sequence[Bag], bounds: Bounds, admits: Callable[[Fit], bool]
    ) -> None:
        self._blender, self._bounds = blender, bounds
        self._forms = {bag.base.number: forms for bag in bags if (forms := _forms(bag, admits))}
        self._bags = [bag for bag in bags if bag.base.number in self._forms]
        shared = [bounds.shares(model_of(bag.base).served.shared) for bag in self._bags]
        self._shared = np.median(shared, axis=0) if shared else np.zeros(2)

    def blend(self, measured: Callable[[Blend], Footprint | None] = lambda _: None) -> Blend:
        """The usual blend if it is within the bounds, and otherwise the best that is.

        If a blend has been `measured` as over them, the room shrinks by as much as it was over.
        """
        blend, room = self._blender.blend(self._bags), 1 - self._shared
        if (self._spent(blend) > room).any():
            blend = self.within(room)
        while (footprint := measured(blend)) and not self._bounds.admit(footprint):
            over, expected = self._bounds.shares(footprint), self._shared + self._spent(blend)
            room = np.where(over > 1, expected / np.maximum(over, 1) - self._shared, room)
            blend = self.within(room)
        return blend

    def within(self, room: np.ndarray | None = None) -> Blend:
        """Members are chosen with one model each, and further folds then fill the room left."""
        room = 1 - self._shared if room is None else room
        if not self._bags:
            return []
        bags, sample = self._comparable
        costs = np.array([self._cost(self._forms[bag.base.number][0]) for bag in bags])
        if not (costs <= room).all(axis=1).any():
            return []

        def expected_loss(weights: np.ndarray) -> float:
            """Validation sees one model of each bag, so what its others remove is subtracted."""
            members = [(bag, w) for bag, w in zip(bags, weights, strict=True) if w]
            removed = sum(_variance_removed(*member) for member in self._filled(members, room))
            return sample.mean_loss(weights) - self._variance * removed

        penalties = (partial(_penalty, costs, room, price * self._variance) for price in _PRICES)
        tried = (
            select(sample.predictions, sample.labels.weights, sample.loss, p) for p in penalties
        )
        chosen = np.flatnonzero(min(tried, key=expected_loss))
        weights = greedy_weights(sample.predictions[chosen], sample.labels, sample.loss)
        return self._filled(trimmed([bags[place] for place in chosen], weights), room)

    @cached_property
    def _comparable(self) -> tuple[list[Bag], Sample]:
        return self._blender.comparable(self._bags)

    @cached_property
    def _variance(self) -> float:
        """What averaging removes from one model's loss: the ambiguity of the unbounded blend
        (Krogh and Vedelsby, 1995).
        """
        sample = self._comparable[1]
        weights = select(sample.predictions, sample.labels.weights, sample.loss)
        alone = [sample.mean_loss(one) for one in np.eye(len(weights))]
        return max(float(weights @ alone) - sample.mean_loss(weights), 0.0)

    def _filled(self, blend: Blend, room: np.ndarray) -> Blend:
        """Each step adds the models of one member that remove most variance for their cost."""
        filled = [(self._forms[bag.base.number][0], weight) for bag, weight in blend]
        while True:
            spare, steps = room - self._spent(filled), []
            for place, (bag, weight) in enumerate(filled):
                for form in self._forms[bag.base.number]:
                    gain = _variance_removed(form, weight) - _variance_removed(bag, weight)
                    if gain > 0 and ((cost := self._cost(form) - self._cost(bag)) <= spare).all():
                        steps.append((max(cost.max(), 0) / gain, place, form))
            if not steps:
                return filled
            _, place, form = min(steps, key=lambda step: step[:2])
            filled[place] = form, filled[place][1]

    def _cost(self, bag: Bag) -> np.ndarray:
        return self._bounds.shares(Footprint.sum(model_of(f).served.member for f in bag.delivered))

    def _spent(self, blend: Blend) -> np.ndarray:
        return sum((self._cost(bag) for bag, _ in blend), np.zeros(2))


def _forms(bag: Bag, admits: Callable[[Fit], bool]) -> list[Bag]:
    """The ways to ship a bag, with one model first: its refit, or its first few folds.

    Fold 0 is among any folds, so the model that is validated is one that ships.
    """
    forms = [Bag(bag.base, {0: bag.base}, bag.refit)] if bag.refit and admits(bag.refit) else []
    counts = range(1, len(bag.folds) + 1) if admits(bag.base) else ()
    return forms + [Bag(bag.base, dict(islice(bag.folds.items(), count))) for count in counts]


def _variance_removed(bag: Bag, weight: float) -> float:
    """From the blend, in units of one model's: a mean of n independent models has 1 / n of it."""
    return weight**2 * (1 - 1 / (_REFIT_FOLDS if bag.refitted else len(bag.folds)))


def _penalty(costs: np.ndarray, room: np.ndarray, price: float, picks: Sequence[int]) -> np.ndarray:
    """Picking a member again is free. A new one must fit in the room that is left, and pays in
    proportion to the weight that this step gives it.
    """
    price /= len(picks) + 1
    is_member = np.isin(np.arange(len(costs)), picks)
    fits = (costs[is_member].sum(axis=0) + costs <= room).all(axis=1)
    return np.where(is_member, 0, np.where(fits, price * costs.max(axis=1), np.inf))
