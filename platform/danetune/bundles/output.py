"""A bundle's last step, after its members: calibration, then the choice of a class."""

import numpy as np
import pyarrow as pa
from pydantic import Field, FiniteFloat

from danetune.frozen import Frozen
from danetune.metrics import decide
from danetune.tables.target import Target


class Output(Frozen):
    """Log probabilities are multiplied by `scale`, and the last class's gains `shift`.

    With a `threshold`, the positive class is predicted from that probability up.
    """

    scale: FiniteFloat = Field(default=1.0, gt=0)
    shift: FiniteFloat = 0.0
    threshold: FiniteFloat | None = None

    @property
    def calibrates(self) -> bool:
        return (self.scale, self.shift) != (1.0, 0.0)

    def __call__(self, predicted: np.ndarray) -> np.ndarray:
        if not self.calibrates:
            return predicted
        logits = self.logits(log_probabilities(predicted))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def logits(self, logs: np.ndarray) -> np.ndarray:
        logits: np.ndarray = self.scale * logs
        logits[:, -1] += self.shift
        return logits

    def choose(self, calibrated: np.ndarray, target: Target) -> pa.Array:
        """Each row's prediction, in the target's own values."""
        if target.classes:
            return target.decode(decide(calibrated, target.positive, self.threshold))
        return target.decode(calibrated)

    def columns(self, calibrated: np.ndarray, target: Target) -> dict[str, pa.Array]:
        """`prediction`, and `p_<label>` for each class."""
        return {"prediction": self.choose(calibrated, target)} | {
            f"p_{label}": pa.array(calibrated[:, k]) for k, label in enumerate(target.labels)
        }


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    # Any higher floor would tie the surest rows, and so change the AUC.
    return np.asarray(np.log(np.maximum(probabilities, np.finfo(np.float64).tiny)))
