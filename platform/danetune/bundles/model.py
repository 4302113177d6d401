"""A loaded bundle, which predicts for tables in any form that danetune reads."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from danetune.bundles.manifest import Manifest
from danetune.errors import InputError
from danetune.families import find_family
from danetune.families.contract import Files
from danetune.features.encoder import look_up
from danetune.metrics import decide
from danetune.settings import ReadOptions, validated
from danetune.tables.names import require_columns
from danetune.tables.reading import Source, open_table
from danetune.tables.typed import Counts, convert
from danetune.tables.wording import counted, listed


@dataclass
class Surprises:
    """What new rows held that the model could not use."""

    cells: Counts = field(default_factory=Counts)
    unseen: Counter[str] = field(default_factory=Counter)

    def notices(self) -> list[str]:
        if not (unseen := +self.unseen):
            return self.cells.notices()
        where = listed(f"{count:,} in {name!r}" for name, count in unseen.most_common())
        about = f"{counted(unseen.total(), 'cell')} held a level not seen in training: {where}."
        return [*self.cells.notices(), about]


class Model:
    """Tables are paths, DataFrames or Arrow tables. Keywords are the reading settings."""

    def __init__(self, manifest: Manifest, files: Sequence[Files]) -> None:
        self._manifest = manifest
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        self._predictors = [
            find_family(member.predictor).load(own, manifest.target, threads)
            for member, own in zip(manifest.members, files, strict=True)
        ]

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns. Empty for a regression."""
        target = self._manifest.target
        return np.asarray(pa.array(target.classes).to_numpy(zero_copy_only=False))

    def predict(self, table: object, **reading: Any) -> np.ndarray:
        """One prediction a row, in the target's own values."""
        chosen = self._choose(self._whole(table, reading))
        return np.asarray(chosen.to_numpy(zero_copy_only=False, writable=True))

    def predict_proba(self, table: object, **reading: Any) -> np.ndarray:
        """[rows, classes]."""
        if not self._manifest.target.classes:
            raise InputError("This model predicts a number, so it has no probabilities.")
        return self._whole(table, reading)

    def _whole(self, table: object, reading: dict[str, Any]) -> np.ndarray:
        surprises = Surprises()
        batches = self._batches(table, validated(ReadOptions, reading), [], surprises)
        predicted = np.concatenate([predicted for _, predicted in batches])
        for notice in surprises.notices():
            warnings.warn(notice, stacklevel=3)
        return predicted

    def _batches(
        self, table: object, options: ReadOptions, carried: list[str], surprises: Surprises
    ) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """For each batch, at least one: the `carried` columns as written, and the predictions."""
        manifest = self._manifest
        names = list(dict.fromkeys([*manifest.features.names(), *carried]))
        source = open_table(table, options, expected=names)
        require_columns(source.name, source.columns, names)
        for raw in _at_least_one(source, names):
            rows, counts = convert(raw, manifest.features, source, options)
            surprises.cells += counts
            for name, levels in self._predictors[0].encoder.levels.items():
                known = pa.concat_arrays([levels, pa.array([""])])
                surprises.unseen[name] += int((look_up(rows[name], known) == 0).sum())
            yield raw.select(carried), manifest.output(self._blend(rows))

    def _blend(self, rows: pa.Table) -> np.ndarray:
        if not len(rows):
            classes = len(self._manifest.target.classes)
            return np.empty((0, classes) if classes else 0)
        members = zip(self._manifest.members, self._predictors, strict=True)
        return np.asarray(sum(member.weight * predict(rows) for member, predict in members))

    def _choose(self, predicted: np.ndarray) -> pa.Array:
        target = self._manifest.target
        if target.classes:
            predicted = decide(predicted, target.positive, self._manifest.output.threshold)
        return target.decode(predicted)


def _at_least_one(source: Source, names: list[str]) -> Iterator[pa.Table]:
    batches = source.batches(names)
    first = next(batches, None)
    yield source.read(names) if first is None else first
    del first
    yield from batches


def prediction_tables(
    model: Model, table: object, options: ReadOptions, carried: list[str], surprises: Surprises
) -> Iterator[pa.Table]:
    """What `danetune predict` writes, a batch at a time."""
    labels = [f"p_{label}" for label in model._manifest.target.labels]
    if taken := {"prediction", *labels}.intersection(carried):
        raise InputError(f"--id cannot be {taken.pop()!r}, which is a column of the predictions.")
    for rows, predicted in model._batches(table, options, carried, surprises):
        rows = rows.append_column("prediction", model._choose(predicted))
        for place, label in enumerate(labels):
            rows = rows.append_column(label, pa.array(predicted[:, place]))
        yield rows
