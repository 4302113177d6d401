"""The rows of a leaderboard."""

from dataclasses import dataclass

import numpy as np

from danetune.bundles.output import Output
from danetune.runs.records import Fit, StoredModel
from danetune.selection.bags import model_of
from danetune.selection.blending import Blend
from danetune.selection.intervals import Bootstrap

CONSTANT = "constant"
ENSEMBLE = "ensemble"
BEST = "best"
UNBOUNDED = "unbounded"


@dataclass(frozen=True, eq=False)
class Entry:
    """`predictions` is by split, after the output step.

    `bootstraps` caches the bootstrap of the score, by split.
    `ships` says whether `models/` holds it. It is false for the constant, and for a model that
    only teaches or is over a bound.
    """

    name: str
    output: Output
    predictions: dict[str, np.ndarray]
    scores: dict[str, float]
    bootstraps: dict[str, Bootstrap]
    ships: bool


@dataclass(frozen=True, eq=False)
class Saved(Entry):
    """An entry that the store holds. `members` lists its fits, with their weights."""

    members: list[tuple[Fit, float]]

    @property
    def key(self) -> str:
        return members_key(self.members)

    @property
    def bytes(self) -> int:
        return sum(model_of(fit).bytes for fit, _ in self.members)

    @property
    def rows_per_second(self) -> float:
        return 1 / sum(1 / model_of(fit).rows_per_second for fit, _ in self.members)

    @property
    def seconds(self) -> float:
        return sum(fit.seconds for fit, _ in self.members)

    @property
    def refitted(self) -> bool:
        """Whether any member is a refit, whose validation score is its parent's."""
        return any(fit.kind == "refit" for fit, _ in self.members)


@dataclass(frozen=True, eq=False)
class Leader(Saved):
    """A family's best model. `fit` is the fit that was validated: for a refit, its parent."""

    fit: Fit

    @property
    def model(self) -> StoredModel:
        """The model that is shipped: the refit, if there is one."""
        return model_of(self.members[0][0])

    @property
    def kind(self) -> str:
        return "student" if self.fit.kind == "student" else "direct"


@dataclass(frozen=True, eq=False)
class Ensemble(Saved):
    """Its validation predictions come from the fold-0 models, which never saw those rows."""

    blend: Blend
    kind = ENSEMBLE


def members_key(members: list[tuple[Fit, float]]) -> str:
    return " ".join(f"{model_of(fit).key}*{weight:.6g}" for fit, weight in members)
