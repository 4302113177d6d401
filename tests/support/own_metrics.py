"""Metrics as users write them."""

import numpy as np
from scipy.stats import spearmanr


def profit(y_true, y_pred, sample_weight):
    """A total, which is negative for every model."""
    return -100 - sample_weight @ (np.where(y_true == "churned", 30, 10) * (y_true != y_pred))


def rank_correlation(y_true, y_pred):
    return spearmanr(y_true, y_pred).statistic


def squared_error(y_true, y_proba):
    return np.mean((y_proba - (y_true == "churned")) ** 2)


def raising(y_true, y_pred):
    return 1 / 0


def silent(y_true, y_pred):
    pass


def each_row(y_true, y_pred):
    return y_true == y_pred


def rare_precision(y_true, y_pred):
    return np.mean(y_true[y_pred == "churned"] == "churned")


def flat(y_true, y_pred):
    return 1.0


NOT_A_FUNCTION = 3
