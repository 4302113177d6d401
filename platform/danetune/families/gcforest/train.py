"""Grow a cascade level by level, for as long as each improves on the validation rows."""

import math
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from danetune.families.best_step import ScoredStep, improvement
from danetune.families.contract import Files, FitJob, Fitted, OnStep, Step
from danetune.families.forests.forest import Forest
from danetune.families.gcforest.cascade import Cascade, predictions
from danetune.families.gcforest.level import Level
from danetune.families.gcforest.params import GCForestParams
from danetune.families.gcforest.rows import split_rows
from danetune.families.step_schedule import StepSchedule
from danetune.features.encoder import json_tensor, tensor_json

_PROGRESS_FILE = "place.safetensors"


@dataclass(frozen=True)
class _Best:
    """The first `levels` levels, with `size` trees in each forest of the last."""

    score: float
    work: int
    levels: int
    size: int
    valid: np.ndarray


def fit(job: FitJob, on_step: OnStep) -> None:
    if job.device != "cpu":
        raise ValueError(f"gcforest cannot use a GPU, and was given {job.device}.")
    with ThreadPoolExecutor(job.threads) as pool:
        _CascadeTrainer(job, pool).run(on_step)


class _CascadeTrainer:
    """A unit of work is a round of trees, and each level has an equal share of the progress.

    So a deadline gives every level fewer trees, and removes no level. A level ends only at a step,
    so the recorded steps are enough to replay a fit.
    """

    def __init__(self, job: FitJob, pool: Executor) -> None:
        self.job, self.pool, self.target = job, pool, job.fold.info.target
        self.params = params = GCForestParams.model_validate(job.params)
        self.encoded = encoded = job.fold.encoded(params.encoding)
        rows = split_rows(job, params, encoded)
        self.level = Level(params, self.target, rows, np.asarray(encoded.valid))
        self.levels = [self.level.trees]
        self.bytes = 0
        self.best = _Best(math.nan, 0, 0, 0, np.empty(0))
        work, progress = self._restore(job.checkpoint) if job.checkpoint else (0, 0.0)
        self._begin_segment(work, progress)
        milestones = [level / params.levels for level in range(1, params.levels)]
        self.schedule = StepSchedule(
            job, job.work or params.levels * self._level_rounds(), milestones, work, progress
        )

    def run(self, on_step: OnStep) -> None:
        schedule = self.schedule
        while True:
            while not schedule.advance() and not self._full:
                self._grow(schedule.work)
            if not on_step(self._step()) or schedule.done:
                return
            schedule.resume()
            self._begin_segment(schedule.work, schedule.progress)

    @property
    def _full(self) -> bool:
        return self.bytes >= self.params.max_bytes

    def _level_rounds(self) -> int:
        """`params.trees`, or as many as fit a level's size limit, judging by the first round."""
        folds = len(self.level.rows.folds)
        first = sum(tree.nbytes for trees in self.levels[0] for tree in trees[:folds])
        return max(min(self.params.trees, self.params.max_bytes // self.params.levels // first), 1)

    def _level_is_complete(self, progress: float) -> bool:
        return progress * self.params.levels > len(self.levels) - 1e-9

    def _begin_segment(self, work: int, progress: float) -> None:
        if self._level_is_complete(progress):
            self._begin_level()
        self._grow(work)

    def _begin_level(self) -> None:
        self.level = self.level.next_level(self.encoded.encoder.width)
        self.levels.append(self.level.trees)

    def _grow(self, work: int) -> None:
        self._add(self.level.grow(np.random.default_rng([self.job.seed, work]), self.pool))

    def _add(self, rounds: list[list[Forest]]) -> None:
        self.level.add(rounds, self.pool)
        self.bytes += sum(tree.nbytes for trees in rounds for tree in trees)

    def _step(self) -> Step:
        schedule, metric, level = self.schedule, self.job.metric, self.level
        trees = self.params.forests * level.size
        valid = predictions(level.valid_vectors, trees, self.encoded.encoder, self.target)
        valid = self.encoded.add_offsets(valid)
        score = metric(self.encoded.labels, valid)
        new, kept = ScoredStep(score, valid), ScoredStep(self.best.score, self.best.valid)
        if improvement(self.job, self.encoded.labels, new, kept) > 0:
            self.best = _Best(score, schedule.work, len(self.levels), level.size, valid)
        # A replay ends at its last recorded step, so it skips early stopping.
        no_gain = self.best.levels < len(self.levels) and not self.job.steps
        if self._full or (no_gain and self._level_is_complete(schedule.progress)):
            # `finish` would clear `shortened`, which must stay set if a deadline reduced the trees.
            schedule.progress = 1.0
        best = self.best.score
        return Step(
            schedule.work,
            schedule.progress,
            score,
            best,
            schedule.shortened,
            self._export,
            self._save,
        )

    def _files(self, levels: int, size: int) -> Files:
        *complete, last = self.levels[:levels]
        kept = [*complete, [trees[:size] for trees in last]]
        forests = [[Forest.joined(trees) for trees in level] for level in kept]
        return Cascade(self.encoded.encoder, self.target, forests).files()

    def _export(self) -> Fitted:
        best, notes = self.best, []
        if (sampled := len(self.level.rows.x)) < (total := len(self.encoded.train)):
            notes.append(f"Trained on {sampled:,} of the {total:,} rows.")
        facts = {"best_work": best.work, "levels": best.levels, "notes": notes}
        return Fitted(self._files(best.levels, best.size), best.valid, facts)

    def _save(self) -> Files:
        best = self.best
        state = [
            self.schedule.work,
            self.schedule.progress,
            best.score,
            best.work,
            best.levels,
            best.size,
        ]
        tensors = {"place": json_tensor(state), "valid": np.ascontiguousarray(best.valid)}
        trees = self._files(len(self.levels), self.level.size)
        return {**trees, _PROGRESS_FILE: safetensors.numpy.save(tensors)}

    def _restore(self, checkpoint: Files) -> tuple[int, float]:
        """The class vectors are not saved: walking the trees again gives the same."""
        for depth, forests in enumerate(Cascade.load(checkpoint, self.target, 1).levels):
            if depth:
                self._begin_level()
            self._add([list(forest) for forest in forests])
        tensors = safetensors.numpy.load(checkpoint[_PROGRESS_FILE])
        work, progress, score, best_work, levels, size = tensor_json(tensors["place"])
        self.best = _Best(score, best_work, levels, size, tensors["valid"])
        return work, progress
