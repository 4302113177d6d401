"""Turn fit records into the calls that a Tune logger expects."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.settings import Value
from danetune.storage import Folder

# Pairs of a step, in units of work, and the metrics at that step.
Steps = Sequence[tuple[int, dict[str, float]]]


class Logger(Protocol):
    """The start and end hooks of Tune's loggers, and a method that logs several steps at once."""

    def log_trial_start(self, trial: Any) -> None: ...
    def log_steps(self, trial: Any, steps: Steps) -> None: ...
    def log_trial_end(self, trial: Any, failed: bool = False) -> None: ...


@dataclass(eq=False)
class Trial:
    """The parts of Tune's `Trial` that the loggers use. `work` is the last step logged."""

    name: str
    table_folder: Folder
    evaluated_params: dict[str, Value] = field(default_factory=dict)
    work: int = 0
    local_path: str = ""

    def init_local_path(self) -> None:
        """TensorBoard's writer makes the folder itself."""


class Feed(AbstractContextManager["Feed"]):
    """A fit that has not ended when the block is left is logged as interrupted."""

    def __init__(self, logger: Logger, journals: Sequence[Journal]) -> None:
        self._logger, self._journals = logger, journals
        self._open: dict[tuple[int, int], Trial] = {}

    def __exit__(self, error: object, *_: object) -> None:
        for trial in self._open.values() if error is None else ():
            trial.evaluated_params["status"] = "interrupted"
            self._logger.log_trial_end(trial, failed=True)

    def send(self, table: int, fit: Fit) -> None:
        journal, key = self._journals[table], (table, fit.number)
        if (trial := self._open.get(key)) is None:
            name = re.sub(r"[^\w-]+", "_", f"{journal.table.name}-{fit.family}-{fit.number}")
            trial = self._open[key] = Trial(name, journal.folder)
            self._logger.log_trial_start(trial)
        trial.evaluated_params = _parameters(journal, fit)
        steps = [(p.work, {"curve": p.score}) for p in fit.curve if p.work > trial.work]
        trial.work = steps[-1][0] if steps else trial.work
        if fit.ended:
            steps.append((trial.work, _scores(fit)))
        if steps:
            self._logger.log_steps(trial, steps)
        if fit.ended:
            self._logger.log_trial_end(self._open.pop(key), failed=fit.status == "failed")


def _scores(fit: Fit) -> dict[str, float]:
    scores = {"valid": fit.valid, "test": fit.model.test if fit.model else None}
    known = {name: s for name, s in scores.items() if s is not None and fit.status != "failed"}
    return known | {"seconds": fit.seconds}


def _parameters(journal: Journal, fit: Fit) -> dict[str, Value]:
    details = fit.model_dump(
        include={"family", "kind", "name", "parent", "seed", "status", "cause"}
    )
    details |= {"table": journal.table.name, "metric": journal.metric.name, "trial": fit.number}
    return fit.params | {name: value for name, value in details.items() if value not in (None, "")}
