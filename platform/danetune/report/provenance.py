"""How a run's models were made, and what that means for their scores, in sentences."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from danetune.runs.journal import Journal
from danetune.runs.records import Fit, ranked
from danetune.selection.bags import model_of
from danetune.selection.entries import Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.cautions import REUSED_ROWS
from danetune.tables.dataset import TableInfo
from danetune.tables.wording import listed


def describe_origin(journal: Journal) -> str:
    """Empty unless the run was retrained."""
    if not journal.origin:
        return ""
    search, source = journal.origin.search, journal.info.settings.retrained_from
    through = "" if source == search.run else f" They were handed on by {source}."
    return (
        f"This run was retrained, with no search. Its configurations are those that {search.run} "
        f"delivered, where they were chosen with {search.train_rows:,} training rows.{through} "
        "The calibration and all scores are this run's own."
    )


def may_reuse_test_rows(table: TableInfo) -> bool:
    """Whether the search that a retrained run repeats may have seen them."""
    return any(caution.code == REUSED_ROWS for caution in table.cautions)


def describe_bagging(table: TableInfo) -> str:
    """How the best configurations are cross-validated and ensembled after the search."""
    if table.tiny_holdout and table.folds > 1:
        loss = "log loss" if table.target.classes else "error"
        loss = "probabilities" if table.target.costs else loss
        return f"{_bagging(table)} Each family's best is chosen by its {loss} over the folds."
    return _bagging(table)


def _bagging(table: TableInfo) -> str:
    if table.folds == 1:
        return "With a single validation split, the best models are ensembled without bagging."
    if table.repeats > 1:
        repeats = "twice" if table.repeats == 2 else f"{table.repeats} times"
        return (
            "A single split of so few rows is noisy, so the best configurations get "
            f"{table.folds}-fold cross-validation, repeated {repeats}. The fold models are then "
            "ensembled."
        )
    return (
        f"The best configurations get {table.folds}-fold cross-validation, as far as time allows. "
        "The fold models are then ensembled."
    )


def describe_sampling(table: TableInfo, fits: Iterable[Fit]) -> str:
    """Empty unless the trials train on a sample of the rows."""
    if rows := next((fit.rows for fit in fits if fit.rows and fit.repeats is None), None):
        return (
            f"The budget is short for {table.train_rows:,} training rows, so trials use a sample "
            f"of about {rows:,}. The best are then trained on as many rows as time allows."
        )
    return ""


def student_or_direct(
    board: Leaderboard, entry: Leader, name: str, format_score: Callable[[float], str]
) -> str:
    """Compares a family's best student and direct fit, before calibration. Empty without both."""
    fits = (fit for fit in board.journal.fits.values() if fit.family == entry.name)
    best: dict[bool, float] = {}
    for fit, model in ranked(fits, board.journal.metric):
        # A fit that is over a bound was no rival of one that ships.
        if board.footprints.admits(fit) or not entry.ships:
            best.setdefault(fit.kind == "student", model.valid)
    if len(best) < 2:
        return ""
    best[entry.kind == "student"] = model_of(entry.fit).valid
    student, direct = format_score(best[True]), format_score(best[False])
    if entry.kind == "student":
        return (
            f"{name} is a student, distilled from the ensemble. Its validation score is "
            f"{student}, against {direct} for the best fit without distillation."
        )
    return (
        f"{name} is a direct fit, trained without distillation. Its validation score is {direct}, "
        f"against {student} for a student distilled from the ensemble."
    )


def validation_notes(entries: Sequence[Leader | Ensemble]) -> Iterator[str]:
    """Says which validation scores come from other fits than the models that are shipped."""
    for entry in entries:
        if isinstance(entry, Ensemble) and (
            entry.refitted or len(entry.members) > len(entry.blend)
        ):
            yield (
                "The ensemble's validation score comes from each member's fold-0 model, which did "
                "not train on the validation rows."
            )
    if names := [entry.name for entry in entries if isinstance(entry, Leader) and entry.refitted]:
        yield (
            f"Refitted with the validation rows included: {listed(names, 20)}. The validation "
            "score shown is from before the refit."
        )
