"""A bundle's last step, after its members: calibration and the choice of a class, or a floor."""

import numpy as np
import pyarrow as pa
from pydantic import Field, FiniteFloat

from danetune.bundles.ranges import Ranges, quantile_name
from danetune.features.graph import Symbol
from danetune.frozen import Frozen
from danetune.metrics import predict_classes
from danetune.objective import points
from danetune.tables.target import Target

# A higher floor would tie the most confident rows, and so change the AUC.
MIN_PROBABILITY = float(np.finfo(np.float64).tiny)
# Log odds are rounded to this many decimals. Further digits are floating-point error, which differs
# by CPU and would split rows that the AUC should count as tied.
_DECIMALS = 10
# The float64 values in the widest SIMD register.
_LANES = 8


class Output(Frozen):
    """Calibrated probabilities are softmax(scale * log(p)), with `shift` added to the last logit.

    With a `threshold`, the positive class is predicted where its probability is at least that.
    With `non_negative`, a regression's values below 0 become 0. `ranges` calibrates its quantiles.
    """

    scale: FiniteFloat = Field(default=1.0, gt=0)
    shift: FiniteFloat = 0.0
    threshold: FiniteFloat | None = None
    non_negative: bool = False
    ranges: Ranges | None = None

    @property
    def calibrates(self) -> bool:
        return (self.scale, self.shift) != (1.0, 0.0)

    def __call__(self, predicted: np.ndarray) -> np.ndarray:
        if self.ranges:
            predicted = self.ranges(predicted)
        if self.non_negative:
            return np.asarray(np.maximum(predicted, 0.0))
        if not self.calibrates:
            return predicted
        logits = self.logits(log_probabilities(predicted))
        odds = np.exp((logits - logits.max(axis=1, keepdims=True)).round(_DECIMALS))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def logits(self, logs: np.ndarray) -> np.ndarray:
        logits: np.ndarray = self.scale * logs
        logits[:, -1] += self.shift
        return logits

    def choose(self, calibrated: np.ndarray, target: Target) -> pa.Array:
        """Each row's prediction, in the target's own values."""
        if target.classes:
            return target.decode(predict_classes(calibrated, target.positive, self.threshold))
        return target.decode(points(calibrated))

    def onnx_values(self, values: Symbol) -> Symbol:
        """A regression's predictions."""
        values = self.ranges.onnx(values) if self.ranges else values
        return values.below(0.0).where(0.0, values) if self.non_negative else values

    def onnx(self, probabilities: Symbol, target: Target) -> tuple[Symbol, Symbol]:
        """Each row's class, as `choose` gives it, and the calibrated probabilities."""
        indices = np.arange(len(target.classes))
        if self.calibrates:
            logs = probabilities.op("Max", MIN_PROBABILITY).op("Log")
            shifts = np.where(indices == indices[-1], self.shift, 0.0)
            logits = logs * self.scale + shifts
            log_odds = logits - logits.op("ReduceMax", np.array([1]), keepdims=1)
            # The steps of `np.round`, since ONNX's Round has no decimals. They need float64.
            rounded = (log_odds * 10.0**_DECIMALS).op("Round") / 10.0**_DECIMALS
            probabilities = _padded_softmax(rounded, len(indices))
        if self.threshold is None or target.positive is None:
            chosen = probabilities.op("ArgMax", dtype=np.int64, axis=1, keepdims=0)
        else:
            below = probabilities.take(np.array(target.positive)).below(self.threshold)
            chosen = below.where(1 - target.positive, target.positive)
        return chosen.index(target.decode(indices).to_numpy(zero_copy_only=False)), probabilities

    def columns(self, calibrated: np.ndarray, target: Target) -> dict[str, pa.Array]:
        """`prediction`, and `p_<label>` for each class or `q_<level>` for each quantile."""
        places = {f"p_{label}": k for k, label in enumerate(target.labels)}
        places |= {quantile_name(q): k for k, q in enumerate(target.objective.quantiles, 1)}
        return {"prediction": self.choose(calibrated, target)} | {
            name: pa.array(calibrated[:, place]) for name, place in places.items()
        }


def _padded_softmax(logits: Symbol, classes: int) -> Symbol:
    """Softmax that gives equal rows equal bits, wherever they are in a batch.

    onnxruntime's `exp` rounds differently for values left over after the last full SIMD register,
    so each row is padded with -inf to whole registers.
    """
    padded = logits.op("Pad", np.array([0, 0, 0, -classes % _LANES]), -np.inf)
    return padded.op("Softmax").between(0, classes, axis=1)


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.maximum(probabilities, MIN_PROBABILITY)))
