"""Grow and load CatBoost's trees."""

import json
import time
from collections.abc import Callable
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import catboost
import numpy as np
import pandas as pd

from danetune.families.boosting.gpu_memory import gpu_memory
from danetune.families.boosting.layout import constraint_signs
from danetune.families.boosting.library import TREES, Learner, Margins
from danetune.families.boosting.params import MAX_ROUNDS
from danetune.families.boosting.rows import Rows, outputs
from danetune.families.catboost import CatBoostParams
from danetune.families.contract import CONTEXT_BYTES, FitJob
from danetune.features.encoder import Encoder
from danetune.objective import Objective

MODEL_FILE = "model.cbm"
_LOSSES = {"binary": "Logloss", "multiclass": "MultiClass"}
# CatBoost has no gamma deviance, and its Tweedie power must be under 2.
_MAX_POWER = 1.99
# An oblivious tree has 2^depth leaves, and each holds a value for every class.
_MAX_LEAF_VALUES = 2048
_PROBE_ROUNDS = 50
# For up to so many rows, an array of objects is quicker than a frame, and one thread than several.
_FEW_ROWS = 64
# CatBoost's default.
_MAX_GPU_RAM_PART = 0.95


def _pool(matrix: np.ndarray, sizes: np.ndarray, threads: int, **roles: np.ndarray) -> Any:
    coded = np.flatnonzero(sizes).tolist()
    # CatBoost refuses codes that are floats, so a table that has any goes as objects or a frame.
    data: Any = matrix
    if coded and len(matrix) <= _FEW_ROWS and not roles:
        data = matrix.astype(object)
        data[:, coded] = matrix[:, coded].astype(np.int32)
    elif coded:
        data = pd.DataFrame(matrix).astype(dict.fromkeys(coded, np.int32))
    return catboost.Pool(data, cat_features=coded, thread_count=threads, **roles)


def _absorb_rare_codes(rows: Rows, min_rows: int) -> None:
    """Give the rows of each rare code the commonest code, in place.

    CatBoost stores every code's sum of labels. Code 0 is rare if the levels that it pools have only
    a row or two between them, and any code can be in a sample of the rows.
    """
    for column in np.flatnonzero(rows.sizes):
        codes = rows.train[:, column].astype(np.int64)
        counts = np.bincount(codes)
        rows.train[counts[codes] < min_rows, column] = counts.argmax()


def _regression_loss(objective: Objective) -> str:
    if objective.loss != "tweedie":
        return "MAE" if objective.is_median else "RMSE"
    power = min(objective.power, _MAX_POWER)
    return "Poisson" if power == 1 else f"Tweedie:variance_power={power}"


def _constrained_options(signs: list[int], objective: Objective) -> dict[str, Any]:
    return {
        "monotone_constraints": signs,
        # A combination may hold a split of a number, which then escapes its constraint.
        "max_ctr_complexity": 1,
        # Under constraints it would shrink the earlier trees at every round, after their scoring.
        "model_shrink_rate": 0.0,
        # It cannot constrain the exact leaves that it gives an absolute error.
        **({"leaf_estimation_method": "Gradient"} if objective.is_median else {}),
    }


class _CatBoostLearner(Learner):
    def __init__(self, job: FitJob, params: CatBoostParams, rows: Rows, encoder: Encoder) -> None:
        target = job.fold.info.target
        self._job, self._planned = job, params.planned
        labels = rows.labels.astype(np.int32) if target.classes else rows.labels
        _absorb_rare_codes(rows, job.fold.min_rows)
        self._train = _pool(rows.train, rows.sizes, job.threads, label=labels, weight=rows.weights)
        self._valid = _pool(rows.valid, rows.sizes, job.threads)
        ours = {"rounds", "derived", "link"}
        self._options = params.model_dump(exclude=ours, exclude_none=True) | {
            "loss_function": _LOSSES.get(target.task) or _regression_loss(encoder.objective),
            "bootstrap_type": "Bernoulli",
            "thread_count": job.threads,
            "random_seed": job.seed,
            "logging_level": "Silent",
            "allow_const_label": True,
        }
        if encoder.objective.is_median and np.ptp(rows.weights):
            # Its default, each leaf's exact median, ignores the weights.
            self._options["leaf_estimation_method"] = "Gradient"
        if not job.fold.keep_rare_levels:
            self._options["max_ctr_complexity"] = 1
        if any(signs := constraint_signs(encoder, rows.sizes, one_hot=False)):
            self._options |= _constrained_options(signs, encoder.objective)
        if params.bagging_temperature is not None:
            self._options["bootstrap_type"] = "Bayesian"
            del self._options["subsample"]
        if target.classes:
            self._options["class_names"] = list(range(len(target.classes)))
        max_depth = max((_MAX_LEAF_VALUES // outputs(target)).bit_length() - 1, 2)
        if target.task == "multiclass" and params.depth > max_depth:
            self._options["depth"] = max_depth
            self.notes = (f"Depth was cut to {max_depth}, for {outputs(target)} classes.",)

    def _fit(
        self, folder: str, options: dict[str, Any], callbacks: list[Any] | None = None
    ) -> None:
        self._model = catboost.CatBoost(self._options | options | {"train_dir": folder})
        # Even when silent, it warns of a class that has no rows.
        self._model.fit(self._train, callbacks=callbacks, log_cerr=StringIO())

    @property
    def rounds(self) -> int:
        return int(self._model.tree_count_)

    def margins(self, start: int, stop: int, before: np.ndarray) -> np.ndarray:
        added = self._model.predict(self._valid, "RawFormulaVal", start, stop, self._job.threads)
        return np.asarray(before + added)

    def save(self, rounds: int) -> bytes:
        model = self._model.copy()
        model.shrink(rounds)
        # CatBoost records its scratch folder, and an exported model should contain no local path.
        notes, scratch = model.get_metadata(), json.dumps(self._model.get_param("train_dir"))
        for key in ("params", "output_options"):
            notes[key] = notes[key].replace(scratch, '"."')
        with TemporaryDirectory() as folder:
            model.save_model(path := Path(folder, MODEL_FILE))
            return path.read_bytes()


class CpuLearner(_CatBoostLearner):
    """CatBoost has no model until a fit ends, so each step is a fit resumed from a snapshot.

    Resuming with `init_model` would score the training rows by statistics of their own labels.
    """

    stride = 1.5

    def __init__(self, job: FitJob, params: CatBoostParams, rows: Rows, encoder: Encoder) -> None:
        super().__init__(job, params, rows, encoder)
        self._snapshot = job.checkpoint[TREES] if job.checkpoint else None

    def grow(self, due: Callable[[], bool]) -> None:
        with TemporaryDirectory() as folder:
            path = Path(folder, "snapshot")
            if self._snapshot is not None:
                path.write_bytes(self._snapshot)
            # The callback ends every fit, so the library's own limit only has to be out of reach.
            options = {"iterations": 2 * MAX_ROUNDS, "save_snapshot": True}
            stop = SimpleNamespace(after_iteration=lambda _: not due())
            self._fit(folder, options | {"snapshot_file": path.name}, [stop])
            self._snapshot = path.read_bytes()

    def state(self) -> bytes:
        assert self._snapshot is not None
        return self._snapshot


class GpuLearner(_CatBoostLearner):
    """CatBoost takes no callback on a GPU, so the whole fit is one step."""

    def single_step_rounds(self) -> int:
        job = self._job
        self._total_rounds = job.steps[-1][0] if job.steps else self._planned
        if job.deadline is not None and not job.steps:
            began = time.monotonic()
            self._fit_rounds(_PROBE_ROUNDS)
            # The probe's time includes setting up, which leaves a margin for scoring.
            seconds = time.monotonic() - began
            affordable = _PROBE_ROUNDS * job.deadline.left() / seconds
            self._total_rounds = max(1, min(self._total_rounds, int(affordable)))
        return self._total_rounds

    def grow(self, due: Callable[[], bool]) -> None:
        self._fit_rounds(self._total_rounds)
        while not due():
            pass

    def _fit_rounds(self, rounds: int) -> None:
        with TemporaryDirectory() as folder:
            self._fit(folder, {"iterations": rounds} | gpu_options(self._job))


def gpu_options(job: FitJob) -> dict[str, Any]:
    """CatBoost takes `gpu_ram_part` of the memory that is free as it starts, and never more."""
    free, total = gpu_memory(job.device)
    share = job.gpu_share * total
    part = min(max(share - CONTEXT_BYTES, share / 2) / max(free, 1), _MAX_GPU_RAM_PART)
    devices = job.device.removeprefix("cuda:")
    options = {"task_type": "GPU", "devices": devices, "gpu_ram_part": part}
    # Its ordered boosting on a GPU has no loss for several classes.
    plain = job.fold.info.target.task == "multiclass"
    return options | ({"boosting_type": "Plain"} if plain else {})


def learner(job: FitJob, params: CatBoostParams, rows: Rows, encoder: Encoder) -> Learner:
    """CatBoost has constraints only on a CPU."""
    on_cpu = job.device == "cpu" or encoder.constrained.any()
    return (CpuLearner if on_cpu else GpuLearner)(job, params, rows, encoder)


def load(saved: bytes, sizes: np.ndarray, threads: int) -> Margins:
    model = catboost.CatBoost().load_model(blob=saved)

    def margins(matrix: np.ndarray) -> np.ndarray:
        own = threads if len(matrix) > _FEW_ROWS else 1
        pool = _pool(matrix, sizes, own)
        return np.asarray(model.predict(pool, "RawFormulaVal", thread_count=own))

    return margins
