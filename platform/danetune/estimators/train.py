"""Fit a DANet in this process, and hold it as a bundle in memory."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from danetune.bundles.manifest import Manifest, Member, checksums
from danetune.bundles.onnx_export import save_or_warn
from danetune.bundles.output import Output
from danetune.bundles.scorer import PredictionWarnings, Scorer
from danetune.estimators.importances import importances
from danetune.estimators.options import FAMILY, Options
from danetune.families.contract import Files, FitJob, Params, fallback_notice
from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.metrics import find_metric
from danetune.selection.calibration import fit_output
from danetune.settings import ReadOptions
from danetune.tables.dataset import Dataset
from danetune.tables.summaries.predictions import summarise_predictions, with_model


@dataclass
class Trained:
    """`names` has every column of X in order, and `importances` a share for each."""

    manifest: Manifest
    files: Files
    names: tuple[str, ...]
    importances: np.ndarray
    best_epoch: int
    _loaded: tuple[int, Scorer] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A loaded model holds code that was compiled for this machine."""
        return vars(self) | {"_loaded": None}

    def predict(self, rows: pa.Table, reading: ReadOptions, threads: int) -> np.ndarray:
        """Columns are taken by position: scikit-learn has checked any names that they have."""
        if self._loaded is None or self._loaded[0] != threads:
            self._loaded = threads, Scorer(self.manifest, [self.files], threads)
        input_warnings = PredictionWarnings()
        predicted = self._loaded[1].predict_table(
            rows.rename_columns(self.names), reading, input_warnings
        )
        input_warnings.warn(stacklevel=4)
        return predicted

    def save(self, path: str | Path) -> None:
        save_or_warn(path, self.manifest, self.files)


def train(dataset: Dataset, params: Params, options: Options, names: tuple[str, ...]) -> Trained:
    info, validation_mask = dataset.info, options.validation_fraction > 0
    # Not AUC: it would accept an epoch that ranks rows well but predicts one class for all.
    metric = find_metric("log_loss" if info.target.classes else "rmse").for_target(info.target)
    with TemporaryDirectory() as cache, threadpool_limits(options.threads):
        fold = Fold(info, dataset.shards, Cache(Path(cache)))
        job = FitJob(
            params,
            fold,
            metric,
            seed=options.random_state,
            device=options.device,
            threads=options.threads,
            keeps_last=not validation_mask,
        )
        fitted = FAMILY.fit_to_end(job)
        # A CPU's own cause is reported when the model is loaded.
        if options.device != "cpu" and (cause := fitted.facts.get("fallback")):
            warnings.warn(fallback_notice(cause), stacklevel=4)
        predictor = FAMILY.load(fitted.files, info.target, options.threads)
        shares = importances(predictor, next(fold.valid_rows()), names)
        labels = fold.labels(fold.valid_rows())
    member = Member(
        predictor=FAMILY.name, files=checksums(fitted.files), params=params, facts=fitted.facts
    )
    output, predictions = Output(non_negative=info.target.non_negative), None
    if validation_mask:
        output = fit_output(labels, fitted.valid, metric, info)
        predictions = summarise_predictions(output(fitted.valid), dataset.held_out, info.target)
    assert dataset.summaries
    summaries = with_model(dataset.summaries, dict(zip(names, shares, strict=True)), predictions)
    manifest = Manifest(
        features=info.features,
        target=info.target,
        metric=metric.name,
        members=(member,),
        output=output,
        summaries=summaries.to_bytes(),
    )
    return Trained(manifest, dict(fitted.files), names, shares, fitted.facts["best_epoch"])
