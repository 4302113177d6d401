"""Assign training rows to cross-validation folds. The split's validation rows are fold 0."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables.cells.text import Mask
from danetune.tables.dataset import FOLD, LABEL, REFOLD, TEST, TRAIN, WEIGHT, TableInfo
from danetune.tables.roles import Roles
from danetune.tables.splits import FOLDS, VALID, class_sizes, sample_rows
from danetune.tables.target import Target
from danetune.tables.wording import counted

# On a table of up to this many rows, cross-validation is repeated with a second assignment.
_MAX_ROWS_TO_REPEAT = 5000


@dataclass(frozen=True)
class FoldScheme:
    folds: int = 1
    repeats: int = 1
    notices: tuple[str, ...] = ()


def assign_folds(
    files: dict[int, Roles], target: Target, settings: TableSettings, seed: int
) -> FoldScheme:
    """Write the fold numbers into the FOLD role, and into REFOLD for a second repeat.

    Each fold is as large as fold 0, so on a large table most rows are in no validation fold.
    """
    requested = settings.folds or FOLDS
    if VALID in files or settings.time:
        if settings.folds and settings.folds > 1:
            flag = "--time" if settings.time else "--valid"
            raise InputError(f"{flag} gives one set of validation rows, so it takes no --folds.")
        return FoldScheme()
    main, rng = files[TRAIN], np.random.default_rng([seed, 1])
    fold, size = main[FOLD], int(np.count_nonzero(main[FOLD] == VALID))
    used = fold >= TRAIN
    folds = 1 + _fill_folds(main, fold, range(1, requested), size, target, rng)
    if folds < requested:
        notice = f"The rows allow only {counted(folds, 'fold')}, not {requested}."
        return FoldScheme(folds, notices=(notice,) if settings.folds else ())
    if folds == 1 or used.sum() > _MAX_ROWS_TO_REPEAT:
        return FoldScheme(folds)
    refold = np.where(used, np.int8(TRAIN), fold)
    if _fill_folds(main, refold, range(folds, 2 * folds), size, target, rng) < folds:
        return FoldScheme(folds)
    for roles in files.values():
        roles[REFOLD] = refold if roles is main else roles[FOLD]
    return FoldScheme(folds, repeats=2)


def _fill_folds(
    roles: Roles,
    fold: np.ndarray,
    numbers: range,
    size: int,
    target: Target,
    rng: np.random.Generator,
) -> int:
    """Move `size` rows from TRAIN to each of these folds. Returns how many folds were filled.

    Stops at the first fold that is too small, or that could not be trained or scored.
    """
    for filled, number in enumerate(numbers):
        pool = fold == TRAIN
        if number == numbers[-1] and pool.sum() < 1.5 * size:
            chosen = _remaining_rows(roles, fold, target)
        else:
            chosen = sample_rows(roles, pool, min(size, int(pool.sum())), target, rng)
        sides = chosen, (fold >= TRAIN) & ~chosen
        if chosen.sum() < size / 3 or not all(_is_usable(roles, side, target) for side in sides):
            return filled
        fold[chosen] = number
    return len(numbers)


def _remaining_rows(roles: Roles, fold: np.ndarray, target: Target) -> Mask:
    """All unassigned rows, for the last fold, except those of a class that no other fold has."""
    if not target.classes:
        return np.asarray(fold == TRAIN)
    return np.asarray((fold == TRAIN) & np.isin(roles[LABEL], roles[LABEL][fold >= VALID]))


def _is_usable(roles: Roles, rows: Mask, target: Target) -> bool:
    """Whether there are two rows of positive weight and, in a binary task, both classes."""
    if WEIGHT in roles:
        rows = rows & (roles[WEIGHT] > 0)
    has_classes = target.task != "binary" or class_sizes(roles, rows, target).all()
    return bool(rows.sum() > 1 and has_classes)


def scored_rows(roles: Roles) -> np.ndarray:
    """The indices of the test rows and of every fold's validation rows."""
    fold = roles[FOLD]
    return np.flatnonzero((fold == TEST) | (fold >= VALID) | (roles.get(REFOLD, fold) >= VALID))


def validation_mask(rows: pa.Table, table: TableInfo, fold: int) -> np.ndarray:
    """A mask of the rows that are in this fold's validation set."""
    repeated = table.repeats > 1 and fold >= table.folds
    return np.asarray(rows[REFOLD if repeated else FOLD].to_numpy() == fold)
