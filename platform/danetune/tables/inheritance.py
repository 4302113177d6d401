"""For `retrain`: a new table keeps the columns and the target of an earlier one.

So whatever could call the earlier model can call the new one.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import cycle, islice

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.settings import TableSettings, Value
from danetune.tables.dataset import TableInfo
from danetune.tables.inference import CONSTANT, EMPTY
from danetune.tables.input_file import InputFile
from danetune.tables.personal import PERSONAL
from danetune.tables.readers import Source
from danetune.tables.schema import LeftOut, Schema
from danetune.tables.screening import Screening
from danetune.tables.target import Target
from danetune.tables.wording import listed

_NOT_A_FEATURE = "not a feature of the run that is retrained"
_TUNE = "start a new search with `danetune tune`"


def other_columns(source: Source, like: Schema, settings: TableSettings) -> dict[str, str]:
    """Why each column that was no feature is left out."""
    reasons = {column.name: column.reason for column in like.left_out}
    used = {*like.names(), settings.target}
    return {name: reasons.get(name, _NOT_A_FEATURE) for name in source.columns if name not in used}


def inherited_schema(
    inferred: Schema, like: Schema, respelled: Collection[str]
) -> tuple[Schema, list[str]]:
    """The earlier features, however the new rows look, unless they hold personal data.

    Also gives notices. A `respelled` column is used under its earlier name, so is not left out.
    """
    features = set(like.names())
    dropped = {c.name: c.reason for c in inferred.left_out if c.name in features}
    columns = [column for column in like.columns if dropped.get(column.name) not in PERSONAL]
    if inferred.separator != like.separator:
        # A decimal mark holds only for files with the same separator.
        columns = [column.model_copy(update={"decimal": None}) for column in columns]

    def is_listed(column: LeftOut) -> bool:
        if column.name in features:
            return column.reason in PERSONAL
        if column.name in respelled:
            return False
        # The thousands that were screened out have only their count.
        return not (like.screened_out and column.reason == _NOT_A_FEATURE)

    schema = Schema(
        columns=tuple(columns),
        left_out=tuple(filter(is_listed, inferred.left_out)),
        screened_out=like.screened_out,
        separator=inferred.separator,
    )
    return schema, [
        f"The models still take {listed(names)}, but can learn nothing from what is now {reason}."
        for reason in (EMPTY, CONSTANT)
        if (names := [repr(name) for name, own in dropped.items() if own == reason])
    ]


def require_same_kinds(file: InputFile, schema: Schema) -> None:
    """Refuse a column in which most cells that have a value cannot be read as they were."""
    for column in schema.columns:
        if unreadable := file.sample_counts.unreadable[column.name]:
            read = np.count_nonzero(~np.isnan(file.sample[column.name].to_numpy()))
            if unreadable > read:
                raise InputError(
                    f"The run read {column.name!r} as {column.reason}, but most of its cells in "
                    f"{file.rows.source.name} are something else. Convert them, or {_TUNE}."
                )


def inherited_labels(counts: Counter[Value], like: Target, where: str) -> Counter[Value]:
    """Each label that the earlier target had, in the spelling and the type that it had there."""
    indices, merged = like.encode(pa.array(list(counts))), Counter[Value]()
    as_text = isinstance(like.classes[0], str)
    for (label, count), index in zip(counts.items(), indices, strict=True):
        new = str(label) if as_text else label
        merged[new if np.isnan(index) else like.classes[int(index)]] += count
    if like.task == "binary" and set(merged) != set(like.classes):
        raise InputError(
            f"{where} has the labels {listed(map(repr, merged))}, but the run is for the two "
            f"classes {listed(map(repr, like.labels))}. Use those labels, or {_TUNE}."
        )
    # Classes have one type, so a word among numbers makes them all text.
    return merged if len(set(map(type, merged))) == 1 else counts


def class_notices(target: Target, like: Target) -> Iterator[str]:
    if new := [repr(label) for label in target.labels if label not in like.labels]:
        yield f"New classes, which the new models can predict: {listed(new)}."
    if gone := [repr(label) for label in like.labels if label not in target.labels]:
        yield f"Classes with no row, for which the new models give no probability: {listed(gone)}."


def inherited_folds(like: TableInfo, schema: Schema, folds: int) -> tuple[tuple[int, ...], ...]:
    """`TableInfo.fold_columns`. Each fold reads the columns that screening gave the earlier one."""
    if not like.fold_columns:
        return ()
    *earlier, whole = Screening.recorded_in(like).by_fold
    names = schema.names()
    return tuple(
        tuple(index for index, name in enumerate(names) if name in own)
        for own in (*islice(cycle(earlier), folds), whole)
    )
