"""Optuna's TPE for one family on one table. It learns from the fits' records alone."""

import warnings
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from danetune.families.contract import Params
from danetune.metrics import Metric
from danetune.runs.records import Fit, selection_loss
from danetune.search.spaces import IS_ZERO, Space

_RANDOM_TRIALS = 6
# TPE's cost grows with its history, so it sees the best trials and the latest ones.
# The history is trimmed once it is `_SLACK` trials too long.
_BEST, _LATEST, _SLACK = 25, 75, 25


class _RecordedTrial:
    """Mimics an Optuna trial, to find which of a record's parameters the space would draw."""

    def __init__(self, known: Params) -> None:
        self._known = known
        self.params: dict[str, Any] = {}
        self.distributions: dict[str, BaseDistribution] = {}

    def _note(self, name: str, distribution: BaseDistribution, inside: bool) -> Any:
        if inside:
            self.params[name], self.distributions[name] = self._value(name), distribution
        return self._value(name)

    def _value(self, name: str) -> Any:
        if name.endswith(IS_ZERO):
            return self._known.get(name.removesuffix(IS_ZERO)) == 0
        return self._known.get(name)

    def _within(self, name: str, low: float, high: float) -> bool:
        value = self._value(name)
        return isinstance(value, int | float) and low <= value <= high

    def suggest_categorical(self, name: str, choices: Any) -> Any:
        return self._note(name, CategoricalDistribution(choices), self._value(name) in choices)

    def suggest_int(self, name: str, low: int, high: int, *, log: bool) -> Any:
        return self._note(name, IntDistribution(low, high, log), self._within(name, low, high))

    def suggest_float(self, name: str, low: float, high: float, *, log: bool) -> Any:
        return self._note(name, FloatDistribution(low, high, log), self._within(name, low, high))


class TPESampler:
    def __init__(self, space: Space, metric: Metric) -> None:
        self._space, self._metric = space, metric
        self._history: list[FrozenTrial] = []
        self._asked: dict[int, optuna.Trial] = {}
        self._study: optuna.Study | None = None

    def ask(self, number: int, seed: int) -> Params:
        """Seeded by the trial, so that a resumed run draws what an unbroken one would have."""
        if self._study is None:
            optuna.logging.set_verbosity(optuna.logging.WARNING)
            self._study, self._asked = optuna.create_study(), {}
            self._study.add_trials(self._history)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            self._study.sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS,
                multivariate=True,
                group=True,
                constant_liar=True,
                seed=seed,
            )
            self._asked[number] = self._study.ask()
            return self._space.draw(self._asked[number])

    def tell(self, fit: Fit) -> None:
        if self._study is not None and (asked := self._asked.pop(fit.number, None)):
            # It was the constant liar's placeholder. The record replaces it, as on a resume.
            self._study.tell(asked, state=TrialState.FAIL)
        if fit.valid is None and fit.status != "failed":
            return
        self._history.append(trial := self._trial(fit))
        if len(self._history) > _BEST + _LATEST + _SLACK:
            scored = [old for old in self._history[:-_LATEST] if old.state == TrialState.COMPLETE]
            best = sorted(scored, key=lambda old: old.values)[:_BEST]
            self._history, self._study = best + self._history[-_LATEST:], None
        elif self._study is not None:
            self._study.add_trial(trial)

    def _trial(self, fit: Fit) -> FrozenTrial:
        recorded = _RecordedTrial(fit.params)
        self._space.walk(recorded)
        drawn: dict[str, Any] = {"params": recorded.params, "distributions": recorded.distributions}
        if fit.valid is not None and fit.status != "failed" and fit.cause != "asha":
            return create_trial(value=selection_loss(fit, fit.valid, self._metric), **drawn)
        # TPE ranks these below all finished trials, by how far they got. It would ignore a failure.
        if fit.refused_bytes:
            # Worst of all, and ordered by size, which steers TPE towards what fits in memory.
            size = {-1: float(fit.refused_bytes)}
            return create_trial(state=TrialState.PRUNED, intermediate_values=size, **drawn)
        scores = () if fit.status == "failed" else fit.rungs
        rungs = {rung: self._metric.loss(score) for rung, score in enumerate(scores)}
        return create_trial(state=TrialState.PRUNED, intermediate_values=rungs, **drawn)
