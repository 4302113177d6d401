"""Wild values of a regression target: a few that the tail of the others cannot explain."""

import numpy as np

from danetune.tables.cautions import Caution
from danetune.tables.cells.text import Floats, Mask
from danetune.tables.dataset import EXPOSURE, FOLD, LABEL, TEST, TRAIN
from danetune.tables.input_file import InputFile
from danetune.tables.splits import UNUSED, VALID
from danetune.tables.wording import counted, listed

# At most this share of the rows can be wild, or this many of a small table.
_MAX_SHARE, _FEW = 0.01, 5
# The tail is fitted to 2 * sqrt(rows) values, within these bounds.
_MIN_TAIL, _MAX_TAIL = 15, 1000
# The least tail index. Ties, as among counts, would otherwise make a tail seem to end abruptly.
_MIN_INDEX = 0.25
# The tail expects fewer values than this as far out as a wild one, and as a clearly wild one.
_MAX_EXPECTED, _CLEARLY = 1.0, 0.02
# For one wild value. It is divided by their number, since every number is tried.
_SIGNIFICANCE = 5e-4
# Placeholders for a missing value. Their digits and a wide gap are evidence enough, so they may
# make up a larger share. 99 and 999 are too common as prices.
_NINES = [-999, *(sign * (10**digits - 1) for digits in range(4, 16) for sign in (-1, 1))]
_PLACEHOLDER_GAP, _MAX_PLACEHOLDER_SHARE = 10, 0.1
_ROWS_NAMED = 30


def wild_values(values: Floats) -> Mask:
    wild = _placeholders(values)
    wild[~wild] = _beyond_tail(values[~wild])
    return wild


def _placeholders(values: Floats) -> Mask:
    """Numbers such as -9999 that are many times the size of any other value of their sign."""
    nines = np.isin(values, _NINES)
    low, high = values.min(initial=0, where=~nines), values.max(initial=0, where=~nines)
    found = nines & ((values <= _PLACEHOLDER_GAP * low) | (values >= _PLACEHOLDER_GAP * high))
    return np.asarray(found & (found.sum() <= _MAX_PLACEHOLDER_SHARE * len(values)))


def _beyond_tail(values: Floats) -> Mask:
    """The values that are too far from the median for a Pareto tail fitted to the others."""
    distances = np.abs(values - np.median(values))
    # Where most values are equal, as with claims of 0, the tail is that of the rest.
    varied = int(np.count_nonzero(distances))
    tail = int(np.clip(2 * np.sqrt(varied), _MIN_TAIL, _MAX_TAIL))
    most = min(max(int(_MAX_SHARE * len(values)), _FEW), varied // 10, varied - tail - 1)
    if most < 1:
        return np.zeros(len(values), bool)
    start = len(values) - (most + tail + 1)
    ordered = np.partition(distances, start)
    top, rest = np.sort(ordered[start:])[::-1], float(np.dot(ordered[:start], ordered[:start]))
    # Placeholders can hide smaller slips, so the search is repeated without what it found.
    count = 0
    while count < most and (more := _count_wild(top[count:], tail, rest)):
        count += more
    return np.asarray(distances >= (top[count - 1] if count else np.inf))


def _count_wild(top: Floats, tail: int, rest: float) -> int:
    """How many of these descending distances are wild. `rest` is the others' sum of squares.

    Under a Pareto tail, k * log(top[k - 1] / top[k]) are independent exponentials whose mean is
    the tail index (Renyi's representation). For each k, an F-test compares the first k of them
    with the next `tail`, whose mean is the trimmed Hill estimator.
    """
    # Imported here, since only a regression needs it.
    from scipy.special import fdtrc

    logs, k = np.log(top), np.arange(1, len(top) - tail)
    sums = (-np.diff(logs) * np.arange(1, len(top))).cumsum()
    index = np.maximum((sums[k + tail - 1] - sums[k - 1]) / tail, _MIN_INDEX)
    # Equal values count once: they may be copies of a row, or a cap.
    gaps = logs[k - 1] - logs[k]
    distinct = np.maximum((gaps > 0).cumsum(), 1)
    probability = fdtrc(2 * distinct, 2 * tail, sums[k - 1] / k / index) * distinct
    # Hill's estimator for the others alone, as if the k were not there.
    totals, base = logs.cumsum(), logs[k + tail]
    own_index = np.maximum((totals[k + tail - 1] - totals[k - 1]) / tail - base, _MIN_INDEX)
    expected = (tail + 1) * np.exp((base - logs[k - 1]) / own_index)
    # Values that hold less than half of the sum of squares do a model little harm.
    squares = (top**2).cumsum()
    harmful = squares[k - 1] > 0.5 * (squares[-1] + rest)
    wild = (gaps > 0) & (expected < _MAX_EXPECTED) & (probability < _SIGNIFICANCE) & harmful
    if not wild.any():
        return 0
    # Take every value that is clearly out of reach, and cut at the widest gap from there on.
    wild[: np.flatnonzero(wild & (expected < _CLEARLY)).max(initial=0)] = False
    return int(k[(gaps * wild).argmax()])


def drop_outliers(files: dict[int, InputFile], target: str) -> list[Caution]:
    """Mark the wild training and validation rows UNUSED, and name the wild test rows too."""
    labels = np.concatenate([file.roles[LABEL] for file in files.values()])
    fold = np.concatenate([file.roles[FOLD] for file in files.values()])
    dropped, tested = np.zeros((2, len(fold)), bool)

    def wild_among(rows: Mask) -> Mask:
        """A large exposure explains a large label."""
        wild = wild_values(labels[rows])
        if EXPOSURE in files[TRAIN].roles and wild.any():
            exposures = np.concatenate([file.roles[EXPOSURE] for file in files.values()])
            wild &= _placeholders(labels[rows]) | wild_values(labels[rows] / exposures[rows])
        return wild

    # Test rows have no say in which rows train.
    dropped[fold >= TRAIN] = wild_among(fold >= TRAIN)
    if np.count_nonzero((fold == VALID) & ~dropped) < 2:
        dropped &= fold != VALID
    if (fold == TEST).any():
        tested[fold != UNUSED] = wild_among(fold != UNUSED)
        tested &= fold == TEST
    sentences = []
    if dropped.any():
        for file, rows in _by_file(files, dropped):
            file.roles[FOLD][rows] = UNUSED
        sentences.append(
            f"Left out of training and validation: {_named(files, dropped)}. "
            "If those values are real, pass --keep-outliers."
        )
    if tested.any():
        sentences.append(
            f"Kept among the test rows, whose scores they may dominate: {_named(files, tested)}."
        )
    if not sentences:
        return []
    found = (
        f"The target {target!r} is far beyond the tail of its other values in "
        f"{counted(int((dropped | tested).sum()), 'row')}."
    )
    return [Caution(code="outliers", message=" ".join([found, *sentences]))]


def name_rows(rows: np.ndarray) -> str:
    """Rows by their indices, counted from 1 as in other messages."""
    return f"{'row' if len(rows) == 1 else 'rows'} {listed(map(str, rows + 1), _ROWS_NAMED)}"


def _by_file(files: dict[int, InputFile], rows: Mask) -> list[tuple[InputFile, np.ndarray]]:
    edges = np.cumsum([file.rows.count for file in files.values()])[:-1]
    pieces = zip(files.values(), np.split(rows, edges), strict=True)
    return [(file, np.flatnonzero(piece)) for file, piece in pieces if piece.any()]


def _named(files: dict[int, InputFile], rows: Mask) -> str:
    return "; ".join(
        f"data {name_rows(own)} of {file.rows.source.name}" for file, own in _by_file(files, rows)
    )
