"""A bundle's summaries, from the records of its run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.selection.bags import model_of
from danetune.selection.entries import Ensemble, Leader, Saved
from danetune.tables.dataset import FOLD
from danetune.tables.splits import VALID
from danetune.tables.summaries.predictions import summarise_predictions, with_model


def entry_summaries(journal: Journal, entry: Saved) -> bytes | None:
    """None if the run recorded none, as one of format 1 did not."""
    validated = entry.members
    if isinstance(entry, Leader):
        validated = [(entry.fit, 1.0)]
    elif isinstance(entry, Ensemble):
        validated = [(bag.base, weight) for bag, weight in entry.blend]
    return model_summaries(journal, entry.predictions["valid"], validated, entry.members)


def model_summaries(
    journal: Journal, predicted: np.ndarray, *choices: Iterable[tuple[Fit, float]]
) -> bytes | None:
    """`predicted` is for the validation rows.

    Not every fit has importances. They are those of the first of the `choices` of weighted fits
    that has any, or else those of the run's other models.
    """
    if journal.summaries is None:
        return None
    importances = next(filter(None, (_importances(journal, fits) for fits in choices)), None)
    if importances is None:
        importances = _importances(journal, [(fit, 1.0) for fit, _ in journal.kept().values()])
    roles = journal.held_out.filter(pc.field(FOLD) == VALID)
    predictions = summarise_predictions(predicted, roles, journal.table.target)
    return with_model(journal.summaries, importances, predictions).to_bytes()


def _importances(journal: Journal, fits: Iterable[tuple[Fit, float]]) -> Mapping[str, float]:
    losses = defaultdict[str, float](float)
    for fit, weight in fits:
        # A run that is still going may drop a model while it is being read.
        with suppress(InputError):
            if (analysis := journal.findings(model_of(fit)).analysis) and analysis.importance:
                for name, loss in analysis.importance.losses.items():
                    losses[name] += weight * loss
    return losses
