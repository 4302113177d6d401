"""Why a family that was fitted has no folder in `models/`, in sentences."""

from collections.abc import Callable, Iterator

from danetune.families.outside import TEACHER
from danetune.report.bounds import over_bounds
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.wording import listed


def omissions(board: Leaderboard, title: Callable[[str], str] = str) -> Iterator[str]:
    """`title` gives a family's name as it is to be shown."""
    names = [entry.name for entry in board.teachers()]
    if names and not board.leaders():
        yield "There is no model to ship."
    yield from over_bounds(board, title)
    if TEACHER.name in names:
        estimator = board.journal.info.settings.teacher
        yield f"The teacher is {estimator}, and is never shipped. {_share(board)}"
    if teachers := [title(name) for name in names if name in board.shipping.teacher_only]:
        yield (
            f"A {' or '.join(teachers)} model holds training rows, so it can teach the DANet but "
            "is not shipped. A run with --keep-training-data ships it."
        )
    if families := board.short_of_time():
        yield (
            f"There is no score and no bundle for {listed(map(title, families))}, which had too "
            "little time to learn anything."
        )


def _share(board: Leaderboard) -> str:
    """How much the latest student learned from the teacher of `--teacher`."""
    fits = board.journal.fits
    if not (students := [fit for _, fit in sorted(fits.items()) if fit.teachers and fit.model]):
        return "No student has learned from it."
    own = (t for t in students[-1].teachers if fits[t.fits[0]].family == TEACHER.name)
    return f"It has {sum(t.weight for t in own):.0%} of the blend that taught the last student."
