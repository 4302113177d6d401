"""How each tool fits a table and serves its model. Each imports only its own library."""

import pickle
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

# Numbers of [rows], or probabilities of [rows, classes] with the labels in sorted order.
Predict = Callable[[pd.DataFrame], np.ndarray]

_METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


@dataclass(frozen=True)
class Case:
    data: str
    table: str
    target: str
    task: str
    budget: int
    model: str  # The folder of the fitted model.

    def rows(self, part: str) -> tuple[pd.DataFrame, pd.Series]:
        frame = pd.read_parquet(Path(self.data, self.table, f"{part}.parquet"))
        return frame.drop(columns=self.target), frame[self.target]


@dataclass(frozen=True)
class AutoGluon:
    preset: str

    def fit(self, case: Case) -> float:
        """Returns the seconds on the tool's own clock, which starts with the table in memory."""
        from autogluon.tabular import TabularPredictor

        x, y = case.rows("train")
        began = time.monotonic()
        predictor = TabularPredictor(case.target, case.task, _METRICS[case.task], path=case.model)
        predictor.fit(x.assign(**{case.target: y}), time_limit=case.budget, presets=self.preset)
        return time.monotonic() - began

    def load(self, case: Case) -> tuple[Predict, Path]:
        """The model at its smallest and quickest: only what it predicts with, held in memory."""
        from autogluon.tabular import TabularPredictor

        small = f"{case.model}-deployed"
        TabularPredictor.load(case.model).clone_for_deployment(small, dirs_exist_ok=True)
        predictor = TabularPredictor.load(small)
        predictor.persist(max_memory=None)
        if case.task == "regression":
            return lambda x: predictor.predict(x).to_numpy(), Path(small)
        return lambda x: predictor.predict_proba(x).sort_index(axis=1).to_numpy(), Path(small)


class Flaml:
    def fit(self, case: Case) -> float:
        from flaml import AutoML

        x, y = case.rows("train")
        began = time.monotonic()
        automl = AutoML()
        task = "regression" if case.task == "regression" else "classification"
        # Its CatBoost writes to the working folder, and leaves that behind if it is stopped.
        with chdir(Path(case.model).parent):
            automl.fit(x, y, task=task, metric=_METRICS[case.task], time_budget=case.budget, seed=0)
        seconds = time.monotonic() - began
        Path(case.model).mkdir()
        # Without the search's state, which holds the table.
        kept = automl.feature_transformer, automl.model
        Path(case.model, "model.pkl").write_bytes(pickle.dumps(kept))
        return seconds

    def load(self, case: Case) -> tuple[Predict, Path]:
        transformer, model = pickle.loads(Path(case.model, "model.pkl").read_bytes())
        predict = model.predict if case.task == "regression" else model.predict_proba
        return lambda x: np.asarray(predict(transformer.transform(x))), Path(case.model)


class CatBoost:
    """Its defaults and no budget: 80% of the rows, until 100 rounds bring no gain on the rest."""

    def fit(self, case: Case) -> float:
        from sklearn.model_selection import train_test_split

        x, y = case.rows("train")
        model = self._model(case)
        began = time.monotonic()
        strata = None if case.task == "regression" else y
        x, x_valid, y, y_valid = train_test_split(
            self._readable(x), y, test_size=0.2, random_state=0, stratify=strata
        )
        text = list(x.select_dtypes(exclude=["number", "bool"]))
        model.fit(x, y, text, eval_set=(x_valid, y_valid), early_stopping_rounds=100)
        seconds = time.monotonic() - began
        Path(case.model).mkdir()
        model.save_model(f"{case.model}/model.cbm")
        return seconds

    def load(self, case: Case) -> tuple[Predict, Path]:
        model = self._model(case).load_model(f"{case.model}/model.cbm")
        predict = model.predict if case.task == "regression" else model.predict_proba
        return lambda x: predict(self._readable(x)), Path(case.model)

    @staticmethod
    def _model(case: Case):
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostRegressor if case.task == "regression" else CatBoostClassifier
        return kind(verbose=False, allow_writing_files=False)

    @staticmethod
    def _readable(x: pd.DataFrame) -> pd.DataFrame:
        """CatBoost refuses a date, and a missing category."""
        dates = x.select_dtypes(include=["datetime", "datetimetz"])
        x = x.assign(**{name: dates[name].dt.as_unit("s").astype("int64") for name in dates})
        return x.fillna(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), ""))


@dataclass(frozen=True)
class Danetune:
    """One of a run's models. The run is fitted by the command itself."""

    name: str

    def load(self, case: Case) -> tuple[Predict, Path]:
        import danetune

        folder = Path(case.model, "models", self.name)
        model = danetune.load(folder)
        if case.task == "regression":
            return model.predict, folder
        order = np.argsort(model.classes_)
        return lambda x: model.predict_proba(x)[:, order], folder


PEERS = {
    "autogluon-medium": AutoGluon("medium_quality"),
    "autogluon-best": AutoGluon("best_quality"),
    "flaml": Flaml(),
    "catboost": CatBoost(),
}
OURS = {"models/best": Danetune("best"), "models/danet": Danetune("danet")}
