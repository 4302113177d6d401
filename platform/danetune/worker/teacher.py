"""An ensemble's saved members, as the teacher of a student."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from danetune.families.contract import Family, Files, Predictor, Teacher
from danetune.features.text.terms import sharing_bags
from danetune.tables.target import Target


@dataclass(frozen=True, repr=False)
class TeacherMember:
    """One configuration of an ensemble, with the files of each of its folds."""

    weight: float
    family: Family
    models: Sequence[Files]
    rows_per_second: float


def make_teacher(members: Sequence[TeacherMember], target: Target, threads: int) -> Teacher:
    """The members' weighted mean. Each row is predicted by only one fold model of each member.

    That is cheaper than averaging all folds, and the student averages out the noise that it adds.
    """

    @cache
    def load(member: int, fold: int) -> Predictor:
        return members[member].family.load(members[member].models[fold], target, threads)

    @sharing_bags()
    def predict(rows: pa.Table) -> np.ndarray:
        mean = np.zeros(target.shape(len(rows)))
        for position, member in enumerate(members):
            folds = len(member.models)
            for fold in range(folds):
                if len(indices := np.arange((fold + position) % folds, len(rows), folds)):
                    mean[indices] += member.weight * load(position, fold)(rows.take(indices))
        return mean

    return Teacher(predict, 1 / sum(1 / member.rows_per_second for member in members))
