"""Build the `Family` of a similarity model, from a package that has a `method` module."""

from functools import partial
from importlib import import_module
from typing import cast

from danetune.families.contract import Family, Files, FitJob, OnStep, Params, Predictor
from danetune.families.similarity.loop import fit
from danetune.families.similarity.method import Method, SimilarityPredictor
from danetune.families.similarity.params import DistanceParams
from danetune.families.similarity.rows import MAX_CELLS
from danetune.tables.dataset import TableInfo
from danetune.tables.target import Target

_BASE_BYTES = 2**29
# A row is held as read, as centred and as a point. A category may become several columns.
_CELL_BYTES = 24


def similarity_family(name: str, params: type[DistanceParams], time_weight: float) -> Family:
    return Family(
        name,
        params,
        partial(_fit, name, params),
        partial(_load, name),
        _memory,
        package="scipy",
        default=True,
        time_weight=time_weight,
        scale_budget=params.scale_budget,
        refits=True,
        holds_training_rows=True,
    )


def _method(name: str) -> Method:
    return cast(Method, import_module(f"danetune.families.{name}.method"))


def _fit(name: str, params: type[DistanceParams], job: FitJob, on_step: OnStep) -> None:
    fit(_method(name), params.model_validate(job.params), job, on_step)


def _load(name: str, files: Files, _: Target, threads: int) -> Predictor:
    return SimilarityPredictor.load(_method(name).MODEL, files, threads)


def _memory(_: Params, info: TableInfo) -> int:
    return _BASE_BYTES + _CELL_BYTES * min(info.train_rows * info.features.width, MAX_CELLS)
