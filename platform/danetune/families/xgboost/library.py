"""Grow and load XGBoost's trees."""

import json
from collections.abc import Callable

import numpy as np
import xgboost

from danetune.families.boosting.gpu_memory import gpu_memory
from danetune.families.boosting.gradients import Gradients
from danetune.families.boosting.layout import constraint_signs, to_library_matrix
from danetune.families.boosting.library import TREES, Learner, Margins
from danetune.families.boosting.rows import Rows, outputs
from danetune.families.contract import CONTEXT_BYTES, FitJob
from danetune.families.xgboost import XGBoostParams
from danetune.features.encoder import Encoder
from danetune.features.rare import lower_rare_values

MODEL_FILE = "model.ubj"
_OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
}
# On a GPU, XGBoost caches the histograms of 4,096 nodes, and expands up to 1,024 more at once.
_MAX_HISTOGRAMS = 4096 + 2 * 1024


def gpu_bytes(rows: Rows, bins: int, depth: int, margins: int) -> int:
    """A high estimate of a fit's GPU memory, from the sizes of XGBoost's buffers."""
    # A cell's bin is held twice while it is compressed. A row has indices, a label and a weight,
    # and for each margin a prediction and its gradients as floats and as integers.
    data = sum(8 * m.size + len(m) * (32 + 40 * margins) for m in (rows.train, rows.valid))
    # A bin is two int64s. The buffer doubles as it grows, while the old one is still held.
    histograms = 3 * 16 * bins * min(2**depth, 2 * len(rows.train), _MAX_HISTOGRAMS)
    return CONTEXT_BYTES + data + histograms


def _require_room(job: FitJob, need: int) -> None:
    """XGBoost has no limit of its own, and would take the memory of the GPU's other fits."""
    if need > (share := job.gpu_share * gpu_memory(job.device).total):
        raise MemoryError(
            f"XGBoost may need {need / 1e9:.1f} GB, and its GPU share is {share / 1e9:.1f} GB"
        )


class XGBoostLearner(Learner):
    def __init__(self, job: FitJob, params: XGBoostParams, rows: Rows, encoder: Encoder) -> None:
        target, one_hot = job.fold.info.target, params.categories == "one_hot"
        types = None if one_hot else ["c" if size else "q" for size in rows.sizes]
        # XGBoost's thresholds are values of its training matrix, where the others use midpoints.
        # The matrix changes in place, since a copy could be gigabytes.
        for column in np.flatnonzero(rows.sizes == 0):
            rows.train[:, column] = lower_rare_values(rows.train[:, column], job.fold.min_rows)
        self._train = xgboost.QuantileDMatrix(
            to_library_matrix(rows.train, rows.sizes, one_hot=one_hot),
            rows.labels,
            weight=rows.weights,
            feature_types=types,
            nthread=job.threads,
        )
        if job.device != "cpu" and job.gpu_share < 1:
            bins = len(self._train.get_quantile_cut()[1])
            _require_room(job, gpu_bytes(rows, bins, params.max_depth, outputs(target)))
        valid = to_library_matrix(rows.valid, rows.sizes, one_hot=one_hot)
        self._valid = xgboost.DMatrix(valid, feature_types=types, nthread=job.threads)
        options = params.library_options() | {
            "objective": _OBJECTIVES[target.task],
            "num_class": outputs(target) if target.task == "multiclass" else 0,
            "device": job.device,
            "nthread": job.threads,
            "verbosity": 0,
            "seed": job.seed,
            # Cutting or loading any model reseeds the generator that the whole thread shares.
            "seed_per_iteration": True,
        }
        if any(signs := constraint_signs(encoder, rows.sizes, one_hot=one_hot)):
            options["monotone_constraints"] = f"({','.join(map(str, signs))})"
        self._gradients = None if encoder.objective.is_plain else Gradients(encoder, rows)
        if self._gradients:
            options |= {"base_score": 0.0, "num_target": target.outputs}
        saved = bytearray(job.checkpoint[TREES]) if job.checkpoint else None
        self._booster = xgboost.Booster(options, [self._train], saved)
        # Where it finds no such GPU, XGBoost only warns and takes another device.
        used = json.loads(self._booster.save_config())["learner"]["generic_param"]["device"]
        if used != job.device:
            raise RuntimeError(f"XGBoost cannot use the device {job.device}.")

    @property
    def rounds(self) -> int:
        return self._booster.num_boosted_rounds()

    def grow(self, due: Callable[[], bool]) -> None:
        self._booster.update(self._train, self.rounds, self._gradients)
        while not due():
            self._booster.update(self._train, self.rounds, self._gradients)

    def margins(self, start: int, stop: int, before: np.ndarray) -> np.ndarray:
        if start:
            self._valid.set_base_margin(before)
        return self._booster.predict(self._valid, output_margin=True, iteration_range=(start, stop))

    def save(self, rounds: int) -> bytes:
        return bytes(self._booster[:rounds].save_raw("ubj"))


learner = XGBoostLearner


def load(saved: bytes, sizes: np.ndarray, threads: int) -> Margins:
    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(saved))
    one_hot = booster.num_features() > len(sizes)
    return lambda matrix: np.asarray(
        booster.inplace_predict(
            to_library_matrix(matrix, sizes, one_hot=one_hot), predict_type="margin"
        )
    )
