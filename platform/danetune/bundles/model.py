"""The Python API of a loaded bundle. It predicts for tables in any form that danetune reads."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from danetune.bundles.decision import with_decision
from danetune.bundles.explainer import Explainer
from danetune.bundles.manifest import Manifest
from danetune.bundles.onnx_export import save_or_warn
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.errors import InputError
from danetune.families.contract import Files
from danetune.metrics import predict_classes
from danetune.objective import points
from danetune.settings import Decision, ReadOptions, Value, validated

if TYPE_CHECKING:
    import pandas as pd

_NO_OPTIONS = ReadOptions()


class Model:
    """Tables are paths, frames, dicts or lists of dicts. Keywords are the reading settings."""

    def __init__(self, manifest: Manifest, files: Sequence[Files]) -> None:
        self._scorer, self._target = Scorer(manifest, files), manifest.target
        self._files = [dict(own) for own in files]
        classes = self._target.decode(np.arange(len(self._target.classes)))
        self._classes: np.ndarray = np.array(classes.to_numpy(zero_copy_only=False))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_explainer"}

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns. Empty for a regression."""
        return self._classes.copy()

    @property
    def quantiles_(self) -> np.ndarray:
        """The levels of `predict_quantiles`. Empty if the run asked for none."""
        return np.array(self._target.objective.quantiles)

    def predict(
        self,
        table: object,
        *,
        threshold: float | None = None,
        positive: Value | None = None,
        **reading: Any,
    ) -> np.ndarray:
        """One prediction a row, in the target's own values.

        With a `threshold`, the positive class is predicted where its probability is at least that.
        `positive` names that class, in place of the run's.
        """
        manifest = self._scorer.manifest
        if threshold is not None or positive is not None:
            label = positive.item() if isinstance(positive, np.generic) else positive
            decision = validated(Decision, {"threshold": threshold, "positive": label})
            manifest = with_decision(manifest, decision)
        predicted, target = self._predict_all(table, reading), manifest.target
        if not target.classes:
            return np.ascontiguousarray(points(predicted))
        return self._classes[predict_classes(predicted, target.positive, manifest.output.threshold)]

    def predict_proba(self, table: object, **reading: Any) -> np.ndarray:
        """[rows, classes]."""
        if not self._target.classes:
            raise InputError("This model predicts a number, so it has no probabilities.")
        return self._predict_all(table, reading)

    def predict_quantiles(self, table: object, **reading: Any) -> np.ndarray:
        """[rows, quantiles], in the ascending order of `quantiles_`."""
        if not self._target.objective.quantiles:
            raise InputError("This model has no quantiles. Tune one with --quantiles 0.1,0.5,0.9.")
        return self._predict_all(table, reading)[:, 1:]

    def explain(self, table: object, **reading: Any) -> "tuple[pd.DataFrame, np.ndarray]":
        """Each feature's Shapley value for each row, and each row's baseline.

        They add up to the predicted number, or to the probability of the positive class or, among
        more classes, of the predicted one.
        """
        import pandas as pd

        scorer, explainer, input_warnings = self._scorer, self._explainer, PredictionWarnings()
        options = validated(ReadOptions, reading)
        batches = scorer.typed_batches(scorer.open(table, options), options, input_warnings)
        parts = [explainer(rows, scorer.predict(rows)) for _, rows in batches]
        input_warnings.warn(stacklevel=2)
        effects = pd.DataFrame(
            np.concatenate([part.effects for part in parts]),
            index=table.index if isinstance(table, pd.DataFrame) else None,
            columns=scorer.needed,
        )
        effects = effects.reindex(columns=scorer.manifest.features.names(), fill_value=0.0)
        return effects, np.concatenate([part.baseline for part in parts])

    def save(self, path: str | Path) -> None:
        """Write the model as a bundle, with `model.onnx` if it is a DANet.

        The folder is new, empty or a bundle's. A model that only teaches is refused.
        """
        manifest = self._scorer.manifest
        members = zip(manifest.members, self._files, strict=True)
        files = {member.path(name): own[name] for member, own in members for name in own}
        save_or_warn(path, manifest, files)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._scorer)

    def _predict_all(self, table: object, reading: dict[str, Any]) -> np.ndarray:
        input_warnings = PredictionWarnings()
        options = validated(ReadOptions, reading) if reading else _NO_OPTIONS
        predicted = self._scorer.predict_table(table, options, input_warnings)
        input_warnings.warn(stacklevel=3)
        return predicted
