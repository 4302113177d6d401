"""XGBoost, with its own splits on categories, sparse one-hot flags or our ordered statistics."""

from pydantic import NonNegativeFloat, PositiveInt

from danetune.families.boosting.family import booster_family
from danetune.families.boosting.params import CodedParams, Share


class XGBoostParams(CodedParams):
    """These have XGBoost's own names and meanings."""

    max_depth: PositiveInt = 6
    min_child_weight: NonNegativeFloat = 1.0
    subsample: Share = 1.0
    colsample_bytree: Share = 1.0
    colsample_bylevel: Share = 1.0
    reg_alpha: NonNegativeFloat = 0.0
    reg_lambda: NonNegativeFloat = 1.0
    gamma: NonNegativeFloat = 0.0
    max_cat_threshold: PositiveInt = 64


FAMILY = booster_family("xgboost", XGBoostParams, gpu_cells=2_000_000, time_weight=0.6)
