"""CatBoost, with its own ordered target statistics unless they would leak across the split."""

from dataclasses import replace
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from danetune.families.boosting.family import booster_family
from danetune.families.boosting.params import BoosterParams, Share
from danetune.features.encoding import Encoding
from danetune.features.fold import Fold
from danetune.features.link import LinkChoice
from danetune.objective import Objective
from danetune.tables.dataset import GROUP, TIME
from danetune.tables.target import Target

# CatBoost keeps a statistic per class for each category and combination. Ours cover a few classes.
_MAX_CLASSES = 8
_PAIRS = 32


class CatBoostParams(BoosterParams):
    """These have CatBoost's own names and meanings.

    Rows are sampled at the rate `subsample`, or else weighted by `bagging_temperature`.
    `max_ctr_complexity` is how many categories a feature combination may join. CatBoost stores the
    labels of every combination, however rare. So unless rare levels are kept, any value above 1
    selects the encoder's pairs instead.
    """

    depth: int = Field(default=6, ge=1, le=16)
    border_count: int | None = Field(default=None, ge=1, le=65_535)
    l2_leaf_reg: NonNegativeFloat = 3.0
    random_strength: NonNegativeFloat = 1.0
    subsample: Share = 0.8
    bagging_temperature: NonNegativeFloat | None = None
    leaf_estimation_iterations: PositiveInt = 1
    boosting_type: Literal["Plain", "Ordered"] = "Plain"
    one_hot_max_size: int = Field(default=2, ge=0, le=255)
    max_ctr_complexity: int = Field(default=4, ge=1, le=8)

    def link_for(self, target: Target) -> LinkChoice:
        """CatBoost's absolute error has no log link, so it takes the target's logarithm."""
        link = super().link_for(target)
        if not target.objective.is_median or link == "identity":
            return link
        return "log_target" if target.skewed or link != "auto" else "identity"

    def encoding(self, fold: Fold) -> Encoding:
        ours = Encoding(one_hot=self.one_hot_max_size, statistics="ordered", counts=True)
        # CatBoost's statistics would show a row the labels of its own group, or of later rows.
        split_columns = {GROUP, TIME}.intersection(fold.shards[0]().column_names)
        if split_columns or len(fold.info.target.classes) > _MAX_CLASSES:
            return ours
        if self.max_ctr_complexity > 1 and not fold.keep_rare_levels:
            return ours.model_copy(update={"codes": True, "pairs": _PAIRS})
        return Encoding(codes=True)


def _has_one_output(objective: Objective) -> bool:
    return not objective.quantiles


FAMILY = replace(
    booster_family("catboost", CatBoostParams, gpu_cells=1_000_000),
    trains_on=_has_one_output,
    monotone_on=("cpu",),
)
