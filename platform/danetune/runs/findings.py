"""What a model rests on. It is found beside the rows, so that a report needs none of them."""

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
    """Of a fit's best model as it was after some `work`."""

    work: int
    importance: Importance | None
    masks: tuple[Mask, ...] = ()


class Findings(Frozen):
    """`unread` lists the columns that the model does without.

    An analysis takes time, so only a model that may lead its family has one, and a model that was
    sent in mid-fit may have that of an earlier step.
    """

    unread: tuple[str, ...] = ()
    analysis: Analysis | None = None
