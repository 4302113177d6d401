"""The family of `--teacher`: a user's own scikit-learn style estimator, which never ships.

It is not among `all_families`, so no bundle can name it, and only a run that is given one has it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from danetune.errors import InputError
from danetune.families.contract import Family, Params
from danetune.families.outside.estimator import capable_tasks
from danetune.families.outside.model import MAX_CELLS, load
from danetune.families.outside.params import TeacherParams
from danetune.families.outside.source import import_teacher, install_teacher
from danetune.families.outside.train import fit
from danetune.tables.dataset import TableInfo
from danetune.user_code import Source

# What the estimator itself needs cannot be known. A fit that runs out of memory is retried.
_BASE_BYTES, _CELL_BYTES = 2**30, 24


def _memory(_: Params, info: TableInfo) -> int:
    return _BASE_BYTES + _CELL_BYTES * min(info.train_rows * len(info.features.columns), MAX_CELLS)


# It runs only the estimators that this process's caller has named.
TEACHER = Family(
    "teacher",
    TeacherParams,
    fit,
    load,
    _memory,
    # The user asked for it, so it starts right after the primary family.
    time_weight=1.5,
    refits=True,
    holds_training_rows=True,
    # It is given the labels as they are, and never their logarithms.
    trains_on=attrgetter("is_plain"),
)


def teacher_family(name: str, seconds: float | None = None) -> Family:
    """Import MODULE:CLASS, and give the family that takes it to any worker.

    `seconds` is the time that making the estimator may take.
    """
    source = import_teacher(name)
    if not (tasks := capable_tasks(name, seconds or TeacherParams().timeout)):
        raise InputError(
            f"The teacher {name} is not a scikit-learn style estimator. It needs fit, and either "
            "predict_proba for classes or predict for a regression."
        )
    return replace(
        TEACHER, fit=partial(_run, source, fit), load=partial(_run, source, load), tasks=tasks
    )


def _run(source: Source, function: Callable[..., Any], *arguments: Any) -> Any:
    install_teacher(source)
    return function(*arguments)
