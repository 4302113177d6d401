"""Grow and load LightGBM's trees."""

from collections.abc import Callable

import lightgbm
import numpy as np

from danetune.families.boosting.gradients import Gradients
from danetune.families.boosting.layout import constraint_signs, to_library_matrix
from danetune.families.boosting.library import TREES, Learner, Margins
from danetune.families.boosting.params import CodedParams
from danetune.families.boosting.rows import Rows, outputs
from danetune.families.contract import FitJob
from danetune.features.encoder import Encoder

MODEL_FILE = "model.txt"
# Bundling thousands of flags cannot be interrupted, and its time grows faster than these rows.
_BINNED_ROWS = 30_000


class LightGBMLearner(Learner):
    def __init__(self, job: FitJob, params: CodedParams, rows: Rows, encoder: Encoder) -> None:
        if job.device != "cpu":
            raise RuntimeError(f"LightGBM cannot use the device {job.device}.")
        target, one_hot = job.fold.info.target, params.categories == "one_hot"
        self._gradients = None if encoder.objective.is_plain else Gradients(encoder, rows)
        options = params.library_options() | {
            "objective": self._gradients or target.task,
            "num_class": outputs(target),
            "num_threads": job.threads,
            "verbosity": -1,
            "seed": job.seed,
            "bagging_freq": 1,
            "bin_construct_sample_cnt": _BINNED_ROWS,
            "deterministic": True,
            # By default it picks a histogram layout by timing both, and they round differently.
            "force_row_wise": True,
        }
        if self._gradients:
            # With our gradients it fails if it has dropped every column, as on a few rows.
            options["feature_pre_filter"] = False
        if any(signs := constraint_signs(encoder, rows.sizes, one_hot=one_hot)):
            # Its `advanced` method is known to break constraints (LightGBM issues 5358 and 6155).
            options |= {"monotone_constraints": signs, "monotone_constraints_method": "basic"}
        train = lightgbm.Dataset(
            to_library_matrix(rows.train, rows.sizes, one_hot=one_hot),
            rows.labels,
            weight=rows.weights,
            categorical_feature=[] if one_hot else np.flatnonzero(rows.sizes).tolist(),
        )
        saved = _parse(job.checkpoint[TREES]) if job.checkpoint else None
        # Only `train` can resume from a saved model, and it always trains at least one round.
        self._booster = lightgbm.train(
            options, train, 1, init_model=saved, keep_training_booster=True
        )
        self._has_extra_round = True
        self._valid, self._threads = (
            to_library_matrix(rows.valid, rows.sizes, one_hot=one_hot),
            job.threads,
        )

    @property
    def rounds(self) -> int:
        """Fewer than the work done, where a round found no split."""
        return self._booster.current_iteration()

    def grow(self, due: Callable[[], bool]) -> None:
        if not self._has_extra_round:
            self._booster.update(fobj=self._gradients)
        self._has_extra_round = False
        while not due():
            self._booster.update(fobj=self._gradients)

    def margins(self, start: int, stop: int, before: np.ndarray) -> np.ndarray:
        added = self._booster.predict(
            self._valid, start, stop - start, raw_score=True, num_threads=self._threads
        )
        return np.asarray(before + added)

    def save(self, rounds: int) -> bytes:
        return self._booster.model_to_string(rounds).encode()


learner = LightGBMLearner


def _parse(saved: bytes) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=saved.decode())


def load(saved: bytes, sizes: np.ndarray, threads: int) -> Margins:
    booster = _parse(saved)
    one_hot = booster.num_feature() > len(sizes)
    return lambda matrix: np.asarray(
        booster.predict(
            to_library_matrix(matrix, sizes, one_hot=one_hot),
            raw_score=True,
            # It shares out rows, so further threads would only be woken.
            num_threads=min(threads, len(matrix)),
        )
    )
