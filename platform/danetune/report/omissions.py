"""Why a family that was fitted has no folder in `models/`, in sentences."""

from collections.abc import Callable, Iterator

from danetune.selection.leaderboard import Leaderboard
from danetune.tables.wording import listed


def omissions(board: Leaderboard, title: Callable[[str], str] = str) -> Iterator[str]:
    """`title` gives a family's name as it is to be shown."""
    if teachers := [title(entry.name) for entry in board.teachers()]:
        if not board.leaders():
            yield "There is no model to ship."
        yield (
            f"A {' or '.join(teachers)} model holds training rows, so it can teach the DANet but "
            "is not shipped. A run with --keep-training-data ships it."
        )
    if families := board.short_of_time():
        yield (
            f"There is no score and no bundle for {listed(map(title, families))}, which had too "
            "little time to learn anything."
        )
