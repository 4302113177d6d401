"""Build the `Family` of a booster, from a package that has a `library` module."""

from functools import partial
from importlib import import_module
from typing import cast

from threadpoolctl import threadpool_limits

from danetune.families.boosting.derived import Derived
from danetune.families.boosting.layout import code_sizes
from danetune.families.boosting.library import Library
from danetune.families.boosting.loop import boost
from danetune.families.boosting.params import BoosterParams
from danetune.families.boosting.predictor import ENCODER_FILE, BoosterPredictor
from danetune.families.boosting.rows import MAX_CELLS, row_cells
from danetune.families.contract import (
    Family,
    Files,
    FitJob,
    OnStep,
    Params,
    Predictor,
    any_objective,
)
from danetune.features.encoder import Encoder
from danetune.tables.dataset import TableInfo
from danetune.tables.target import Target

_BASE_BYTES = 2**29
# The three libraries peaked at 13 to 25 bytes per cell, on a table of 26 million cells.
_CELL_BYTES = 26


def booster_family(
    name: str, params: type[BoosterParams], gpu_cells: int | None, time_weight: float = 1.0
) -> Family:
    return Family(
        name,
        params,
        partial(_fit, name, params),
        partial(_load, name),
        _memory,
        gpu_cells,
        package=name,
        extra=name,
        default=True,
        time_weight=time_weight,
        scale_budget=params.scale_budget,
        refits=True,
        trains_on=any_objective,
        monotone_on=("cpu", "gpu"),
    )


def _library(name: str) -> Library:
    return cast(Library, import_module(f"danetune.families.{name}.library"))


def _fit(name: str, params: type[BoosterParams], job: FitJob, on_step: OnStep) -> None:
    library = _library(name)
    # For code with no threads option: a metric's matrix products, and parsing a saved model.
    with threadpool_limits(job.threads):
        boost(library, params.model_validate(job.params), job, on_step)


def _load(name: str, files: Files, target: Target, threads: int) -> Predictor:
    library, encoder = _library(name), Encoder.from_bytes(files[ENCODER_FILE])
    derived = Derived.load(files)
    sizes = derived.sizes(code_sizes(encoder))
    with threadpool_limits(threads):
        margins = library.load(files[library.MODEL_FILE], sizes, threads)
    return BoosterPredictor(encoder, derived, target, margins)


def _memory(params: Params, info: TableInfo) -> int:
    added = sum(int(params.get(name, 0)) for name in ("derived", "pairs"))
    cells = info.train_rows * row_cells(info.features.width + added, info.target)
    return _BASE_BYTES + _CELL_BYTES * min(cells, MAX_CELLS)
