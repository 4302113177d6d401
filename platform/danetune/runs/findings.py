"""A model's importances and masks. The worker computes them, so a report needs no feature data."""

from danetune.families.contract import Mask
from danetune.frozen import Frozen


class Importance(Frozen):
    """`losses` is how much worse the metric gets when a column is shuffled, largest first.

    It has all the `columns` that the model reads or, in a wide table, a shortlist of them.
    """

    losses: dict[str, float]
    columns: int
    rows: int
    shuffles: int


class Analysis(Frozen):
    """The importances and masks of a fit's best model after `work` batches or trees."""

    work: int
    importance: Importance | None
    masks: tuple[Mask, ...] = ()


class Findings(Frozen):
    """`unread` lists the columns that the model does not use.

    An analysis takes time, so only a model that may be its family's best has one. A model that was
    exported before its fit ended may carry the analysis of an earlier step.
    """

    unread: tuple[str, ...] = ()
    analysis: Analysis | None = None
