"""The fits that follow from a family's trials on a table, once those have all ended.

They are a function of the records alone, so a resumed run asks for the very same ones. A new kind
is one more function here.
"""

from collections.abc import Iterator, Sequence

from danetune.metrics import Metric
from danetune.runs.records import Fit, FitSpec
from danetune.selection.methods import chosen_trials
from danetune.settings import Settings


def follow_ups(ended: Sequence[Fit], metric: Metric, settings: Settings) -> list[FitSpec]:
    """All that are called for, whether or not they have been fitted yet."""
    # A sweep's seeds are cells of its grid.
    chosen = [] if settings.grid else chosen_trials(ended, metric).values()
    return [draft for trial in chosen for draft in _further_seeds(trial, settings.seeds)]


def _further_seeds(trial: Fit, seeds: int) -> Iterator[FitSpec]:
    for step in range(1, seeds):
        changes = {"kind": "seed", "parent": trial.number, "seed": (trial.seed + step) % 2**31}
        yield trial.spec.model_copy(update=changes)
