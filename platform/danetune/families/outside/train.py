"""Fit a teacher. It cannot be stopped part-way, so a deadline decides how many rows it gets."""

import time
from dataclasses import dataclass

import numpy as np

from danetune.families.contract import Deadline, FitJob, Fitted, OnStep, Step
from danetune.families.outside.estimator import Estimator, TeacherTimeoutError
from danetune.families.outside.model import MAX_CELLS, Rows, TeacherPredictor, save, with_exposure
from danetune.families.outside.params import TeacherParams
from danetune.families.outside.temperature import fit_temperature, tempered
from danetune.features.fold import Encoded
from danetune.features.target_scale import as_rates

# Under a deadline, it is timed on this many rows, and then on up to `_GROWTH` times as many again.
_FIRST_ROWS, _GROWTH = 1000, 4
# Fitting again is worth its time for this many times the rows.
_MIN_GROWTH = 1.3
# A fit's seconds are taken to grow with this power of its rows, as a forest's roughly do.
_COST_POWER = 1.2
# An export predicts about this many rows beside the test rows, for speed and importances.
_EXPORT_ROWS, _TIMED_ROWS = 6000, 512
# A refit's temperature is found on at most this many rows.
_INNER_ROWS = 10_000
# A call may overrun the deadline by this factor and these seconds, which a first import can take.
_OVERRUN = 1.5, 5.0


@dataclass(frozen=True)
class _Trained:
    estimator: Estimator
    rows: Rows
    seconds: float


def fit(job: FitJob, on_step: OnStep) -> None:
    params = TeacherParams.model_validate(job.params)
    encoded = job.fold.encoded(params.encoding)
    rows = _shuffled_rows(job, encoded, params.max_rows)
    # Work is a number of rows. A refit's plan is met by the time or by the rows instead.
    work = job.steps[-1][0] if job.steps else None if job.keeps_last else job.work
    rows = rows.first(work) if work else rows
    try:
        # A refit trains on the validation rows, which then cannot give its temperature.
        temperature = _inner_temperature(job, params, rows) if job.keeps_last else None
        if job.deadline is None:
            trained = _train(job, params, rows)
        else:
            trained = _train_in_time(job, job.deadline, params, rows, encoded.valid)
        valid = trained.estimator.predict(encoded.valid, _timeout(job, params))
    except TeacherTimeoutError as error:
        limited = job.deadline is not None and job.deadline.left() <= 0
        way_out = "Give a longer --budget" if limited else "Raise --set teacher.timeout"
        raise TeacherTimeoutError(f"{error} {way_out}, or lower --set teacher.max_rows.") from error
    temperature = temperature or fit_temperature(valid, encoded.labels.y, encoded.labels.weights)
    predictor = TeacherPredictor(encoded.encoder, trained.estimator, temperature, params.timeout)
    valid = with_exposure(tempered(valid, temperature), encoded.encoder, encoded.offsets)
    score, used, notes = job.metric(encoded.labels, valid), len(trained.rows.y), []
    if used < len(encoded.train):
        notes.append(f"Fitted on a sample of {used:,} of the {len(encoded.train):,} rows.")
    if trained.estimator.ignores_weights:
        notes.append("Its fit takes no sample_weight, so it was fitted without the weights.")

    def best() -> Fitted:
        files = save(params, job.seed, trained.rows, predictor)
        return Fitted(files, valid, {"best_work": used, "notes": notes})

    on_step(Step(used, 1.0, score, score, used < len(rows.y), best))


def _shuffled_rows(job: FitJob, encoded: Encoded, max_rows: int) -> Rows:
    """One row of each class comes first, so that no sample lacks one."""
    labels, width = job.fold.labels(map(as_rates, job.fold.train_rows())), encoded.encoder.width
    order = np.random.default_rng(job.seed).permutation(np.flatnonzero(labels.weights))
    if job.fold.info.target.classes:
        firsts = np.unique(labels.y[order], return_index=True)[1]
        order = np.concatenate([order[firsts], np.delete(order, firsts)])
    order = order[: min(max_rows, MAX_CELLS // width)]
    weights = labels.weights[order]
    return Rows(encoded.read(order)[:, :width], labels.y[order], weights / weights.mean())


def _train(job: FitJob, params: TeacherParams, rows: Rows) -> _Trained:
    began, classes = time.monotonic(), len(job.fold.info.target.classes)
    estimator = Estimator(params.estimator, classes, job.seed, job.threads)
    estimator.fit(rows.x, rows.y, rows.weights, _timeout(job, params))
    return _Trained(estimator, rows, time.monotonic() - began)


def _inner_temperature(job: FitJob, params: TeacherParams, rows: Rows) -> float:
    """From a fit to a sample of the rows, on a fifth that it leaves out."""
    if not job.fold.info.target.classes:
        return 1.0
    rows = rows.first(_INNER_ROWS)
    count = len(rows.y) - len(rows.y) // 5
    estimator = _train(job, params, rows.first(count)).estimator
    predicted = estimator.predict(rows.x[count:], _timeout(job, params))
    return fit_temperature(predicted, rows.y[count:], rows.weights[count:])


def _train_in_time(
    job: FitJob, deadline: Deadline, params: TeacherParams, rows: Rows, valid: np.ndarray
) -> _Trained:
    """Fit ever larger samples, while the next and its predictions should end in time."""
    total, to_predict = len(rows.y), len(valid) + job.fold.info.test_rows + _EXPORT_ROWS
    trained = _train(job, params, rows if total < 2 * _FIRST_ROWS else rows.first(_FIRST_ROWS))
    while (used := len(trained.rows.y)) < total:
        began = time.monotonic()
        timed = trained.estimator.predict(valid[:_TIMED_ROWS], _timeout(job, params))
        seconds = max(deadline.left() - (time.monotonic() - began) * to_predict / len(timed), 0)
        affordable = used * (seconds / max(trained.seconds, 1e-6)) ** (1 / _COST_POWER)
        # A sample on the way is not worth a fit that leaves no time for a much larger one.
        count = int(min(affordable, total))
        if count > 2 * _GROWTH * used:
            count = _GROWTH * used
        if count < min(_MIN_GROWTH * used, total):
            break
        try:
            trained = _train(job, params, rows.first(count))
        except TeacherTimeoutError:
            break
    return trained


def _timeout(job: FitJob, params: TeacherParams) -> float:
    if job.deadline is None:
        return params.timeout
    factor, grace = _OVERRUN
    overdue = factor * max(job.deadline.left(), 0) + grace
    return max(min(params.timeout, overdue, job.deadline.latest - time.monotonic()), 0.1)
