"""A loaded bundle as Python sees it, which predicts for tables in any form that danetune reads."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from danetune.bundles.manifest import Manifest
from danetune.bundles.scoring import Scorer, Surprises
from danetune.errors import InputError
from danetune.families.contract import Files
from danetune.settings import ReadOptions, validated


class Model:
    """Tables are paths, DataFrames or Arrow tables. Keywords are the reading settings."""

    def __init__(self, manifest: Manifest, files: Sequence[Files]) -> None:
        self._scorer, self._target = Scorer(manifest, files), manifest.target

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns. Empty for a regression."""
        classes = self._target.decode(np.arange(len(self._target.classes)))
        return np.array(classes.to_numpy(zero_copy_only=False))

    def predict(self, table: object, **reading: Any) -> np.ndarray:
        """One prediction a row, in the target's own values."""
        chosen = self._scorer.manifest.output.choose(self._whole(table, reading), self._target)
        return np.array(chosen.to_numpy(zero_copy_only=False))

    def predict_proba(self, table: object, **reading: Any) -> np.ndarray:
        """[rows, classes]."""
        if not self._target.classes:
            raise InputError("This model predicts a number, so it has no probabilities.")
        return self._whole(table, reading)

    def _whole(self, table: object, reading: dict[str, Any]) -> np.ndarray:
        surprises = Surprises()
        batches = self._scorer.batches(table, validated(ReadOptions, reading), surprises)
        predicted = np.concatenate([predicted for _, predicted in batches])
        for notice in surprises.notices():
            warnings.warn(notice, stacklevel=3)
        return predicted
