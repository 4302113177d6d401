"""Split rows into training, validation and test. Depends only on the seed and the row order."""

import numpy as np

from danetune.errors import InputError
from danetune.settings import TableSettings
from danetune.tables import sampling
from danetune.tables.cells.text import Mask
from danetune.tables.dataset import FOLD, GROUP, LABEL, TEST, TIME, TRAIN, WEIGHT
from danetune.tables.roles import Roles
from danetune.tables.target import Target
from danetune.tables.wording import counted, listed

VALID = 0
UNUSED = -3  # never reaches a shard
# A role that lasts only until the folds are assigned: the row whose side each row must take.
COPY_OF = " copy of"

FOLDS = 5
MIN_ROWS = 10
RARE_ROWS = 10
# A holdout is tiny with fewer rows than this, or fewer of the rarer of two classes.
_TINY_ROWS, _TINY_RARE_ROWS = 100, 20
_SIDES = {TRAIN: "training", VALID: "validation", TEST: "test"}


def split(
    files: dict[int, Roles], target: Target, settings: TableSettings, seed: int, name: str
) -> list[str]:
    """Add FOLD to the roles of the TRAIN file, and of any VALID and TEST files. Returns notices."""
    rng = np.random.default_rng(seed)
    for side, roles in files.items():
        roles[FOLD] = np.where(np.isnan(roles[LABEL]), np.int8(UNUSED), np.int8(side))
    main, notices = files[TRAIN], []
    usable = count_rows(files, TRAIN)
    if usable < MIN_ROWS:
        raise InputError(
            f"{name} has only {counted(usable, 'usable row')}, and at least {MIN_ROWS} are needed."
        )
    dropped = 0
    if TEST not in files and settings.holdout_last:
        _hold_out_last(main, settings.holdout_last, name)
    elif TEST not in files and settings.holdout:
        dropped += _set_aside(main, TEST, round(settings.holdout * usable), target, rng)
    if VALID not in files:
        parts = settings.folds if settings.folds and settings.folds > 1 else FOLDS
        valid_size = min(round(count_rows(files, TRAIN) / parts), settings.max_valid_rows)
        dropped += _set_aside(main, VALID, valid_size, target, rng)
    elif (available := count_rows(files, VALID)) > settings.max_valid_rows:
        _subsample(files[VALID], VALID, settings.max_valid_rows, target, rng)
        notices.append(
            f"Validating on a sample of {count_rows(files, VALID):,} of the {available:,} rows "
            "given by --valid."
        )
    if dropped:
        notices.append(
            f"Left out {counted(dropped, 'row')} whose group lies on the other side of a cut in "
            "time. With only one of --group and --time, all rows are used."
        )
    for side, word in _SIDES.items():
        if settings.max_rows and (total := count_rows(files, side)) > settings.max_rows:
            _subsample(files.get(side, main), side, settings.max_rows, target, rng)
            notices.append(f"Using {count_rows(files, side):,} of the {total:,} {word} rows.")
    notices += _ensure_classes_train(main, target)
    _check_split(files, target, name)
    return notices + _split_notices(files, target)


def count_rows(files: dict[int, Roles], side: int) -> int:
    return sum(int(np.count_nonzero(roles[FOLD] == side)) for roles in files.values())


def is_tiny(valid_labels: np.ndarray, target: Target) -> bool:
    """Whether the validation rows are so few that luck would decide a model's score on them."""
    if target.task == "binary":
        ones = np.count_nonzero(valid_labels)
        if min(ones, len(valid_labels) - ones) < _TINY_RARE_ROWS:
            return True
    return len(valid_labels) < _TINY_ROWS


def describe_split(settings: TableSettings, target: Target) -> str:
    files = {"validation": settings.valid, "test": settings.test}
    last = settings.holdout_last if settings.test is None else None
    split_off = [side for side, file in files.items() if file is None]
    split_off = [side for side in split_off if side != "test" or (settings.holdout and not last)]
    how = "drawn at random" + (", stratified by class" if target.classes else "")
    if settings.time:
        how = f"the latest by {settings.time!r}" + (", test last" if len(split_off) == 2 else "")
    if settings.group:
        how += f", with no {settings.group!r} on two sides"
    clauses = [f"{' and '.join(split_off)} rows are {how}"] if split_off else []
    clauses += [
        f"{side} rows come from their own file" for side in files if files[side] is not None
    ]
    if last:
        clauses.append(f"test rows are the file's last {last:,}")
    elif settings.test is None and not settings.holdout:
        clauses.append("there are no test rows")
    sentence = "; ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _strata(roles: Roles, pool: Mask, target: Target) -> np.ndarray:
    strata = np.zeros(len(pool), np.int16)
    if target.classes:
        np.copyto(strata, roles[LABEL], casting="unsafe", where=pool)
    return strata


def sample_rows(
    roles: Roles, pool: Mask, size: int, target: Target, rng: np.random.Generator
) -> Mask:
    """About `size` rows of the pool, stratified by class, with groups and copies kept whole."""
    strata, at_least_one = _strata(roles, pool, target), target.task == "binary"
    if GROUP in roles:
        return sampling.by_group(pool, strata, roles[GROUP], size, rng, at_least_one=at_least_one)
    if COPY_OF in roles:
        return sampling.with_copies(
            pool, strata, roles[COPY_OF], size, rng, at_least_one=at_least_one
        )
    return sampling.by_class(pool, strata, size, rng, at_least_one=at_least_one)


def _set_aside(roles: Roles, side: int, size: int, target: Target, rng: np.random.Generator) -> int:
    """Move training rows to VALID or TEST. Returns how many other rows had to be dropped."""
    fold, size = roles[FOLD], max(size, 1)
    pool = fold == TRAIN
    if not pool.any():
        return 0
    if TIME in roles and GROUP in roles:
        chosen, dropped = sampling.by_time_and_group(pool, roles[TIME], roles[GROUP], size, rng)
        fold[chosen], fold[dropped] = side, UNUSED
        return int(dropped.sum())
    if TIME in roles:
        fold[sampling.by_time(pool, roles[TIME], size)] = side
        return 0
    chosen = sample_rows(roles, pool, size, target, rng)
    if side == TEST and target.task == "binary":
        # Validation needs both classes, so the test set gets none of a class that is too rare.
        left = pool & ~chosen
        if COPY_OF in roles:
            left = sampling.originals(left, roles[COPY_OF])
        for scarce in np.flatnonzero(class_sizes(roles, left, target) < 2):
            chosen &= ~_expand_to_groups(roles, pool & (roles[LABEL] == scarce))
    fold[chosen] = side
    return 0


def _hold_out_last(roles: Roles, count: int, name: str) -> None:
    if GROUP in roles or TIME in roles:
        raise InputError("--holdout-last cuts by position, so it cannot take --group or --time.")
    if count >= len(roles[FOLD]):
        raise InputError(
            f"{name} has {counted(len(roles[FOLD]), 'row')}, too few to test on its last {count:,}."
        )
    last = roles[FOLD][-count:]
    last[last == TRAIN] = TEST


def _subsample(
    roles: Roles, side: int, limit: int, target: Target, rng: np.random.Generator
) -> None:
    pool = roles[FOLD] == side
    kept = sample_rows(roles, pool, limit, target, rng)
    if not kept.any():  # the file is one group
        kept = sample_rows({LABEL: roles[LABEL]}, pool, limit, target, rng)
    roles[FOLD][pool & ~kept] = UNUSED


def class_sizes(roles: Roles, rows: Mask, target: Target) -> np.ndarray:
    return sampling.masked_bincount(_strata(roles, rows, target), rows, len(target.classes))


def _expand_to_groups(roles: Roles, rows: Mask) -> Mask:
    units = roles.get(GROUP, roles.get(COPY_OF))
    return rows if units is None else np.isin(units, units[rows])


def _ensure_classes_train(roles: Roles, target: Target) -> list[str]:
    """Move the first row of each class that training lacks into training, with its group."""
    if target.task != "multiclass":
        return []
    fold, moved = roles[FOLD], []
    for absent in np.flatnonzero(class_sizes(roles, fold == TRAIN, target) == 0):
        members = np.flatnonzero(roles[LABEL] == absent)
        if len(members) and not (fold[members] == TRAIN).any():
            first = np.zeros(len(fold), bool)
            first[members[roles[TIME][members].argmin() if TIME in roles else 0]] = True
            fold[_expand_to_groups(roles, first) & ~np.isnan(roles[LABEL])] = TRAIN
            moved.append(repr(target.labels[absent]))
    if not moved or TIME not in roles:
        return []
    return [f"Training had no row of {listed(moved)}, so it takes the earliest, out of time order."]


def _check_split(files: dict[int, Roles], target: Target, name: str) -> None:
    main = files[TRAIN]
    kinds = [word for word, role in (("groups", GROUP), ("times", TIME)) if role in main]
    advice = (
        f"It needs more {' and '.join(kinds) or 'rows'}, a smaller --holdout, fewer --folds "
        "or a --valid file."
    )
    for side, word in ((TRAIN, "training"), (VALID, "validation")):
        roles = files.get(side, main)
        rows = roles[FOLD] == side
        if rows.sum() < 2:
            raise InputError(f"{name} leaves too few {word} rows when it is split. {advice}")
        if target.task == "binary" and not (sizes := class_sizes(roles, rows, target)).all():
            raise InputError(
                f"The {word} rows of {name} have none of the class "
                f"{target.labels[sizes.argmin()]!r}, and both classes are needed. "
                + (advice if roles is main else "Give a --valid file that has both.")
            )
    for side, word in _SIDES.items():
        roles = files.get(side, main)
        rows = roles[FOLD] == side
        if WEIGHT in roles and rows.any() and not roles[WEIGHT].any(where=rows):
            raise InputError(f"The weights of the {word} rows of {name} are all zero.")


def _split_notices(files: dict[int, Roles], target: Target) -> list[str]:
    main, notices = files[TRAIN], []
    sizes = zip(target.labels, target.counts, strict=True)
    if rare := [f"{label!r} ({counted(n, 'row')})" for label, n in sizes if n < RARE_ROWS]:
        notices.append(f"Rare classes, which can hardly be learned or scored: {listed(rare)}.")
    test = files.get(TEST, main)
    tested = test[FOLD] == TEST
    if target.task == "binary" and tested.any() and not class_sizes(test, tested, target).all():
        notices.append("The test rows have only one class, so some test scores are undefined.")
    trained = main[FOLD] == TRAIN
    for side, flag in ((VALID, "--valid"), (TEST, "--test")):
        if (roles := files.get(side)) is None:
            continue
        rows = roles[FOLD] == side
        if GROUP in roles and (n := np.isin(roles[GROUP][rows], main[GROUP][trained]).sum()):
            notices.append(f"The {flag} file has {counted(n, 'row')} of groups that also train.")
        if TIME in roles and (n := (roles[TIME][rows] <= main[TIME][trained].max()).sum()):
            notices.append(f"The {flag} file has {counted(n, 'row')} no later than training rows.")
    return notices
