"""A run's records as Python shows them: DataFrames, and HTML for a notebook."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from danetune.report.comparison import Comparison
from danetune.report.notebook import notebook_html
from danetune.report.results import leaderboard_sheet, trials_sheet
from danetune.report.sheets import Cell, Sheet
from danetune.report.summary import ranking_section, table_sections
from danetune.runs.journal import Journal, read_info
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder


def leaderboard_frame(run: Folder) -> pd.DataFrame:
    return _frame(run, lambda journal: leaderboard_sheet(Leaderboard(journal)))


def trials_frame(run: Folder) -> pd.DataFrame:
    def with_kept(journal: Journal) -> Sheet:
        sheet, kept = trials_sheet(journal), journal.kept()
        rows = [{**row, "kept": row["trial"] in kept} for row in sheet.rows]
        return Sheet([*sheet.columns, "kept"], rows)

    return _frame(run, with_kept)


def run_html(run: Folder) -> str:
    info = read_info(run)
    boards = [Leaderboard(Journal(folder)) for folder in info.table_folders(run)]
    sections = [section for board in boards for section in table_sections(board)]
    if info.folders:
        sections.append(ranking_section(boards))
    if info.settings.is_comparison:
        sections.append(Comparison([board.journal for board in boards]).section())
    return notebook_html(f"{run.location}: {info.status}", sections)


def _frame(run: Folder, sheet_of: Callable[[Journal], Sheet]) -> pd.DataFrame:
    """A job's tables are concatenated, with their names in a first column."""
    info = read_info(run)
    sheets = [sheet_of(Journal(folder)) for folder in info.table_folders(run)]
    columns: dict[str, list[Cell]] = {}
    if info.folders:
        named = zip(info.folders, sheets, strict=True)
        columns["table"] = [name for name, sheet in named for _ in sheet.rows]
    for name in dict.fromkeys(name for sheet in sheets for name in sheet.columns):
        columns[name] = [row.get(name) for sheet in sheets for row in sheet.rows]
    return pd.DataFrame({name: _series(cells) for name, cells in columns.items()})


def _series(cells: Sequence[Cell]) -> "pd.Series[Any]":
    """Whole numbers stay whole beside a blank, so that a trial's can be passed to `load`."""
    kinds = {type(cell) for cell in cells if cell is not None}
    if kinds == {int} and None in cells:
        return pd.Series(cells, dtype="Int64")
    if kinds == {bool} and None in cells:
        return pd.Series(cells, dtype="boolean")
    return pd.Series(cells, dtype=None if kinds else float)
