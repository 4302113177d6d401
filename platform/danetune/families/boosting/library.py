"""What each booster's `library` module provides. Only those modules import a library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from danetune.families.boosting.rows import Rows
from danetune.families.contract import FitJob
from danetune.features.encoder import Encoder

# An encoded matrix to the sums of the trees' leaves: [rows] or [rows, classes].
Margins = Callable[[np.ndarray], np.ndarray]
TREES = "trees"


class Learner(ABC):
    """A booster in training. It resumes from `job.checkpoint[TREES]`, if there is a checkpoint.

    stride: the ratio between the round counts of consecutive steps.
    notes: for the user, on where it departs from its parameters.
    """

    stride = 1.15
    notes: tuple[str, ...] = ()

    @property
    @abstractmethod
    def rounds(self) -> int:
        """The rounds that the model holds."""

    @abstractmethod
    def grow(self, due: Callable[[], bool]) -> None:
        """Add rounds, calling `due` after each, until it returns True."""

    @abstractmethod
    def margins(self, start: int, stop: int, before: np.ndarray) -> np.ndarray:
        """The validation rows' margins after `stop` rounds, from those after `start`."""

    @abstractmethod
    def save(self, rounds: int) -> bytes:
        """The first rounds, in the library's own format."""

    def state(self) -> bytes:
        return self.save(self.rounds)

    def single_step_rounds(self) -> int | None:
        """For a learner that cannot be interrupted, the rounds that it will train in one step."""
        return None


class Library(Protocol):
    MODEL_FILE: str

    def learner(self, job: FitJob, params: Any, rows: Rows, encoder: Encoder) -> Learner: ...

    def load(self, saved: bytes, sizes: np.ndarray, threads: int) -> Margins: ...
