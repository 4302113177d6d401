"""scikit-learn estimators: one DANet that is fitted in this process, or the whole search."""

from danetune.estimators.auto import AutoClassifier, AutoRegressor
from danetune.estimators.danet import DANetClassifier, DANetRegressor

__all__ = ["AutoClassifier", "AutoRegressor", "DANetClassifier", "DANetRegressor"]
