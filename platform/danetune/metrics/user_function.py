"""Call a user's metric, a function or a scikit-learn scorer, with the target's own labels."""

import inspect
import re
import sys
import warnings
from collections.abc import Callable
from functools import cache
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np

from danetune.errors import InputError
from danetune.metrics.labels import Labels
from danetune.objective import points
from danetune.settings import is_scorer, metric_name, unwrapped
from danetune.tables.target import Target
from danetune.user_code import Source, describe, import_named

# A function whose second parameter has such a name, as y_proba and y_score, gets probabilities.
_PROBABILITIES = re.compile("prob|score")


class MetricError(InputError):
    """A user's metric raised an error, or returned something other than a number."""


def import_metric(given: str | Callable[..., Any]) -> Source:
    """`given` must be the user's own, not a record's."""
    name = metric_name(given)
    module: ModuleType | None
    if isinstance(given, str):
        function, module = import_named("metric", given)
    else:
        function, module = given, sys.modules.get(getattr(unwrapped(given), "__module__", ""))
    if not callable(function):
        raise InputError(f"The metric {name} must be a function or a scikit-learn scorer.")
    return Source.of("metric", name, function, module)


class UserFunction:
    """With `takes_classes`, it is called with each row's predicted class, as an index."""

    def __init__(self, source: Source, target: Target) -> None:
        self.name, self._target = source.name, target
        self._function = function = source.load()
        self._classes, self._is_scorer = np.array(target.classes), is_scorer(function)
        try:
            self._parameters = list(inspect.signature(function).parameters)
        except ValueError:
            self._parameters = []
        if self._is_scorer:
            wants_probabilities = function._response_method != "predict"
        else:
            wants_probabilities = any(map(_PROBABILITIES.search, self._parameters[1:2]))
        self.takes_classes = bool(target.classes) and not wants_probabilities
        self._is_scikit_learns = str(getattr(unwrapped(function), "__module__", "")).startswith(
            "sklearn."
        )

    @property
    def higher_is_better(self) -> bool | None:
        """None unless the function declares it. A scorer negates a loss."""
        declared = True if self._is_scorer else getattr(self._function, "greater_is_better", None)
        return None if declared is None else bool(declared)

    def require_clear_positive(self) -> None:
        """One column of probabilities is the positive class's here, and the last in scikit-learn.

        Where they differ, a function that expected the other would select the wrong models.
        """
        target = self._target
        told = target.positive_given or self._is_scikit_learns or "pos_label" in self._parameters
        if target.positive == 0 and not (told or self.takes_classes or self._is_scorer):
            first, second = map(repr, target.labels)
            raise InputError(
                f"The metric {self.name} gets the probability of one class, {first} or {second}. "
                "Name it with --positive."
            )

    def __call__(self, labels: Labels, predicted: np.ndarray) -> float:
        """The function gets copies, which it may change."""
        y = self._classes[labels.y.astype(int)] if len(self._classes) else labels.y.copy()
        keywords: dict[str, Any] = {}
        if (weighted := (labels.weights != 1).any()) or (
            "sample_weight" in self._parameters and not self._is_scorer
        ):
            keywords["sample_weight"] = labels.weights.copy()
        try:
            # A metric may warn at each of hundreds of calls, as for a class that is not predicted.
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = self._call(y, predicted, keywords)
        except (Exception, SystemExit) as error:
            raise MetricError(
                f"The metric {self.name} raised an error ({describe(error)}). "
                f"{self._usage(weighted=bool(weighted))}"
            ) from error
        if not isinstance(result := result[()] if isinstance(result, np.ndarray) else result, Real):
            kind = "None" if result is None else f"a value of type {type(result).__name__}"
            raise MetricError(
                f"The metric {self.name} returned {kind}, and must return one number."
            )
        return float(result)

    def _call(self, y: np.ndarray, predicted: np.ndarray, keywords: dict[str, Any]) -> Any:
        positive = self._target.positive
        if self.takes_classes:
            given = self._classes[predicted]
        else:
            given = np.array(predicted if len(self._classes) else points(predicted))
        if self._is_scorer:
            return self._function(_estimator_class()(self._classes), given, y, **keywords)
        if positive is not None and "pos_label" in self._parameters:
            # A `functools.partial` may have fixed it.
            fixed = getattr(self._function, "keywords", {})
            keywords["pos_label"] = label = fixed.get("pos_label", self._target.classes[positive])
            positive = int(label == self._target.classes[1])
        elif positive is not None and self._is_scikit_learns:
            positive = 1
        if positive is not None and not self.takes_classes:
            given = given[:, positive]
        return self._function(y, given, **keywords)

    def _usage(self, *, weighted: bool) -> str:
        if self._is_scorer:
            return f"It must score predictions of {self._target.name!r}, in that column's values."
        second = "y_proba" if len(self._classes) and not self.takes_classes else "y_pred"
        weights = ", sample_weight=weights" if weighted else ""
        return f"It is called as function(y_true, {second}{weights}), with NumPy arrays."


@cache
def _estimator_class() -> Any:
    """An estimator for a scorer to call, whose predictions are the rows that it is given."""
    from sklearn.base import BaseEstimator

    class Predicted(BaseEstimator):  # type: ignore[misc]
        def __init__(self, classes: np.ndarray) -> None:
            self.classes = self.classes_ = classes

        def __sklearn_tags__(self) -> Any:
            tags = super().__sklearn_tags__()
            tags.estimator_type = "classifier" if len(self.classes) else "regressor"
            return tags

        def predict(self, X: np.ndarray) -> np.ndarray:
            return X

        def predict_proba(self, X: np.ndarray) -> np.ndarray:
            return X

    return Predicted
