"""The whole search as scikit-learn estimators."""

import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from danetune import api
from danetune.errors import InputError, suggest
from danetune.estimators.base import TableEstimator
from danetune.estimators.columns import as_source, category_names, selected_names
from danetune.estimators.dataset import Examples, class_examples, number_examples, read_weights
from danetune.estimators.options import plain_values
from danetune.estimators.search_table import SearchTable, search_table
from danetune.export.models import MODELS
from danetune.families import all_families
from danetune.runs.journal import read_info
from danetune.settings import ReadOptions
from danetune.storage import Folder
from danetune.tables.inference import schema_notices
from danetune.tables.names import split_names
from danetune.tables.readers import Source
from danetune.tables.schema import Schema

# The settings that an estimator makes itself, and what each comes from.
_RESERVED = {
    "table": "X",
    "tables": "X",
    "target": "y",
    "task": "the estimator's class",
    "seed": "random_state",
    "quiet": "verbose",
    "categorical": "categorical_features",
    "text": "text_features",
}
# These may come from `settings` instead.
_SPELLED = {"out": "runs_folder", "weight": "sample_weight", "group": "groups"}
# A process has one connection to Ray, so fits in threads take turns.
_ONE_SEARCH = threading.Lock()


class _Auto(TableEstimator):
    _mapping = "settings"

    def __init__(
        self,
        *,
        budget: float | str | None = None,
        trials: int | None = None,
        metric: Any = None,
        families: str | Sequence[str] | None = None,
        model: str = "best",
        categorical_features: Sequence[str | int | bool] | None = None,
        text_features: Sequence[str | int | bool] | None = None,
        settings: Mapping[str, Any] | None = None,
        runs_folder: str | Path | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        """
        budget: the time for one fit, in seconds or as in "10m". It is 5m unless `trials` is given.
        trials: how many trials to run, over all families.
        metric: a name such as "auc", a function or a scikit-learn scorer. None takes the task's.
        families: those to search. None takes the default ones.
        model: the run's model that predicts: "best", or a family's such as "danet".
        categorical_features: columns of numbers that are codes, as names, positions or a mask.
        text_features: columns to read as text, beside those that are found, given in the same way.
        settings: any other setting of `danetune.tune`, such as {"max_size": "20MB"}.
        runs_folder: each fit keeps its run in a new folder under this. None keeps no run.
        verbose: print what `danetune tune` prints.
        random_state: seeds the splits, the search and the fits.
        """
        self.budget, self.trials, self.metric, self.families = budget, trials, metric, families
        self.categorical_features, self.text_features = categorical_features, text_features
        self.model, self.settings, self.runs_folder = model, settings, runs_folder
        self.verbose, self.random_state = verbose, random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """X is an array or a frame. Rows of one group stay on one side of every split."""
        # If this fit fails, the previous model must not remain with the new columns.
        self.__dict__.pop("model_", None)
        features = as_source(X)
        validate_data(self, X, y, skip_check_array=True)
        examples = self._examples(y, read_weights(sample_weight, len(features.read())))
        table = search_table(features, examples, weighted=sample_weight is not None, groups=groups)
        keys = self._search_settings(features, table)
        keys["task"] = examples.target.task
        with _ONE_SEARCH, _unless_given(keys.get("out")) as out:
            in_folder: dict[str, Any] = keys | {"out": out}
            run = api.tune(table.source, **in_folder)
            _warn_of_notices(run, table)
            # By its path, since `Run.load` also gives a model that is over the bounds.
            model = api.load((Folder.at(run.path) / MODELS / self.model).uri)
            self.leaderboard_ = run.leaderboard
        self.run_path_ = run.path if "out" in keys else None
        self._reading = {key: keys[key] for key in ReadOptions.model_fields if key in keys}
        self._columns, self.model_ = features.columns, model
        return self

    def save(self, path: str | Path) -> None:
        """Write the model as a bundle, for `danetune predict` and `load`."""
        check_is_fitted(self)
        self.model_.save(path)

    def _search_settings(self, features: Source, table: SearchTable) -> dict[str, Any]:
        if not isinstance(self.settings, Mapping | None):
            raise InputError(f"settings cannot be {self.settings!r}: give a dict.")
        given = {key: value for key, value in (self.settings or {}).items() if value is not None}
        if taken := sorted(given.keys() & _RESERVED):
            raise InputError(f"settings cannot have {taken[0]!r}. {_RESERVED[taken[0]]} gives it.")
        own = {name: getattr(self, name) for name in ("budget", "trials", "metric", "families")}
        own = {key: value for key, value in own.items() if value is not None} | table.roles
        if self.runs_folder is not None:
            name = f"{datetime.now():%Y-%m-%d-%H%M%S}-{uuid4().hex[:6]}"
            own["out"] = (Folder.at(self.runs_folder) / name).uri
        if twice := sorted(given.keys() & own.keys()):
            name = _SPELLED.get(twice[0], twice[0])
            raise InputError(f"{twice[0]} is given both as {name} and in settings. Give it once.")
        seed = self.random_state
        if isinstance(seed, np.random.RandomState | None):
            seed = check_random_state(seed).randint(2**31)
        categories = category_names(features, self.categorical_features)
        texts = selected_names(self.text_features, features.columns, "text_features")
        ignored = split_names(np.atleast_1d(given.get("ignore", [])).astype(str), features.columns)
        keys = {
            "holdout": 0,
            "seed": seed,
            "quiet": not self.verbose,
            "categorical": sorted(categories.difference(ignored)) or None,
            "text": texts or None,
        }
        keys = plain_values(keys | given | own)
        _check_model(
            self.model, "all" if keys.keys() & {"config", "fixed"} else keys.get("families")
        )
        return keys

    def _examples(self, y: Any, weights: np.ndarray) -> Examples:
        raise NotImplementedError

    def _rows(self, X: Any) -> pa.Table:
        """Columns are taken by position: scikit-learn checks any names that they have."""
        check_is_fitted(self)
        source = as_source(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return source.read().rename_columns(self._columns)


class AutoClassifier(ClassifierMixin, _Auto):  # type: ignore[misc]
    """The search for a model of two or more classes. Its parameters are described in `__init__`.

    After `fit` it has `classes_`, `leaderboard_`, `model_` and `run_path_`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class, unless the metric or the costs chose a threshold."""
        rows = self._rows(X)
        predicted = self.model_.predict(rows, **self._reading)
        return np.asarray(self.classes_[np.searchsorted(self.model_.classes_, predicted)])

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`."""
        rows = self._rows(X)
        return self.model_.predict_proba(rows, **self._reading)

    def _examples(self, y: Any, weights: np.ndarray) -> Examples:
        examples, self.classes_ = class_examples(y, weights)
        return examples

    def _search_settings(self, features: Source, table: SearchTable) -> dict[str, Any]:
        keys = super()._search_settings(features, table)
        if "positive" in keys:
            if keys["positive"] not in (classes := self.classes_.tolist()):
                hint = suggest(str(keys["positive"]), map(str, classes))
                raise InputError(f"y has no class {keys['positive']!r} to be positive. {hint}")
            keys["positive"] = table.labels[classes.index(keys["positive"])]
        return keys


class AutoRegressor(RegressorMixin, _Auto):  # type: ignore[misc]
    """The search for a model of a number. Its parameters are described in `__init__`.

    After `fit` it has `leaderboard_`, `model_` and `run_path_`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """One predicted value for each row."""
        rows = self._rows(X)
        return self.model_.predict(rows, **self._reading)

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """[rows, quantiles], in ascending order, for the `quantiles` in `settings`."""
        rows = self._rows(X)
        if not len(self.model_.quantiles_):
            raise InputError("There are no quantiles. Fit with settings={'quantiles': [0.1, 0.9]}.")
        return self.model_.predict_quantiles(rows, **self._reading)

    def _examples(self, y: Any, weights: np.ndarray) -> Examples:
        return number_examples(y, weights)


def _check_model(model: str, families: str | Sequence[str] | None) -> None:
    """Before the search, whose time would be lost."""
    named = families.replace(",", " ").split() if isinstance(families, str) else families
    named = named or [name for name, family in all_families().items() if family.default]
    choices = ["best", *(all_families() if "all" in named else named)]
    if model not in choices:
        hint = suggest(str(model), choices)
        raise InputError(f"model cannot be {model!r}: no such family is searched. {hint}")


@contextmanager
def _unless_given(out: str | Path | None) -> Iterator[str | Path]:
    """`out`, or else a temporary folder."""
    if out is not None:
        yield out
        return
    with TemporaryDirectory(prefix="danetune_fit_") as folder:
        yield folder


def _warn_of_notices(run: api.Run, table: SearchTable) -> None:
    """Those about X and y, such as a column that was left out. The added columns are no news."""
    if info := read_info(Folder.at(run.path)).table:
        added = tuple(c for c in info.features.left_out if c.name in table.roles.values())
        expected = schema_notices(Schema(columns=(), left_out=added))
        for notice in info.notices:
            if notice not in expected:
                warnings.warn(notice, stacklevel=3)
