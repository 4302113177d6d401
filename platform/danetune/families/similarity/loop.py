"""A fit: learn the distance batch by batch, and at each step make a model of the rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from danetune.families.contract import PREVIEW, Deadline, FitJob, Fitted, OnStep, Step
from danetune.families.similarity.method import Method, SimilarityPredictor
from danetune.families.similarity.params import DistanceParams
from danetune.families.similarity.rows import sample_rows
from danetune.families.step_schedule import StepSchedule

# A model of all the rows costs as much as many batches, so earlier steps use a sample: a preview.
_PREVIEW_SHARE, _PREVIEW_ROWS = 1 / 8, (16, 500)
# Previews do not predict the last step's cost, so this fraction of the time is reserved for it.
_LAST_STEP_SHARE = 0.4


@dataclass(frozen=True)
class _Scored:
    predictor: SimilarityPredictor
    valid: np.ndarray
    score: float
    work: int
    total_rows: int
    preview: bool

    def fitted(self) -> Fitted:
        stored, notes = len(self.predictor.model.cells), []
        if stored < self.total_rows:
            notes.append(f"Holds a sample of {stored:,} of the {self.total_rows:,} rows.")
        facts = {"best_work": self.work, "notes": notes} | ({PREVIEW: True} if self.preview else {})
        return Fitted(self.predictor.files(), self.valid, facts)


def fit(method: Method, params: DistanceParams, job: FitJob, on_step: OnStep) -> None:
    if job.device != "cpu":
        raise ValueError(f"This family cannot use a GPU, and was given {job.device}.")
    encoding, target = params.encoding, job.fold.info.target
    if target.objective.is_median and target.skewed:
        # The mean of a skewed target's logarithm is near the logarithm of its median.
        encoding = encoding.model_copy(update={"link": "log_target"})
    encoded, loss = job.fold.encoded(encoding), job.metric.loss
    rows = sample_rows(job, encoded, method.MAX_ROWS, method.MAX_COLUMNS)
    preview = rows[: int(np.clip(_PREVIEW_SHARE * len(rows), *_PREVIEW_ROWS))]
    learner, rng = method.learner(params, rows), np.random.default_rng([job.seed, 1])
    planned, best = job.work or params.batches, None
    schedule = StepSchedule(replace(job, deadline=_training_deadline(job.deadline)), planned, [])
    while True:
        due = False
        while not due:
            # The learning rate is constant for half of the plan, then decays linearly.
            learner.learn(rng, min(2 * max(planned - schedule.work, 1) / planned, 1))
            due = schedule.advance()
        model = learner.model(rows if schedule.done else preview)
        predictor = SimilarityPredictor(encoded.encoder, model, job.threads)
        valid = encoded.add_offsets(predictor.predict_encoded(np.asarray(encoded.valid)))
        score = job.metric(encoded.labels, valid)
        # The final model always replaces a preview, which could score better only by chance.
        latest = job.keeps_last or schedule.done or math.isnan(score)
        if best is None or latest or loss(score) <= loss(best.score):
            best = _Scored(
                predictor, valid, score, schedule.work, len(encoded.train), not schedule.done
            )
        step = Step(
            schedule.work, schedule.progress, score, best.score, schedule.shortened, best.fitted
        )
        if not on_step(step) or schedule.done:
            return
        schedule.resume()


def _training_deadline(deadline: Deadline | None) -> Deadline | None:
    if deadline is None:
        return None
    return replace(deadline, at=deadline.at - _LAST_STEP_SHARE * max(deadline.left(), 0))
