"""Which models the store keeps.

An ended fit's record never changes, so a model that was dropped is never needed again.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

from danetune.metrics import Metric
from danetune.runs.bounds import Footprint
from danetune.runs.records import KEPT_PER_FAMILY, Fit, StoredModel, ranked


def kept_models(fits: Collection[Fit], metric: Metric) -> dict[int, tuple[Fit, StoredModel]]:
    """The ended fold-0 fits whose models are kept, by number, best first.

    These are the best KEPT_PER_FAMILY of each family's trials and of each round's students, all
    full fits and planned fits, the parents of folds and refits, and the teachers of running fits.
    A model whose footprint was measured is also kept unless a better one of its family is as small
    and as fast, so that the best within any bound is there.
    """
    needed = {fit.parent for fit in fits if fit.kind in ("fold", "refit")}
    needed |= {fit.number for fit in fits if fit.repeats is not None}
    teachers = (teacher for fit in fits if not fit.ended for teacher in fit.teachers)
    needed |= {number for teacher in teachers for number in teacher.fits}
    kept, ranks = {}, Counter[tuple[str, bool, int]]()
    fronts = defaultdict[str, list[Footprint]](list)
    for fit, model in ranked((fit for fit in fits if fit.ended), metric):
        front = fronts[fit.family]
        if model.serving and not any(other.is_at_most(model.serving.alone) for other in front):
            front.append(model.serving.alone)
            needed.add(fit.number)
        ranks[rivals := (fit.family, fit.is_trial, fit.round)] += fit.kind != "full"
        if fit.kind == "full" or ranks[rivals] <= KEPT_PER_FAMILY or fit.number in needed:
            kept[fit.number] = fit, model
    return kept


def kept_keys(fits: Collection[Fit], metric: Metric) -> set[str]:
    """Store keys of those models, of folds and refits, and of running fits' latest files."""
    keys = {model.key for _, model in kept_models(fits, metric).values()}
    for fit in fits:
        if not fit.ended or fit.kind in ("fold", "refit"):
            keys |= {stored.key for stored in (fit.model, fit.checkpoint) if stored}
    return keys
