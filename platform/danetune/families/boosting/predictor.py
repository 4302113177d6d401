"""A booster's margins as predictions."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import expit, softmax

from danetune.families.boosting.derived import Derived, unranked_columns
from danetune.families.boosting.gradients import with_offsets_added
from danetune.families.boosting.library import Margins
from danetune.features.encoder import Encoder
from danetune.tables.target import Target

ENCODER_FILE = "encoder.safetensors"


def predictions(margins: np.ndarray, encoder: Encoder, target: Target) -> np.ndarray:
    if target.task == "regression":
        return encoder.restore_target(with_offsets_added(margins, encoder))
    margins = margins.astype(np.float64)
    if target.task == "binary":
        return np.asarray(expit(np.stack([-margins, margins], axis=1)))
    return np.asarray(softmax(margins, axis=1))


@dataclass(frozen=True)
class BoosterPredictor:
    encoder: Encoder
    derived: Derived
    target: Target
    margins: Margins

    def __call__(self, rows: pa.Table) -> np.ndarray:
        if not len(rows):
            return np.empty(self.target.shape(0))
        unranked = unranked_columns(self.encoder, [rows]) if self.derived.formulas else {}
        margins = self.margins(self.derived(self.encoder(rows), unranked))
        return self.encoder.add_offsets(predictions(margins, self.encoder, self.target), rows)
