"""Explain a bundle's predictions by Shapley values of the user's own columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.bundles.manifest import BACKGROUND
from danetune.bundles.scorer import Scorer
from danetune.bundles.shapley import Shapley
from danetune.errors import InputError
from danetune.objective import points


@dataclass(frozen=True)
class Explanation:
    """A row's baseline and effects add up to its output: a class's probability, or the number.

    outputs, baseline: [rows]. effects: [rows, the scorer's needed features].
    """

    outputs: np.ndarray
    baseline: np.ndarray
    effects: np.ndarray


class Explainer:
    def __init__(self, scorer: Scorer) -> None:
        if scorer.background is None:
            raise InputError(f"This model has no {BACKGROUND}, and cannot give reasons without it.")
        self._scorer = scorer
        self._shapley = Shapley(
            lambda rows: self._by_output(scorer.predict(rows)), scorer.background, scorer.max_rows
        )

    def _by_output(self, predicted: np.ndarray) -> np.ndarray:
        return predicted if self._scorer.manifest.target.classes else points(predicted)[:, None]

    def __call__(self, rows: pa.Table, predicted: np.ndarray) -> Explanation:
        """A binary model explains its positive class, so a sign means the same in every row."""
        predicted, positive = self._by_output(predicted), self._scorer.manifest.target.positive
        outputs = predicted.argmax(axis=1) if positive is None else np.full(len(rows), positive)
        effects = self._shapley(rows, outputs, predicted[np.arange(len(rows)), outputs])
        return Explanation(outputs, self._shapley.baselines[outputs], effects)

    def columns(
        self, rows: pa.Table, predicted: np.ndarray, count: int, *, adverse: bool = False
    ) -> dict[str, pa.Array]:
        """Each row's `count` largest effects, with the baseline and the sum of the others.

        With `adverse`, only effects that raise the output are listed.
        """
        explanation, manifest = self(rows, predicted), self._scorer.manifest
        explained = [f"p_{label}" for label in manifest.target.labels] or ["prediction"]
        columns = {
            "explained": pa.array(explained).take(explanation.outputs),
            "baseline": pa.array(explanation.baseline),
        }
        # Every model of a table gives the same columns, whichever features it reads.
        count = min(count, len(manifest.features.columns))
        effects = np.pad(explanation.effects, [(0, 0), (0, max(count - rows.num_columns, 0))])
        unlisted = np.minimum(effects, 0) if adverse else np.zeros_like(effects)
        effects = effects - unlisted
        order = np.argsort(-np.abs(effects), axis=1, kind="stable")
        effects, names = np.take_along_axis(effects, order, 1), pa.array(self._scorer.needed)
        for rank in range(count):
            indices = pa.array(order[:, rank], mask=effects[:, rank] == 0)
            columns[f"reason_{rank + 1}"] = names.take(indices)
            columns[f"effect_{rank + 1}"] = pa.array(effects[:, rank])
        rest = effects[:, count:].sum(axis=1) + unlisted.sum(axis=1)
        return columns | {"effect_rest": pa.array(rest)}
