"""DANet as scikit-learn estimators: the fit of one trial, in this process and with no Ray."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from danetune.estimators.base import TableEstimator
from danetune.estimators.columns import as_source, take_rows, type_features
from danetune.estimators.dataset import (
    Examples,
    class_examples,
    number_examples,
    read_weights,
    to_dataset,
)
from danetune.estimators.options import Options, choose_params
from danetune.estimators.train import train
from danetune.settings import Preset, ReadOptions, Value, validated


class _DANet(TableEstimator):
    _mapping = "params"

    def __init__(
        self,
        *,
        depth: int | None = None,
        width: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        preset: Preset = "default",
        params: Mapping[str, Value] | None = None,
        categorical_features: Sequence[str | int | bool] | None = None,
        text_features: Sequence[str | int | bool] | None = None,
        timezone: str | None = None,
        validation_fraction: float = 0.2,
        keep_outliers: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        """
        depth, width, epochs, batch_size: None takes the preset's. Width is the paper's K.
        preset: "default", or "paper" for the paper's recipe.
        params: any other parameter of DANet's search space, such as {"learning_rate": 0.02}.
        categorical_features: columns of numbers that are codes, as names, positions or a mask.
        text_features: columns to read as text, beside those that are found, given in the same way.
        timezone: the zone of times that have none, as in "Europe/Paris". `predict` reads it too.
        validation_fraction: the share of rows that picks the best epoch. 0 keeps the last epoch
            and trains on all rows.
        keep_outliers: in a regression, train on wild values of y too.
        n_jobs: threads. None is one, and -1 is all.
        device: where to train: "cpu", "cuda" or "cuda:N". Prediction needs no GPU.
        random_state: seeds the split and the fit.
        """
        self.depth, self.width, self.epochs, self.batch_size = depth, width, epochs, batch_size
        self.preset, self.params, self.categorical_features = preset, params, categorical_features
        self.validation_fraction, self.random_state = validation_fraction, random_state
        self.text_features, self.timezone = text_features, timezone
        self.keep_outliers, self.n_jobs, self.device = keep_outliers, n_jobs, device

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is an array or a frame, which may hold text, dates and blanks."""
        # If this fit fails, the previous model must not remain with the new columns.
        self.__dict__.pop("_trained", None)
        options, source = Options.of(self.get_params(deep=False)), as_source(X)
        validate_data(self, X, y, skip_check_array=True)
        weights = read_weights(sample_weight, len(source.read()))
        weighted = take_rows(source, weights > 0)
        rows, schema = type_features(
            weighted, self.categorical_features, self.text_features, self._reading().timezone
        )
        dataset = to_dataset(rows, schema, self._examples(y, weights), options)
        self.params_ = dict(choose_params(options, dataset.info))
        self._trained = trained = train(dataset, self.params_, options, source.columns)
        self.best_epoch_, self.feature_importances_ = trained.best_epoch, trained.importances
        return self

    def save(self, path: str | Path) -> None:
        """Write the model as a bundle, with `model.onnx`, for `danetune predict` and `load`."""
        check_is_fitted(self)
        self._trained.save(path)

    def _reading(self) -> ReadOptions:
        return validated(ReadOptions, {"timezone": self.timezone})

    def _examples(self, y: Any, weights: np.ndarray) -> Examples:
        raise NotImplementedError

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        source = as_source(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._trained.predict(source.read(), self._reading(), effective_n_jobs(self.n_jobs))


class DANetClassifier(ClassifierMixin, _DANet):  # type: ignore[misc]
    """A DANet for two or more classes. Its parameters are described in `__init__`.

    After `fit` it has `classes_`, `feature_importances_`, `params_` and `best_epoch_`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self._predict(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`."""
        return self._predict(X)

    def _examples(self, y: Any, weights: np.ndarray) -> Examples:
        examples, self.classes_ = class_examples(y, weights)
        return examples


class DANetRegressor(RegressorMixin, _DANet):  # type: ignore[misc]
    """A DANet for regression. Its parameters are described in `__init__`.

    After `fit` it has `feature_importances_`, `params_` and `best_epoch_`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """One predicted value for each row."""
        return self._predict(X)

    def _examples(self, y: Any, weights: np.ndarray) -> Examples:
        return number_examples(y, weights)
