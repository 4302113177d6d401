"""Two models' predictions for the same labelled rows, in the same classes and quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from danetune.bundles.decision import with_decision
from danetune.bundles.labelled import read_labelled
from danetune.bundles.manifest import Manifest
from danetune.bundles.scorer import Scorer
from danetune.errors import InputError
from danetune.metrics import Labels
from danetune.objective import points
from danetune.settings import Decision, ReadOptions
from danetune.tables.target import Target
from danetune.tables.wording import counted, listed


@dataclass(frozen=True)
class PairedRows:
    """The rows that both models can score, and each model's predictions for them."""

    labels: Labels
    predicted: list[np.ndarray]
    notices: list[str]


class Pair:
    """`target` has the classes of either model and the quantiles of both.

    Its positive class and costs are the first model's, unless the `decision` names them.
    `thresholds` has each model's own, for that class.
    """

    def __init__(self, first: Scorer, second: Scorer, decision: Decision) -> None:
        self._scorers, self._notices = (first, second), list[str]()
        own, other = first.manifest.target, second.manifest.target
        _require_same_target(own, other)
        self.target, self._places = _shared_target(own, other)
        manifests = [with_decision(first.manifest, decision), second.manifest]
        if (positive := manifests[0].target.positive) is not None:
            label = other.classes[self._places[1].tolist().index(positive)]
            manifests[1] = with_decision(second.manifest, Decision(positive=label))
            self._decide(*manifests, decision)
        self.thresholds = [manifest.output.threshold for manifest in manifests]

    def _decide(self, first: Manifest, second: Manifest, decision: Decision) -> None:
        own, other = first.target, second.target
        costs = own.costs or other.costs
        self.target = own.model_copy(update={"costs": costs})
        flipped = other.positive != self._scorers[1].manifest.target.positive
        if flipped and decision.positive is None:
            self._notices.append(
                f"The models differ in their positive class. Here it is the first one's, "
                f"{own.labels[own.positive or 0]!r}. --positive names it."
            )
        if other.costs not in (None, costs) and not decision.costs:
            self._notices.append(
                "The models differ in their costs. Here they are the first one's. --costs gives "
                "others."
            )

    def read(self, table: object, options: ReadOptions, needing_groups: str | None) -> PairedRows:
        """The weights and the groups are those of the first model that has any."""
        schemas = [scorer.manifest.features for scorer in self._scorers]
        grouping = 0 if schemas[0].group or not schemas[1].group else 1
        first, second = (
            read_labelled(scorer, table, options, None, needing_groups if n == grouping else None)
            for n, scorer in enumerate(self._scorers)
        )
        _, *shared = np.intersect1d(first.rows, second.rows, return_indices=True)
        if not len(shared[0]):
            raise InputError("No row of the table can be scored by both models.")
        own, other = first.labels[shared[0]], second.labels[shared[1]]
        y, others = (self._labels(n, labels.y) for n, labels in enumerate((own, other)))
        if not np.allclose(y, others, rtol=1e-9, atol=0):
            raise InputError(
                f"The two models read {self.target.name!r} in this table differently, as in other "
                "units, so their errors cannot be compared."
            )
        notices = [*dict.fromkeys([*first.notices, *second.notices]), *self._notices]
        if skipped := len(np.union1d(first.rows, second.rows)) - len(y):
            notices.append(f"Left out {counted(skipped, 'row')} that only one model can score.")
        weights = other.weights if (own.weights == 1).all() else own.weights
        if not np.array_equal(own.weights, other.weights):
            column = schemas[weights is other.weights].weight
            notices.append(f"Both are scored with the weights in {column and column.name!r}.")
        groups = other.groups if own.groups is None else own.groups
        labels = replace(own, y=y, weights=weights, groups=groups, positive=self.target.positive)
        predicted = first.predicted[shared[0]], second.predicted[shared[1]]
        return PairedRows(labels, [self._aligned(n, p) for n, p in enumerate(predicted)], notices)

    def _labels(self, model: int, y: np.ndarray) -> np.ndarray:
        return self._places[model][y.astype(int)].astype(float) if self.target.classes else y

    def _aligned(self, model: int, predicted: np.ndarray) -> np.ndarray:
        """A class that the model lacks has the probability 0."""
        if self.target.classes:
            aligned = np.zeros(self.target.shape(len(predicted)))
            aligned[:, self._places[model]] = predicted
            return aligned
        if not self.target.objective.quantiles:
            return points(predicted)
        return predicted[:, [0, *(1 + self._places[model])]]


def _require_same_target(first: Target, second: Target) -> None:
    if first.name != second.name:
        raise InputError(
            f"The first model predicts {first.name!r} and the second {second.name!r}. Only models "
            "of one target can be compared."
        )
    if first.task != second.task:
        raise InputError(
            f"The first model takes {first.name!r} as {first.task} and the second as "
            f"{second.task}, so no metric scores both. Give one of them the other's --task."
        )


def _shared_target(first: Target, second: Target) -> tuple[Target, Sequence[np.ndarray]]:
    """Also the place of each model's classes in it, or of its quantiles in each model's."""
    if not first.classes:
        levels = [own.objective.quantiles for own in (first, second)]
        shared = tuple(level for level in levels[0] if level in levels[1])
        changes = {
            "objective": first.objective.model_copy(update={"quantiles": shared}),
            "non_negative": first.non_negative and second.non_negative,
        }
        places = [np.array([own.index(level) for level in shared], int) for own in levels]
        return first.model_copy(update=changes), places
    # One model may have read the class 1 as a number, and the other as text.
    matched = first.encode(pa.array(second.labels))
    known = matched[~np.isnan(matched)]
    if len(set(known)) < max(len(known), 2):
        own, other = (listed(map(repr, target.labels)) for target in (first, second))
        raise InputError(
            f"The first model's classes are {own}, and the second's are {other}. They must have "
            "at least two in common."
        )
    same_type = type(first.classes[0]) is type(second.classes[0])
    names = [own.classes if same_type else own.labels for own in (first, second)]
    theirs = [
        n if np.isnan(k) else names[0][int(k)] for n, k in zip(names[1], matched, strict=True)
    ]
    if len(known) == len(second.classes):
        return first, [np.arange(len(first.classes)), matched.astype(int)]
    classes = np.unique([*names[0], *theirs])
    target = first.model_copy(update={"classes": tuple(classes.tolist())})
    return target, [classes.searchsorted(own) for own in (names[0], theirs)]
