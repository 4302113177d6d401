"""Write a run's tables of results: CSV, Markdown and the scored rows."""

from collections.abc import Sequence
from dataclasses import replace

from danetune.report.chapters.subject import Subject
from danetune.report.chapters.verdict import headline
from danetune.report.comparison import Comparison
from danetune.report.results import (
    leaderboard_sheet,
    ranking_sheet,
    scored_table,
    sweep_sheet,
    trials_sheet,
)
from danetune.report.summary import markdown, ranking_section, table_sections
from danetune.runs.journal import parquet_bytes
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder


def write_table_results(board: Leaderboard, *, models_changed: bool) -> None:
    journal, folder = board.journal, board.journal.folder
    if not board.family_bests():
        folder.remove("scored.parquet")
    elif models_changed:
        folder.write("scored.parquet", parquet_bytes(scored_table(board)))
    folder.write("trials.csv", trials_sheet(journal).csv())
    folder.write("leaderboard.csv", leaderboard_sheet(board).csv())
    write_summary(Subject(board))
    if journal.info.settings.grid:
        folder.write("sweep.csv", sweep_sheet(journal).csv())


def write_summary(subject: Subject) -> None:
    """It opens with what to ship, which depends on the run's status too."""
    first, *others = table_sections(subject.board)
    sections = [replace(first, verdict=headline(subject)), *others]
    subject.journal.folder.write("leaderboard.md", markdown(sections))


def write_job_results(root: Folder, boards: Sequence[Leaderboard]) -> None:
    """The files that span a job's tables."""
    if len(boards) > 1:
        root.write("ranking.csv", ranking_sheet(boards).csv())
        root.write("ranking.md", markdown([ranking_section(boards)]))
    if boards[0].journal.info.settings.is_comparison:
        comparison = Comparison([board.journal for board in boards])
        root.write("comparison.csv", comparison.sheet().csv())
        root.write("comparison.md", markdown([comparison.section()]))
