"""Run one fit in this process, and keep what it reported."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from danetune.families.contract import PREVIEW, FitJob, Teacher
from danetune.metrics import DEFAULTS, Labels, find_metric
from danetune.search.spaces import load_space


def even_steps(work, count=2):
    return tuple((work * step // count, step / count) for step in range(1, count + 1))


def shipped_space(family, fold, preset="default"):
    return load_space(family, fold.info, preset)


def valid_rows(fold):
    return pa.concat_tables(fold.valid_rows())


def by_noise(task):
    """A teacher that predicts from the one column that the labels do not depend on."""

    def predict(rows):
        share = 1 / (1 + np.exp(-2 * rows["noise"].to_numpy()))
        return np.c_[1 - share, share] if task == "binary" else 1000 + 300 * share

    return Teacher(predict, 1e6)


@dataclass
class Outcome:
    """`fitted` is the best model at the last step. `checkpoints` holds one for each step."""

    family: object
    job: FitJob
    steps: list = field(default_factory=list)
    checkpoints: list = field(default_factory=list)
    fitted: object = None
    previewed: bool = False

    @property
    def score(self):
        return self.steps[-1].best_score

    @property
    def taken(self):
        return tuple((step.work, step.progress) for step in self.steps)

    def predictor(self):
        return self.family.load(self.fitted.files, self.job.fold.info.target, 1)

    def loaded_score(self) -> float:
        rows = valid_rows(self.job.fold)
        labels = Labels.of(rows, self.job.fold.info.target.positive)
        return self.job.metric(labels, self.predictor()(rows))

    def same_as(self, other) -> bool:
        return np.array_equal(self.fitted.valid, other.fitted.valid)


def run_fit(family, fold, params=None, *, metric=None, until=1.0, keep=False, **job):
    """Fit the family's first portfolio entry with `params` changed, up to the progress `until`.

    keep: take the model and a checkpoint at every step, and load the model, as a trial may.
    """
    space = shipped_space(family, fold)
    params = space.complete(dict(space.portfolio[0]) | (params or {}))
    metric = find_metric(metric or DEFAULTS[fold.info.target.task]).for_target(fold.info.target)
    outcome = Outcome(family, FitJob(params, fold, metric, **job))

    def on_step(step):
        outcome.steps.append(step)
        if keep or step.progress >= until:
            outcome.fitted = step.best()
            outcome.previewed |= PREVIEW in outcome.fitted.facts
        if keep:
            outcome.checkpoints.append(step.checkpoint and step.checkpoint())
            outcome.predictor()
        return step.progress < until or until == 1

    family.fit(outcome.job, on_step)
    return outcome
