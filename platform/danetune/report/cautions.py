"""A run's cautions: its table's, and those that follow from its models and its settings."""

from collections.abc import Iterator, Sequence

import numpy as np

from danetune.families import find_family
from danetune.runs.journal import read_info, write_info
from danetune.selection.gaps import gap
from danetune.selection.intervals import units
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder
from danetune.tables.cautions import REUSED_ROWS, Caution
from danetune.tables.dataset import TableInfo
from danetune.tables.outliers import wild_values
from danetune.tables.wording import counted, listed

NO_SIGNAL = "no_signal"
# These say what was done, or what the models hold. Any other code casts doubt on the scores.
_NO_DOUBT = ("training_data", "outliers", "column_left_out", "dates", REUSED_ROWS)
# With 40 rows, the 95% interval of an accuracy is up to 30 points wide. With 10 rows of a class,
# or 10 groups, each one moves a recall or a mean by 10 points.
_FEWEST_ROWS, _FEWEST_RARE, _FEWEST_GROUPS = 40, 10, 10
# A table's hazards are stored as sentences, so each gets its code from a phrase of it.
_HAZARD_CODES = {
    "gives the target away": "leak",
    "The target is almost determined by": "leak",
    "Rows seem to be grouped by": "groups",
    "There are dates in": "dates",
    "duplicate a training row": "duplicates",
}


def casts_doubt(caution: Caution) -> bool:
    return caution.code not in _NO_DOUBT


def find_cautions(board: Leaderboard) -> tuple[Caution, ...]:
    """Those that cast doubt on the model come first."""
    found = [
        *_no_signal(board),
        *_of_table(board.journal.table),
        *_small_test(board),
        *_training_data(board),
    ]
    return tuple(sorted(found, key=lambda caution: not casts_doubt(caution)))


def note_cautions(root: Folder, boards: Sequence[Leaderboard]) -> None:
    """Bring each table's `run.json` up to date, and that of a job, which names the tables."""
    named = []
    for board in boards:
        journal, cautions = board.journal, find_cautions(board)
        if cautions != journal.info.cautions:
            journal.note(cautions=cautions)
        named += [
            Caution(code=own.code, message=f"{journal.table.name}: {own.message}")
            for own in cautions
        ]
    if len(boards) > 1 and (info := read_info(root)).cautions != tuple(named):
        write_info(root, info.model_copy(update={"cautions": tuple(named)}))


def _of_table(table: TableInfo) -> Iterator[Caution]:
    known = {caution.message for caution in table.cautions}
    for hazard in table.hazards:
        if hazard not in known:
            codes = (code for phrase, code in _HAZARD_CODES.items() if phrase in hazard)
            yield Caution(code=next(codes, "data_check"), message=hazard)
    yield from table.cautions


def _no_signal(board: Leaderboard) -> Iterator[Caution]:
    """The best of many fits may pass on the validation rows by luck, so the test rows count too."""
    if not (entries := board.entries()):
        return
    valid, test = (gap(board, entries[0], board.constant, split) for split in ("valid", "test"))
    if _has_wild_test_rows(board):
        test = None
    if not board.beats_constant():
        message = "No model does better than a constant prediction on the validation rows."
    elif valid and valid.verdict == "within noise":
        message = (
            "On the validation rows, the best model's lead over a constant prediction is within "
            "noise."
        )
    elif test and test.verdict == "worse":
        message = "On the test rows, the best model does worse than a constant prediction."
    elif test and test.verdict == "within noise" and not _shortage(board, "test"):
        message = (
            "The best model beats a constant prediction on the validation rows that chose it, "
            "but on the test rows the difference is within noise."
        )
    else:
        return
    yield Caution(code=NO_SIGNAL, message=message)


def _has_wild_test_rows(board: Leaderboard) -> bool:
    """They outweigh all other test rows, and on them any model is as far off as a constant."""
    table = board.journal.table
    if not (table.test_rows and any(caution.code == "outliers" for caution in table.cautions)):
        return False
    test, valid = board.labels["test"].y, board.labels["valid"].y
    return bool(wild_values(np.concatenate([test, valid]))[: len(test)].any())


def _small_test(board: Leaderboard) -> Iterator[Caution]:
    """With no test rows, the score that is reported is that of the validation rows."""
    if shortage := _shortage(board, "test" if board.journal.table.test_rows else "valid"):
        message = f"The score rests on {shortage}, too few for it to mean much."
        yield Caution(code="small_test", message=f"{message} Check the model on more rows.")


def _shortage(board: Leaderboard, split: str) -> str:
    """What the split has too few of, as a phrase. Empty if it has enough."""
    labels = board.labels[split]
    labels = labels[np.flatnonzero(labels.weights)]
    row = "test row" if split == "test" else "validation row"
    if len(labels.y) < _FEWEST_ROWS:
        return counted(len(labels.y), row)
    if labels.groups is not None and (groups := units(labels)[1]) < _FEWEST_GROUPS:
        return f"{counted(groups, 'group')} of {row}s"
    if not (names := board.journal.table.target.labels):
        return ""
    sizes = np.bincount(labels.y.astype(int), minlength=len(names))
    if (rare := int(sizes.sum() - sizes.max())) >= _FEWEST_RARE:
        return ""
    if len(names) == 2:
        return f"{counted(rare, row)} of the class {names[sizes.argmin()]!r}"
    return f"{counted(rare, row)} outside the class {names[sizes.argmax()]!r}"


def _training_data(board: Leaderboard) -> Iterator[Caution]:
    info, sentences = board.journal.info, []
    if holders := [
        f"models/{name}"
        for name, entry in sorted(board.models().items())
        if any(find_family(fit.family).holds_training_rows for fit, _ in entry.members)
    ]:
        sentences.append(f"There are training rows, with their labels, in {listed(holders)}.")
    if info.format_version == 1:
        sentences.append(
            "This run was begun by an earlier danetune, so its bundles and run.json may hold 64 "
            "real rows, and its models rare levels. A new run gives clean ones."
        )
    elif info.settings.keep_training_data:
        sentences.append(
            "With --keep-training-data, any model may hold rare levels and their labels."
        )
    if sentences:
        advice = "Share the models only with those who may see the table."
        yield Caution(code="training_data", message=" ".join([*sentences, advice]))
