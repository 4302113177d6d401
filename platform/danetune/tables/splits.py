"""Which rows train, validate and test. The result rests on the seed and the rows' order alone."""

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

FOLDS = 5
MIN_ROWS = 10
RARE_ROWS = 10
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
    lost = 0
    if TEST not in files and settings.holdout_last:
        _hold_out_last(main, settings.holdout_last, name)
    elif TEST not in files and settings.holdout:
        lost += _set_aside(main, TEST, round(settings.holdout * usable), target, rng)
    if VALID not in files:
        parts = settings.folds if settings.folds and settings.folds > 1 else FOLDS
        wanted = min(round(count_rows(files, TRAIN) / parts), settings.max_valid_rows)
        lost += _set_aside(main, VALID, wanted, target, rng)
    elif (given := count_rows(files, VALID)) > settings.max_valid_rows:
        _shorten(files[VALID], VALID, settings.max_valid_rows, target, rng)
        notices.append(
            f"Validating on a sample of {count_rows(files, VALID):,} of the {given:,} rows "
            "given by --valid."
        )
    if lost:
        notices.append(
            f"Left out {counted(lost, 'row')} whose group lies on the other side of a cut in time. "
            "With only one of --group and --time, all rows are used."
        )
    for side, word in _SIDES.items():
        if settings.max_rows and (whole := count_rows(files, side)) > settings.max_rows:
            _shorten(files.get(side, main), side, settings.max_rows, target, rng)
            notices.append(f"Using {count_rows(files, side):,} of the {whole:,} {word} rows.")
    notices += _keep_classes(main, target)
    _check(files, target, name)
    return notices + _cautions(files, target)


def count_rows(files: dict[int, Roles], side: int) -> int:
    return sum(int(np.count_nonzero(roles[FOLD] == side)) for roles in files.values())


def describe_split(settings: TableSettings, target: Target) -> str:
    given = {"validation": settings.valid, "test": settings.test}
    last = settings.holdout_last if settings.test is None else None
    drawn = [side for side, file in given.items() if file is None]
    drawn = [side for side in drawn if side != "test" or (settings.holdout and not last)]
    how = "drawn at random" + (", stratified by class" if target.classes else "")
    if settings.time:
        how = f"the latest by {settings.time!r}" + (", test last" if len(drawn) == 2 else "")
    if settings.group:
        how += f", with no {settings.group!r} on two sides"
    clauses = [f"{' and '.join(drawn)} rows are {how}"] if drawn else []
    clauses += [
        f"{side} rows come from their own file" for side in given if given[side] is not None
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


def draw(roles: Roles, pool: Mask, wanted: int, target: Target, rng: np.random.Generator) -> Mask:
    strata, each = _strata(roles, pool, target), target.task == "binary"
    if GROUP in roles:
        return sampling.by_group(pool, strata, roles[GROUP], wanted, rng, each=each)
    return sampling.by_class(pool, strata, wanted, rng, each=each)


def _set_aside(
    roles: Roles, side: int, wanted: int, target: Target, rng: np.random.Generator
) -> int:
    """Move training rows to a side. Returns how many others can no longer be used."""
    fold, wanted = roles[FOLD], max(wanted, 1)
    pool = fold == TRAIN
    if not pool.any():
        return 0
    if TIME in roles and GROUP in roles:
        drawn, lost = sampling.by_time_and_group(pool, roles[TIME], roles[GROUP], wanted, rng)
        fold[drawn], fold[lost] = side, UNUSED
        return int(lost.sum())
    if TIME in roles:
        fold[sampling.by_time(pool, roles[TIME], wanted)] = side
        return 0
    drawn = draw(roles, pool, wanted, target, rng)
    if side == TEST and target.task == "binary":
        # Validation cannot do without a class, so it has the first claim on a scarce one.
        left = class_sizes(roles, pool & ~drawn, target)
        for scarce in np.flatnonzero(left < 2):
            drawn &= ~_with_groups(roles, pool & (roles[LABEL] == scarce))
    fold[drawn] = side
    return 0


def _hold_out_last(roles: Roles, count: int, name: str) -> None:
    if GROUP in roles or TIME in roles:
        raise InputError("--holdout-last cuts by position, so it cannot obey --group or --time.")
    if count >= len(roles[FOLD]):
        raise InputError(
            f"{name} has {counted(len(roles[FOLD]), 'row')}, too few to test on its last {count:,}."
        )
    last = roles[FOLD][-count:]
    last[last == TRAIN] = TEST


def _shorten(roles: Roles, side: int, most: int, target: Target, rng: np.random.Generator) -> None:
    pool = roles[FOLD] == side
    drawn = draw(roles, pool, most, target, rng)
    if not drawn.any():  # the file is one group
        drawn = draw({LABEL: roles[LABEL]}, pool, most, target, rng)
    roles[FOLD][pool & ~drawn] = UNUSED


def class_sizes(roles: Roles, rows: Mask, target: Target) -> np.ndarray:
    return sampling.tally(_strata(roles, rows, target), rows, len(target.classes))


def _with_groups(roles: Roles, rows: Mask) -> Mask:
    return np.isin(roles[GROUP], roles[GROUP][rows]) if GROUP in roles else rows


def _keep_classes(roles: Roles, target: Target) -> list[str]:
    """Give training the first row of each class that it lacks, with the rest of its group."""
    if target.task != "multiclass":
        return []
    fold, moved = roles[FOLD], []
    for absent in np.flatnonzero(class_sizes(roles, fold == TRAIN, target) == 0):
        members = np.flatnonzero(roles[LABEL] == absent)
        if len(members) and not (fold[members] == TRAIN).any():
            first = np.zeros(len(fold), bool)
            first[members[roles[TIME][members].argmin() if TIME in roles else 0]] = True
            fold[_with_groups(roles, first) & ~np.isnan(roles[LABEL])] = TRAIN
            moved.append(repr(target.labels[absent]))
    if not moved or TIME not in roles:
        return []
    return [f"Training had no row of {listed(moved)}, so it takes the earliest, out of time order."]


def _check(files: dict[int, Roles], target: Target, name: str) -> None:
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


def _cautions(files: dict[int, Roles], target: Target) -> list[str]:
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
