"""Which models the store keeps. An ended fit's record never changes, so none ever comes back."""

from collections import Counter
from collections.abc import Collection

from danetune.metrics import Metric
from danetune.runs.records import KEPT_PER_FAMILY, Fit, StoredModel, ranked


def kept_rivals(fits: Collection[Fit], metric: Metric) -> dict[int, tuple[Fit, StoredModel]]:
    """The ended fits of fold 0, best first: each family's best few trials, and all that are refined
    or that refine.
    """
    needed = {fit.parent for fit in fits if fit.kind in ("fold", "refit")}
    teachers = (teacher for fit in fits if not fit.ended for teacher in fit.teachers)
    needed |= {number for teacher in teachers for number in teacher.fits}
    kept, places = {}, Counter[str]()
    for fit, model in ranked((fit for fit in fits if fit.ended), metric):
        places[fit.family] += fit.is_trial
        if not fit.is_trial or places[fit.family] <= KEPT_PER_FAMILY or fit.number in needed:
            kept[fit.number] = fit, model
    return kept


def kept_keys(fits: Collection[Fit], metric: Metric) -> set[str]:
    """Those models, their further folds and refits, and what running fits may need."""
    keys = {model.key for _, model in kept_rivals(fits, metric).values()}
    for fit in fits:
        if not fit.ended or fit.kind in ("fold", "refit"):
            keys |= {stored.key for stored in (fit.model, fit.checkpoint) if stored}
    return keys
