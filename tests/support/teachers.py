"""Estimators for `--teacher`, as a user might write them."""

import sys
import threading

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

NOT_A_CLASS = 3


def small_forest():
    """Able to learn rows by heart, so that a leak would show."""
    return make_pipeline(StandardScaler(), ExtraTreesClassifier(20))


class Failing(LogisticRegression):
    def fit(self, X, y):
        raise ValueError("no\nlicence")


class Exiting(LogisticRegression):
    def fit(self, X, y):
        sys.exit(3)


class Hanging(LogisticRegression):
    def fit(self, X, y):
        while not threading.Event().wait(0.01):
            pass


class Blank(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X) * np.nan


class OneColumn(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, 1]


class Mean:
    """It has no base class, and changes the rows that it is given."""

    def fit(self, X, y, sample_weight=None):
        self.mean = np.average(y, weights=sample_weight)
        X[:], y[:] = 0, 0

    def predict(self, X):
        return np.full(len(X), self.mean)
