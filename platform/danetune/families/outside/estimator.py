"""Call a user's estimator, which may fail, hang, or answer in the wrong form."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from danetune.errors import InputError
from danetune.families.outside.source import factory_of
from danetune.families.outside.temperature import MIN_PROBABILITY
from danetune.settings import Task
from danetune.threads import DaemonCall
from danetune.user_code import describe

_Result = TypeVar("_Result")


class TeacherError(RuntimeError):
    """The user's estimator raised an error, or gave no usable predictions."""


class TeacherTimeoutError(TeacherError):
    """The user's estimator did not return in time."""


def capable_tasks(name: str, seconds: float) -> tuple[Task, ...]:
    """The tasks for which a new estimator has the methods."""
    from sklearn.base import is_classifier

    try:
        estimator = _call(name, "start", factory_of(name), seconds)
    except TeacherError as error:
        raise InputError(
            f"{error} It is called with no arguments. To give it some, name a function that "
            "makes it."
        ) from error
    classifies = getattr(estimator, "_estimator_type", None) == "classifier"
    with suppress(AttributeError):
        classifies |= is_classifier(estimator)
    if not hasattr(estimator, "fit"):
        return ()
    if classifies and not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"The teacher {name} has no predict_proba, and a student learns from probabilities. "
            "Name a function that wraps it in scikit-learn's CalibratedClassifierCV."
        )
    classes: tuple[Task, ...] = ("binary", "multiclass") * hasattr(estimator, "predict_proba")
    return (*classes, "regression") if hasattr(estimator, "predict") and not classifies else classes


class Estimator:
    """A user's estimator, fitted. `classes` is the target's number of them, or 0."""

    def __init__(self, name: str, classes: int, seed: int, threads: int) -> None:
        self._name, self._classes, self._seed, self._threads = name, classes, seed, threads
        self._factory = factory_of(name)
        self._fitted: Any = None
        self._seen = np.arange(classes)
        self.ignores_weights = False

    def fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, seconds: float) -> None:
        if self._classes:
            # Some estimators need the labels to count from 0 without a gap.
            self._seen, y = np.unique(y.astype(np.int64), return_inverse=True)

        def work() -> None:
            estimator, options = self._new(), {}
            if np.ptp(weights):
                self.ignores_weights = (
                    "sample_weight" not in inspect.signature(estimator.fit).parameters
                )
                options = {} if self.ignores_weights else {"sample_weight": weights.copy()}
            with threadpool_limits(self._threads):
                # Copies, because the rows are stored afterwards, and some estimators change them.
                estimator.fit(x.copy(), y.copy(), **options)
            self._fitted = estimator

        _call(self._name, f"fit {len(x):,} rows", work, seconds)

    def predict(self, x: np.ndarray, seconds: float) -> np.ndarray:
        """Probabilities of [rows, classes], or values of [rows]."""
        method = "predict_proba" if self._classes else "predict"

        def work() -> np.ndarray:
            return np.asarray(getattr(self._fitted, method)(np.array(x)), np.float64)

        predicted = _call(self._name, f"predict {len(x):,} rows", work, seconds)
        shape = (len(x), len(self._seen)) if self._classes else (len(x),)
        if predicted.shape not in (shape, (*shape, 1)):
            raise TeacherError(
                f"{method} of {self._name} gave an array of shape {predicted.shape}, not {shape}."
            )
        if not np.isfinite(predicted).all():
            raise TeacherError(f"{method} of {self._name} gave NaN or an infinite value.")
        if not self._classes:
            return predicted.reshape(shape)
        probabilities = np.full((len(x), self._classes), MIN_PROBABILITY)
        probabilities[:, self._seen] = np.maximum(predicted.reshape(shape), MIN_PROBABILITY)
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def _new(self) -> Any:
        """Seeded, so that fitting it again gives the same model. The user's own values stay."""
        estimator = self._factory()
        if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
            unset = [key for key, value in estimator.get_params().items() if value is None]
            values = {key: self._seed for key in unset if key.split("__")[-1] == "random_state"}
            if self._threads > 1 and "n_jobs" in unset:
                values["n_jobs"] = self._threads
            estimator.set_params(**values)
        return estimator


def _call(name: str, action: str, work: Callable[[], _Result], seconds: float) -> _Result:
    """Run the user's code in a thread, which is abandoned if it takes more than `seconds`."""
    call = DaemonCall(work, "danetune-teacher")
    if not call.ends_within(seconds):
        call.stop()
        raise TeacherTimeoutError(f"The teacher {name} did not {action} within {seconds:.3g} s.")
    if (error := call.future.exception()) is None:
        return call.future.result()
    if isinstance(error, MemoryError):
        raise error
    raise TeacherError(f"The teacher {name} could not {action} ({describe(error)}).") from error
