"""The seconds, learning curves and errors of simulated fits, taken from recorded ones."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.families.contract import Params
from danetune.metrics import Metric
from danetune.objective import points
from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.scheduling.config import Speeds
from danetune.scheduling.simulator.scaling import Observation, ScalingLaw
from danetune.search.problem import Problem
from danetune.search.spaces import Space
from danetune.tables.dataset import FOLD, LABEL, REFOLD

# The validation rows on which simulated models are blended.
ROWS = 400


@dataclass(frozen=True)
class Assumptions:
    """What the records cannot tell."""

    # The true speeds. The policy's prior has its own.
    speeds: Speeds = field(default_factory=Speeds)
    # Log-normal spreads: of a fit's seconds, of its error, and of its error on each row.
    seconds_noise: float = 0.15
    error_noise: float = 0.02
    row_noise: float = 0.2
    # To start a worker, to import torch in it, and of the driver's time for each fit.
    worker_start_seconds: float = 2.0
    torch_import_seconds: float = 2.5
    driver_seconds: float = 0.07


@dataclass(frozen=True)
class Profile:
    """How one fit goes if nothing stops it, on one core.

    work: its batches or trees. `best_share` of them give its best model.
    shares, errors: its learning curve, as the best error so far by the share of that work.
    row_errors: residuals or log losses on ROWS validation rows, per unit of error.
    teacher_error: a student's teachers' mean error.
    pruned: whether ASHA stopped the recorded fit, in the middle of its schedule.
    stretch: its work over the recorded fit's, for each row.
    law, excess: its family's, and what that gives for the recorded fit.
    luck: its validation error over its true error.
    """

    family: str
    kind: str
    params: Params
    rows: int
    setup_seconds: float
    train_seconds: float
    work: float
    best_share: float
    shares: Sequence[float]
    errors: Sequence[float]
    row_errors: np.ndarray
    rows_per_second: float
    teacher_error: float | None = None
    pruned: bool = False
    law: ScalingLaw = field(default_factory=ScalingLaw)
    error_factor: float = 1.0
    stretch: float = 1.0
    excess: float = 0.0
    luck: float = 1.0

    def observed(self) -> Observation:
        effort = self.train_seconds * self.shares[-1] / self.rows
        return Observation(self.rows, effort, self.errors[-1], self.teacher_error)

    def error(self, share: float) -> float:
        """The true error after this share of its work.

        A shorter fit may beat the recorded curve, because a net's schedule shrinks with it.
        """
        longer = max(self.stretch * share / self.shares[-1], 1e-9)
        gain = (1 + self.excess * longer**-self.law.effort_exponent) / (1 + self.excess)
        recorded = np.interp(self.stretch * share, self.shares, self.errors)
        by_law = self.errors[-1] * gain if self.law.usual_effort or longer > 1 else math.inf
        return float(self.error_factor * min(recorded, by_law))


class Workload:
    """One table. Its `problem` has made-up validation rows, whose labels are all 0."""

    def __init__(
        self, problem: Problem, profiles: Sequence[Profile], assumptions: Assumptions
    ) -> None:
        table = problem.table
        folds = np.repeat(np.arange(table.folds), ROWS)
        held_out = pa.table({FOLD: folds, REFOLD: folds + table.folds, LABEL: 0.0 * folds})
        self.problem, self._assumptions = replace(problem, held_out=held_out), assumptions
        self._families = {space.family.name: space.family for space in problem.spaces}
        self._profiles = {
            space.family.name: _of_family(space, profiles) for space in problem.spaces
        }
        self.laws = {name: own[0].law for name, own in self._profiles.items()}
        self._known: dict[tuple[object, ...], list[Profile]] = {}

    @classmethod
    def recorded(
        cls, problem: Problem, journals: Iterable[Journal], assumptions: Assumptions
    ) -> Self:
        """The runs may be of another table, whose costs are then scaled by the rows alone."""
        profiles = [profile for run in journals for profile in _profiles(run, assumptions)]
        laws = {
            name: ScalingLaw.fitted(
                [p.observed() for p in profiles if p.family == name and not p.pruned]
            )
            for name in {profile.family for profile in profiles}
        }
        return cls(problem, [replace(p, law=laws[p.family]) for p in profiles], assumptions)

    def profile(self, fit: Fit, fits: Mapping[int, Fit]) -> Profile:
        """That of the fit's configuration, with the fit's own noise. A refit's is its parent's.

        A student's error is in proportion to its best teacher's.
        """
        like = fits[fit.parent] if fit.parent is not None and fit.kind in ("fold", "refit") else fit
        key = like.family, like.kind, like.rows, *like.params.items()
        if key not in self._known:
            self._known[key] = [self._scaled(source, like) for source in self._nearest(like)]
        profile = self._known[key][like.seed % len(self._known[key])]
        noise = partial(random.Random(fit.seed + fit.fold).lognormvariate, 0)
        work = fit.work or profile.work
        seconds = profile.train_seconds * work / profile.work
        table, factor = self.problem.table, profile.error_factor
        if teachers := _teacher_error(like, fits, self.problem.metric):
            # With no recorded student, a fitted law takes one down to its teachers, and no lower.
            limit = profile.errors[-1] / (1 + profile.excess if profile.law.usual_effort else 1)
            factor = teachers / (profile.teacher_error or limit)
        if fit.kind == "refit":
            factor *= (1 + table.valid_rows / table.train_rows) ** -profile.law.row_exponent
        return replace(
            profile,
            work=work,
            stretch=profile.stretch * work / profile.work,
            train_seconds=seconds * noise(self._assumptions.seconds_noise),
            error_factor=factor,
            luck=noise(self._assumptions.error_noise),
        )

    def _nearest(self, fit: Fit) -> list[Profile]:
        """The recorded fits of its family: of its kind and configuration, if there are any."""
        recorded = self._profiles[fit.family]
        recorded = [p for p in recorded if p.kind == _kind(fit)] or recorded
        return [p for p in recorded if p.params == fit.params] or recorded

    def _scaled(self, source: Profile, fit: Fit) -> Profile:
        """To the fit's rows and, if its family can tell, to its configuration's cost."""
        table, family, cost = self.problem.table, self._families[fit.family], 1.0
        growth = (fit.rows or table.train_rows) / source.rows
        if family.cost:
            cost = family.cost(fit.params, table) / family.cost(source.params, table)
        return replace(
            source,
            setup_seconds=source.setup_seconds * math.sqrt(growth),
            train_seconds=source.train_seconds * growth * cost,
            work=source.work * cost * (growth if family.net else 1),
            error_factor=growth**-source.law.row_exponent,
            excess=source.law.excess(source.observed().effort),
            stretch=cost,
        )

    def predictions(self, fit: Fit, profile: Profile, error: float) -> np.ndarray:
        noise = np.random.default_rng(fit.seed).lognormal(0, self._assumptions.row_noise, ROWS)
        errors = error * profile.row_errors * noise
        if self.problem.table.target.classes:
            return np.stack([np.exp(-errors), 1 - np.exp(-errors)], axis=1)
        return np.asarray(errors)


def _of_family(space: Space, profiles: Sequence[Profile]) -> list[Profile]:
    """A family that the recorded runs never reached is taken to be like their other trials."""
    if not (trials := [profile for profile in profiles if profile.kind == "trial"]):
        raise InputError("The recorded runs have no ended trial to simulate from.")
    recorded = [profile for profile in profiles if profile.family == space.family.name]
    return recorded or [replace(trial, params=space.portfolio[0]) for trial in trials]


def _teacher_error(fit: Fit, fits: Mapping[int, Fit], metric: Metric) -> float:
    """That of its best teacher, since a weaker one joins the blend only if it helps. 0 for none."""
    return min((metric.error(fits[t.fits[0]].valid or 0) for t in fit.teachers), default=0)


def _kind(fit: Fit) -> str:
    return fit.kind if fit.kind in ("full", "student") else "trial"


def _profiles(run: Journal, assumptions: Assumptions) -> Iterable[Profile]:
    kept, held_out = run.kept(), run.held_out
    labels = held_out[LABEL].to_numpy()[held_out[FOLD].to_numpy() == 0]
    rows = np.random.default_rng(0).integers(len(labels), size=ROWS)
    for fit in run.fits.values():
        # The store keeps each family's best few models, which stand in for its others.
        alike = [kept[fit.number]] if fit.number in kept else list(kept.values())
        model = next((model for other, model in alike if other.family == fit.family), None)
        if not (fit.competes and fit.ended and fit.curve and model) or fit.status == "failed":
            continue
        predicted = run.predictions(model)["valid"][rows]
        if run.table.target.classes:
            row_errors = -np.log(predicted[np.arange(ROWS), labels[rows].astype(int)] + 1e-7)
        else:
            row_errors = (points(predicted) - labels[rows]) / (labels.std() or 1)
        first, last = fit.curve[0], fit.curve[-1]
        # A fit that was stopped had planned more. Its first step came before any was cut.
        planned = max(first.work / first.progress, last.work)
        work = last.work if fit.status == "complete" else planned
        # With one step, setting up cannot be told from training, and is taken to be half.
        unit = (last.seconds - first.seconds) / max(last.work - first.work, 1)
        unit = unit or fit.seconds / 2 / last.work
        errors = [run.metric.error(point.score) for point in fit.curve]
        best_work = fit.model.facts.get("best_work", last.work) if fit.model else last.work
        speed = assumptions.speeds.of(fit.gpus, fit.cpus, run.table.train_rows)
        yield Profile(
            family=fit.family,
            kind=_kind(fit),
            params=fit.params,
            rows=fit.rows or run.table.train_rows,
            setup_seconds=max(fit.seconds - unit * last.work, 0),
            train_seconds=speed * unit * work,
            work=work,
            best_share=best_work / last.work,
            shares=[point.work / work for point in fit.curve],
            errors=np.minimum.accumulate(errors).tolist(),
            row_errors=row_errors / max(run.metric.error(model.valid), 1e-9),
            rows_per_second=model.rows_per_second,
            teacher_error=_teacher_error(fit, run.fits, run.metric) or None,
            pruned=fit.cause == "asha",
        )
