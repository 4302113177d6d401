"""A bundle's last step, after its members: calibration, then the choice of a class."""

import numpy as np

from danetune.frozen import Frozen


class Output(Frozen):
    """Log probabilities are multiplied by `scale`, and the last class's gains `shift`.

    With a `threshold`, the positive class is predicted from that probability up.
    """

    scale: float = 1.0
    shift: float = 0.0
    threshold: float | None = None

    def __call__(self, predicted: np.ndarray) -> np.ndarray:
        if (self.scale, self.shift) == (1.0, 0.0):
            return predicted
        logits = self.scale * log_probabilities(predicted)
        logits[:, -1] += self.shift
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.maximum(probabilities, 1e-15)))
