"""Fit single columns, then add the best pairs, and then the best triples that extend them."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from danetune.families.best_step import ScoredStep, improvement
from danetune.families.boosting.layout import code_sizes
from danetune.families.contract import FitJob, Fitted, OnStep, Step
from danetune.families.crosses import CrossesParams
from danetune.families.crosses.backfitting import Backfitter
from danetune.families.crosses.terms import MAX_ROWS, AdditiveModel, Columns, Discretiser
from danetune.families.step_schedule import StepSchedule
from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding
from danetune.features.rare import lower_rare_values

# Even where rare levels may be stored, a rarer cell gets no weight, which keeps the file small.
_MIN_COUNT = 2
# The passes over the single columns, before any cross is chosen.
_SINGLE_SWEEPS = 3
# Only the strongest columns are crossed, and only the best pairs are extended.
_MAX_CROSSED, _MAX_EXTENDED = 20, 12
# A numeric column with at most this many values, such as a day of the month, has a bin for each.
_FEW_VALUES = 32


def fit(job: FitJob, on_step: OnStep) -> None:
    """A unit of work is one term's update."""
    if job.device != "cpu":
        raise ValueError(f"crosses cannot use a GPU, and was given {job.device}.")
    params, target = CrossesParams.model_validate(job.params), job.fold.info.target
    min_count = max(job.fold.min_rows, _MIN_COUNT)
    encoded = job.fold.encoded(Encoding(codes=True, min_count=min_count))
    rng, width = np.random.default_rng(job.seed), encoded.encoder.width
    rows = encoded.read(rng.permutation(len(encoded.train))[:MAX_ROWS])
    discretiser = _fit_discretiser(encoded.encoder, rows, params.bins, job.fold.min_rows)
    output_classes = np.arange(len(target.classes))[1 if target.task == "binary" else 0 :]
    targets = rows[:, -2] == output_classes[:, None]
    fitter = Backfitter(
        discretiser(rows[:, :width]), discretiser.sizes, targets, rows[:, -1].copy(), min_count
    )
    valid_codes = discretiser(np.asarray(encoded.valid))
    update_order = _update_order(fitter, params, width, rng)
    notes = []
    if len(rows) < len(encoded.train):
        notes.append(f"Trained on a sample of {len(rows):,} of the {len(encoded.train):,} rows.")
    schedule, kept = StepSchedule(job, job.work or _planned(params, width), [2 / 3]), ScoredStep()

    def best() -> Fitted:
        return Fitted(best_model.files(), kept.valid, {"best_work": kept.work, "notes": notes})

    for columns in update_order:
        # Half the penalty for single columns, whose cells have more rows and less noise.
        fitter.update(columns, params.penalty / (1 if len(columns) > 1 else 2))
        if not schedule.advance():
            continue
        terms = [replace(term, weights=term.weights.copy()) for term in fitter.terms.values()]
        model = AdditiveModel(discretiser, terms, target)
        score = job.metric(encoded.labels, valid := model.predict_codes(valid_codes))
        new = ScoredStep(score, valid, schedule.work)
        if math.isnan(score) or improvement(job, encoded.labels, new, kept) > 0:
            best_model, kept = model, new
        step = Step(schedule.work, schedule.progress, score, kept.score, schedule.shortened, best)
        if not on_step(step) or schedule.done:
            return
        schedule.resume()


def _fit_discretiser(encoder: Encoder, rows: np.ndarray, bins: int, min_rows: int) -> Discretiser:
    # Few rows cannot fill many bins.
    bins = min(bins, max(math.isqrt(len(rows)) // 3, 2))
    edges = {}
    for column in np.flatnonzero(code_sizes(encoder) == 0):
        # A bin includes its upper edge, so rare values move up.
        present = -lower_rare_values(-rows[~np.isnan(rows[:, column]), column], min_rows)
        if len(values := np.unique(present)) > _FEW_VALUES:
            values = np.unique(np.quantile(present, np.arange(1, bins) / bins, method="lower"))
        edges[int(column)] = values
    return Discretiser(encoder, edges)


def _planned(params: CrossesParams, width: int) -> int:
    singles, crossed = 1 + width, min(width, _MAX_CROSSED)
    pairs = min(params.pairs, math.comb(crossed, 2))
    triples = min(params.triples, math.comb(crossed, 3)) if pairs else 0
    earlier = (_SINGLE_SWEEPS + 1) * singles + 2 * pairs + triples
    return earlier + params.sweeps * (singles + pairs + triples)


def _update_order(
    fitter: Backfitter, params: CrossesParams, width: int, rng: np.random.Generator
) -> Iterator[Columns]:
    """The term to update next, without end. Each choice sees the updates before it."""
    singles = [(int(column),) for column in rng.permutation(width)]
    yield from [(), *singles] * _SINGLE_SWEEPS
    strongest = sorted(singles, key=fitter.logit_variance, reverse=True)[:_MAX_CROSSED]

    def extend(terms: Sequence[Columns], count: int) -> Generator[Columns, None, list[Columns]]:
        joined = {tuple(sorted({*term, *single})) for term in terms for single in strongest}
        chosen = []
        for columns in islice(fitter.best_first(joined.difference(terms), params.penalty), count):
            chosen.append(columns)
            yield columns
        return chosen

    pairs = yield from extend(strongest, params.pairs)
    yield from [(), *singles, *pairs]
    triples = yield from extend(pairs[:_MAX_EXTENDED], params.triples)
    while True:
        yield from [(), *singles, *pairs, *triples]
