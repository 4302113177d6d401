"""How a run's models were made, and what that means for their scores, in sentences."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from danetune.runs.records import Fit, ranked
from danetune.selection.entries import Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.dataset import TableInfo
from danetune.tables.wording import listed


def bagging(table: TableInfo) -> str:
    """What follows the search, in a run that refines."""
    if table.folds == 1:
        return "With one set of validation rows, the best models are blended without bagging."
    if table.repeats > 1:
        return (
            f"One split of so few rows is mostly luck, so promising models are bagged over "
            f"{table.folds} folds, dealt {table.repeats} times, and then blended."
        )
    return f"Promising models are bagged over up to {table.folds} folds, and then blended."


def sampling(table: TableInfo, fits: Iterable[Fit]) -> str:
    """Blank unless the search is on a sample."""
    if rows := next((fit.rows for fit in fits if fit.rows), None):
        return (
            f"The budget is short for {table.train_rows:,} training rows, so trials use a sample "
            f"of about {rows:,}, and the winners go on to as many as time allows."
        )
    return ""


def contest(board: Leaderboard, entry: Leader, name: str, write: Callable[[float], str]) -> str:
    """Whether a student or a direct fit won, if its family had both. Before calibration."""
    own = (fit for fit in board.journal.fits.values() if fit.family == entry.name)
    best: dict[bool, float] = {}
    for fit, model in ranked(own, board.journal.metric):
        best.setdefault(fit.kind == "student", model.valid)
    if len(best) < 2:
        return ""
    student, direct = write(best[True]), write(best[False])
    if entry.kind == "student":
        return (
            f"{name} is a student, distilled from the ensemble. On the validation rows it "
            f"scored {student}, and the best direct fit {direct}."
        )
    return (
        f"{name} is a direct fit. On the validation rows it scored {direct}, and a student "
        f"of the ensemble {student}."
    )


def stand_ins(entries: Sequence[Leader | Ensemble]) -> Iterator[str]:
    """Names the validation scores that are not those of the very models that are delivered."""
    for entry in entries:
        if isinstance(entry, Ensemble) and (
            entry.refitted or len(entry.members) > len(entry.blend)
        ):
            yield (
                "The ensemble's validation score is that of its members' first fits, which did not "
                "train on those rows."
            )
    if names := [entry.name for entry in entries if isinstance(entry, Leader) and entry.refitted]:
        yield (
            f"A refit ({listed(names, 20)}) trained on the validation rows too, so its validation "
            "score is its parent's."
        )
