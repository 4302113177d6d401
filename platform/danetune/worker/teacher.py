"""An ensemble's saved members, as the teacher of a student."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from danetune.families.contract import Family, Files, Predictor, Teacher
from danetune.tables.target import Target


@dataclass(frozen=True, repr=False)
class TeacherMember:
    """One configuration of an ensemble, with the files of each of its folds."""

    weight: float
    family: Family
    models: Sequence[Files]
    rows_per_second: float


def teacher_of(teachers: Sequence[TeacherMember], target: Target, threads: int) -> Teacher:
    """Each row is shown to one fold of each tutor. The student averages out what that adds."""

    @cache
    def load(teacher: int, fold: int) -> Predictor:
        return teachers[teacher].family.load(teachers[teacher].models[fold], target, threads)

    def predict(rows: pa.Table) -> np.ndarray:
        blend = np.zeros((len(rows), len(target.classes)) if target.classes else len(rows))
        for place, teacher in enumerate(teachers):
            folds = len(teacher.models)
            for fold in range(folds):
                if len(own := np.arange((fold + place) % folds, len(rows), folds)):
                    blend[own] += teacher.weight * load(place, fold)(rows.take(own))
        return blend

    return Teacher(predict, 1 / sum(1 / teacher.rows_per_second for teacher in teachers))
