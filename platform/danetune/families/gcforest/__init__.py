"""gcForest's cascade (Zhou and Feng, 2017), on scikit-learn's trees."""

from danetune.families.contract import Family, Files, FitJob, OnStep, Params, Predictor
from danetune.families.gcforest.params import GCForestParams
from danetune.tables.dataset import TableInfo
from danetune.tables.target import Target

_BASE_BYTES = 2**29
# A leaf of one entry and the split above it, as saved. A tree has at most one for each row.
_LEAF_BYTES = 24
# Exporting a model and a checkpoint also joins, serialises and loads the trees.
_MODEL_COPIES = 6
# A row is held as encoded and as a level's input, and its class vectors are summed in float64.
_CELL_BYTES = 16


def _fit(job: FitJob, on_step: OnStep) -> None:
    from danetune.families.gcforest.train import fit

    fit(job, on_step)


def _load(files: Files, target: Target, threads: int) -> Predictor:
    from danetune.families.gcforest.cascade import Cascade

    return Cascade.load(files, target, threads)


def _memory(config: Params, info: TableInfo) -> int:
    params = GCForestParams.model_validate(config)
    cells = params.row_cells(len(info.features.columns), info.target)
    rows = min(info.train_rows, params.max_rows(cells))
    leaves = params.levels * params.forests * params.trees * (params.folds - 1) * rows
    model = min(_LEAF_BYTES * leaves, params.max_bytes)
    return _BASE_BYTES + _CELL_BYTES * cells * (rows + info.valid_rows) + _MODEL_COPIES * model


FAMILY = Family("gcforest", GCForestParams, _fit, _load, _memory, package="scikit-learn")
