"""Fit a recorded trial again, in this process, step for step."""

from dataclasses import replace

from threadpoolctl import threadpool_limits

from danetune.families import find_family
from danetune.families.contract import FitJob, Fitted
from danetune.features.fold import Fold
from danetune.metrics import Metric
from danetune.runs.records import Fit


def refit(fit: Fit, fold: Fold, metric: Metric) -> Fitted:
    """Replays the recorded steps, which reproduces the effect of any deadline or early stop."""
    steps = tuple((point.work, point.cut_at or point.progress) for point in fit.curve)
    # The score of a fit that was killed is that of the last model that it exported.
    last = fit.model.work if fit.model and fit.model.valid == fit.valid else steps[-1][0]
    fold = replace(fold, number=fit.fold, max_rows=fit.rows)
    job = FitJob(fit.params, fold, metric, fit.seed, threads=fit.cpus, steps=steps)
    with threadpool_limits(fit.cpus):
        return find_family(fit.family).fit_to_end(job, last)
