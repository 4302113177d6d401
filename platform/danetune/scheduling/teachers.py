"""Which members of an ensemble teach a student whose time is limited.

A slow member leaves time to label few rows, and the student then learns the real ones by heart.
That costs it more than the member could have taught.
"""

from danetune.runs.records import Fit
from danetune.selection.bags import model_of
from danetune.selection.blending import Blend

# Teachers that take so many times as long for a row as their pupil are quick enough.
_SLOWEST = 10
# What always stays. One teacher alone might be the pupil's like.
_LEAST_WEIGHT, _FEWEST = 2 / 3, 2


def quick_enough(blend: Blend, pupil: Fit) -> Blend:
    """The slowest for their weight leave first. `pupil` is a fit of about the student's speed."""
    kept = sorted(blend, key=lambda member: _row_seconds(member[0].base) / member[1])
    while (
        len(kept) > _FEWEST
        and sum(_row_seconds(bag.base) for bag, _ in kept) > _SLOWEST * _row_seconds(pupil)
        and sum(weight for _, weight in kept[:-1]) >= _LEAST_WEIGHT
    ):
        kept.pop()
    total = sum(weight for _, weight in kept)
    return [(bag, weight / total) for bag, weight in kept]


def _row_seconds(fit: Fit) -> float:
    return 1 / model_of(fit).rows_per_second
