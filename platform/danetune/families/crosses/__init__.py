"""A penalised logistic regression on levels, on bins of numbers, and on crosses of two or three."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from danetune.families.contract import Family, Files, FitJob, OnStep, Params, Predictor
from danetune.families.crosses.terms import MAX_ROWS, AdditiveModel
from danetune.frozen import Frozen
from danetune.tables.dataset import TableInfo
from danetune.tables.target import Target

_BASE_BYTES = 2**29


class CrossesParams(Frozen):
    """`pairs` and `triples` count the crosses to select. All terms then get `sweeps` passes.

    penalty: the L2 penalty on each weight, added to the summed log loss.
    bins: the maximum for a numeric column. One with few distinct values gets a bin for each.
    """

    pairs: NonNegativeInt = 20
    triples: NonNegativeInt = 20
    sweeps: PositiveInt = 4
    penalty: PositiveFloat = 10.0
    bins: int = Field(default=24, ge=2)


def _fit(job: FitJob, on_step: OnStep) -> None:
    from danetune.families.crosses.train import fit

    fit(job, on_step)


def _load(files: Files, target: Target, _: int) -> Predictor:
    return AdditiveModel.load(files, target)


def _memory(config: Params, info: TableInfo) -> int:
    params = CrossesParams.model_validate(config)
    cells = 3 * info.features.width + params.pairs + params.triples
    return _BASE_BYTES + 8 * (cells + 4 * len(info.target.classes)) * min(info.train_rows, MAX_ROWS)


FAMILY = Family(
    "crosses",
    CrossesParams,
    _fit,
    _load,
    _memory,
    tasks=("binary", "multiclass"),
    default=True,
    time_weight=0.7,
)
