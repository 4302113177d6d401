"""Distribution shift: held-out rows that were not drawn at random, and differ from training."""

from dataclasses import dataclass

import numpy as np

from danetune.settings import TableSettings
from danetune.tables.cautions import Caution
from danetune.tables.cells.text import Floats
from danetune.tables.dataset import FOLD, GROUP, LABEL, TEST, TRAIN, WEIGHT
from danetune.tables.input_file import InputFile
from danetune.tables.schema import Schema
from danetune.tables.splits import VALID
from danetune.tables.target import Target
from danetune.tables.two_samples import SIGNIFICANCE, evidence, noise
from danetune.tables.wording import listed, percent

# Classes have shifted if this share of the rows changed class, or a class's share by this factor.
_CLASS_DISTANCE, _CLASS_FACTOR = 0.1, 2.0
# The Kolmogorov-Smirnov distances from which a target, and a feature, have shifted.
_TARGET_DISTANCE, _FEATURE_DISTANCE = 0.2, 0.5
_MAX_ROWS = 200_000


@dataclass(frozen=True)
class _Side:
    """Some rows of a file. `shares` are their weights, and sum to 1."""

    labels: Floats
    shares: Floats
    effective_size: float

    @classmethod
    def of(cls, file: InputFile, rows: np.ndarray) -> "_Side":
        roles = file.roles
        weights = roles[WEIGHT][rows] if WEIGHT in roles else np.ones(len(rows))
        shares = weights / weights.sum()
        # Kish's effective size. The rows of a group count as one.
        units = np.bincount(roles[GROUP][rows], shares) if GROUP in roles else shares
        return cls(roles[LABEL][rows], shares, float(1 / np.dot(units, units)))


def shift_cautions(
    files: dict[int, InputFile], schema: Schema, target: Target, settings: TableSettings
) -> list[Caution]:
    """Compare the target on each side with training, and the features of a separate file."""
    main, cautions = files[TRAIN], []
    for side, word in ((VALID, "validation"), (TEST, "test")):
        file = files.get(side, main)
        by_position = settings.time or (side == TEST and settings.holdout_last)
        if (file is main and not by_position) or not (held_out := _labelled(file, side)):
            continue
        trained = _labelled(main, TRAIN)
        assert trained
        compare = _class_shift if target.classes else _value_shift
        found = compare(trained, held_out, target)
        # Later rows differ in whatever follows the calendar, as the user expects.
        if file is not main and not settings.time:
            found += _feature_shift(main, file, side, schema)
        if found:
            message = (
                f"The {word} rows differ from the training rows: {'; '.join(found)}. "
                "If new rows are like them, train on more such rows."
            )
            cautions.append(Caution(code="shift", message=message))
    return cautions


def _labelled(file: InputFile, side: int) -> _Side | None:
    """The side's rows that have weight, or a sample of them."""
    chosen = file.roles[FOLD] == side
    rows = np.flatnonzero(chosen & (file.roles[WEIGHT] > 0) if WEIGHT in file.roles else chosen)
    if len(rows) > _MAX_ROWS:
        rows = rows[np.random.default_rng(0).integers(len(rows), size=_MAX_ROWS)]
    return _Side.of(file, rows) if len(rows) else None


def _class_shift(trained: _Side, held_out: _Side, target: Target) -> list[str]:
    count = len(target.classes)
    before, after = (
        np.bincount(s.labels.astype(int), s.shares, count) for s in (trained, held_out)
    )
    strength = evidence(before, trained.effective_size, after, held_out.effective_size)
    significant = strength > np.log(count / SIGNIFICANCE)
    change = np.abs(after - before)
    large = np.maximum(before, after) >= _CLASS_FACTOR * np.minimum(before, after)
    shifted = significant & (large | (change.sum() / 2 >= _CLASS_DISTANCE))
    if not shifted.any():
        return []
    named = int((change * shifted).argmax()) if target.positive is None else target.positive
    return [
        f"class {target.labels[named]!r} is {percent(before[named])} of the training rows "
        f"and {percent(after[named])} of these"
    ]


def _value_shift(trained: _Side, held_out: _Side, target: Target) -> list[str]:
    distance = _distance(trained.labels, trained.shares, held_out.labels, held_out.shares)
    if distance < max(_TARGET_DISTANCE, noise(trained.effective_size, held_out.effective_size)):
        return []
    before, after = (_describe(side) for side in (trained, held_out))
    return [f"{target.name!r} has {before} in training, and {after} in these"]


def _describe(side: _Side) -> str:
    mean = np.dot(side.shares, side.labels)
    deviation = np.sqrt(np.dot(side.shares, (side.labels - mean) ** 2))
    return f"mean {mean:,.4g} and standard deviation {deviation:,.3g}"


def _feature_shift(main: InputFile, other: InputFile, side: int, schema: Schema) -> list[str]:
    """The numeric features whose values, or blanks, hardly overlap those of training."""
    names, sides, samples = schema.names("number", "boolean"), [], []
    for file, fold in ((main, TRAIN), (other, side)):
        chosen = file.roles[FOLD][file.rows.sampled] == fold
        if not names or not chosen.any():
            return []
        sides.append(_Side.of(file, file.rows.sampled[chosen]))
        samples.append(file.sample.filter(chosen))
    limit = max(
        _FEATURE_DISTANCE, noise(sides[0].effective_size, sides[1].effective_size, len(names))
    )

    def differs(name: str) -> bool:
        before, after = (np.nan_to_num(s[name].to_numpy(), nan=np.inf) for s in samples)
        return _distance(before, sides[0].shares, after, sides[1].shares) >= limit

    shifted = [repr(name) for name in names if differs(name)]
    return [f"most values of {listed(shifted, 5)} are in another range"] if shifted else []


def _distance(first: Floats, first_shares: Floats, second: Floats, second_shares: Floats) -> float:
    """The Kolmogorov-Smirnov distance: the largest gap between two distribution functions."""
    _, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    gaps = np.bincount(codes, np.concatenate([first_shares, -second_shares])).cumsum()
    return float(np.abs(gaps).max())
