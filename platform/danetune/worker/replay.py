"""Fit a recorded trial again, in this process, step for step."""

import math
from dataclasses import replace

from threadpoolctl import threadpool_limits

from danetune.families import find_family
from danetune.families.contract import FitJob, Fitted
from danetune.features.fold import Fold
from danetune.metrics import Metric
from danetune.runs.records import Fit


def refit(fit: Fit, fold: Fold, metric: Metric, *, keep_rare_levels: bool | None = None) -> Fitted:
    """Replays the recorded steps, which reproduces the effect of any deadline or early stop.

    keep_rare_levels: as in the fit's `FitTask`. It is true for every fit of a run of format 1.
        The default is the fold's.
    """
    if keep_rare_levels is None:
        keep_rare_levels = fold.keep_rare_levels
    fold = replace(fold, number=fit.fold, max_rows=fit.rows, keep_rare_levels=keep_rare_levels)
    fitted = _replay(fit, fold, metric)
    if not keep_rare_levels or _has_recorded_score(fitted, fit, fold, metric):
        return fitted
    # A run of format 1 that was resumed has fits from before large numbers were ranked, and from
    # after. Only its score tells which this one is.
    unranked = _replay(fit, replace(fold, rank_large_numbers=False), metric)
    return unranked if _has_recorded_score(unranked, fit, fold, metric) else fitted


def _has_recorded_score(fitted: Fitted, fit: Fit, fold: Fold, metric: Metric) -> bool:
    score = metric(fold.labels(fold.valid_rows()), fitted.valid)
    return fit.valid is None or math.isclose(score, fit.valid, rel_tol=1e-6)


def _replay(fit: Fit, fold: Fold, metric: Metric) -> Fitted:
    steps = tuple((point.work, point.cut_at or point.progress) for point in fit.curve)
    # The score of a fit that was killed is that of the last model that it exported.
    last = fit.model.work if fit.model and fit.model.valid == fit.valid else steps[-1][0]
    job = FitJob(fit.params, fold, metric, fit.seed, threads=fit.cpus, steps=steps, work=fit.work)
    with threadpool_limits(fit.cpus):
        return find_family(fit.family).fit_to_end(job, last)
