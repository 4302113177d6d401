"""A booster's fit: grow to the next step, find the best round so far, and report."""

import json
import math
from dataclasses import replace

import numpy as np

from danetune.families.best_step import MIN_SHRUNK_ROUNDS, ScoredStep, improvement
from danetune.families.boosting.derived import Derived, unranked_columns
from danetune.families.boosting.derived_selection import choose_derived
from danetune.families.boosting.library import TREES, Learner, Library
from danetune.families.boosting.params import MAX_ROUNDS, BoosterParams
from danetune.families.boosting.predictor import ENCODER_FILE, predictions
from danetune.families.boosting.rows import Rows, load_rows
from danetune.families.contract import DivergedError, Files, FitJob, Fitted, OnStep, Step
from danetune.families.step_schedule import StepSchedule
from danetune.features.encoder import Encoder
from danetune.features.fold import Encoded

_PROGRESS_FILE = "place.json"
_FIRST_STEP = 8


def _geometric_rounds(first: int, ratio: float, last: int) -> list[int]:
    """Geometrically spaced round counts, because a score changes with their logarithm."""
    rounds = []
    while first < last:
        rounds.append(first)
        first = math.ceil(first * ratio)
    return rounds


class _BestRoundTracker:
    """Validates at round counts about 10% apart, between steps too, and keeps the best."""

    def __init__(
        self, job: FitJob, encoded: Encoded, learner: Learner, checkpoint_best: int, rate: float
    ) -> None:
        """`checkpoint_best`, the best round before a resume, is scored again so that it can win."""
        self._job, self._encoded, self._learner = job, encoded, learner
        between = (
            () if job.keeps_last else {*_geometric_rounds(1, 1.1, MAX_ROUNDS), checkpoint_best}
        )
        self._candidates = sorted(between)
        self._scored, self._margins = 0, np.zeros(())
        self._min_rounds = MIN_SHRUNK_ROUNDS / rate
        self.latest, self.best = math.nan, ScoredStep()

    def catch_up(self) -> None:
        grown = self._learner.rounds
        for rounds in self._candidates:
            if self._scored < rounds < grown:
                self._score(rounds)
        if self._scored < grown:
            self._score(grown)

    def _score(self, rounds: int) -> None:
        metric, encoded = self._job.metric, self._encoded
        self._margins = self._learner.margins(self._scored, rounds, self._margins)
        self._scored = rounds
        valid = predictions(self._margins, encoded.encoder, self._job.fold.info.target)
        valid = encoded.add_offsets(valid)
        self.latest = metric(encoded.labels, valid)
        if not math.isfinite(self.latest):
            raise DivergedError(f"The validation {metric.name} is {self.latest} at round {rounds}.")
        job, new = self._job, ScoredStep(self.latest, valid, rounds)
        if job.keeps_last or improvement(job, encoded.labels, new, self.best, self._min_rounds) > 0:
            self.best = new


def _with_derived(rows: Rows, job: FitJob, encoder: Encoder, count: int) -> tuple[Rows, Derived]:
    unranked = {
        column: values[rows.positions]
        for column, values in unranked_columns(encoder, job.fold.train_rows()).items()
    }
    derived = choose_derived(rows, unranked, encoder, job.fold.info.target, count, job.seed)
    train = derived(rows.train, unranked)
    valid = derived(rows.valid, unranked_columns(encoder, job.fold.valid_rows()))
    return replace(rows, train=train, valid=valid, sizes=derived.sizes(rows.sizes)), derived


def _start(
    library: Library, job: FitJob, params: BoosterParams, encoded: Encoded
) -> tuple[Learner, Derived, list[str]]:
    """A function of its own, so that the rows are freed once the library has its copy."""
    rows, derived = load_rows(encoded, job.fold.info.target, job.seed, params.derived), Derived()
    if params.derived:
        rows, derived = _with_derived(rows, job, encoded.encoder, params.derived)
    learner = library.learner(job, params, rows, encoded.encoder)
    notes = list(learner.notes)
    if (sampled := len(rows.train)) < len(encoded.train):
        notes.append(f"Trained on a sample of {sampled:,} of the {len(encoded.train):,} rows.")
    return learner, derived, notes


def boost(library: Library, params: BoosterParams, job: FitJob, on_step: OnStep) -> None:
    if job.work is not None:
        params = params.model_copy(update={"rounds": job.work})
    link = params.link_for(job.fold.info.target)
    encoded = job.fold.encoded(params.encoding(job.fold).model_copy(update={"link": link}))
    learner, derived, notes = _start(library, job, params, encoded)
    shortened = False
    if (single_step := learner.single_step_rounds()) is not None:
        shortened = not job.steps and single_step < params.planned
        job = replace(job, steps=((single_step, 1.0),), deadline=None, checkpoint=None)
    work, progress, checkpoint_best = (
        json.loads(job.checkpoint[_PROGRESS_FILE]) if job.checkpoint else (0, 0, 0)
    )
    scores = _BestRoundTracker(job, encoded, learner, checkpoint_best, params.learning_rate)
    milestones = (
        [] if job.keeps_last else _geometric_rounds(_FIRST_STEP, learner.stride, params.planned)
    )
    schedule = StepSchedule(
        job,
        params.planned,
        [milestone / params.planned for milestone in milestones],
        work,
        progress,
    )

    def best() -> Fitted:
        trees = learner.save(scores.best.work)
        files = {library.MODEL_FILE: trees, ENCODER_FILE: encoded.encoder.to_bytes()}
        files |= derived.files()
        return Fitted(files, scores.best.valid, {"best_work": scores.best.work, "notes": notes})

    def checkpoint() -> Files:
        state = json.dumps([schedule.work, schedule.progress, scores.best.work])
        return {TREES: learner.state(), _PROGRESS_FILE: state.encode()}

    while True:
        learner.grow(schedule.advance)
        scores.catch_up()
        if not job.keeps_last and params.converged(schedule.work, scores.best.work):
            schedule.finish()
        step = Step(
            schedule.work,
            schedule.progress,
            scores.latest,
            scores.best.score,
            shortened or schedule.shortened,
            best,
            checkpoint if single_step is None else None,
        )
        if not on_step(step) or schedule.done:
            return
        schedule.resume()
