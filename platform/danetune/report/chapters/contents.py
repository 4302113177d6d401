"""The two pages, chapter by chapter: a table's report, and a job's index of them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePath

from danetune.report.chapters import formatting, multi_table
from danetune.report.chapters.classes import classes
from danetune.report.chapters.columns import columns
from danetune.report.chapters.compression import compression
from danetune.report.chapters.costs import decisions
from danetune.report.chapters.data import data
from danetune.report.chapters.ensemble import members
from danetune.report.chapters.leaderboard import leaderboard
from danetune.report.chapters.ranges import ranges
from danetune.report.chapters.recommendation import recommendation
from danetune.report.chapters.reproduce import reproduce
from danetune.report.chapters.residuals import residuals
from danetune.report.chapters.search import search
from danetune.report.chapters.subject import Subject
from danetune.report.chapters.sweep import sweep
from danetune.report.pages.blocks import Page
from danetune.report.results import ranking_sheet
from danetune.report.summary import follow_up_fits
from danetune.report.sweeps import sweep_sentences
from danetune.runs.records import RunInfo
from danetune.tables.wording import counted

REPORT = "report.html"


def table_page(subject: Subject) -> Page:
    info, table, first = subject.journal.info, subject.table, recommendation(subject)
    swept = subject.board.sweep()
    if sentences := sweep_sentences(subject.board):
        first = replace(first, lead=[*first.lead, " ".join(sentences)])
    chapters = [
        sweep(subject, swept) if swept else None,
        leaderboard(subject),
        members(subject),
        multi_table.methods([subject]),
        decisions(subject),
        classes(subject) or residuals(subject),
        ranges(subject),
        columns(subject),
        compression(subject),
        search(subject),
        data(subject),
        reproduce(info, subject),
    ]
    facts = [
        f"predicting {formatting.quoted(table.target.name)}",
        counted(table.train_rows + table.valid_rows + table.test_rows, "row"),
        counted(len(table.features.columns), "column"),
        *_run_facts(info, [subject]),
    ]
    footer = f"{_made_with(info)} The data's fingerprint is {table.fingerprint}."
    index = f"../{REPORT}" if info.in_job else ""
    return Page(_title(subject), facts, first, list(filter(None, chapters)), footer, index)


def index_page(info: RunInfo, subjects: Sequence[Subject]) -> Page:
    links = [f"{name}/{REPORT}" for name in info.folders]
    ranking = ranking_sheet([subject.board for subject in subjects])
    chapters = [
        multi_table.tables(subjects, links),
        multi_table.ranks(subjects, ranking),
        multi_table.methods(subjects),
        reproduce(info),
    ]
    first, title = multi_table.job_answer(subjects, links), f"A job of {len(subjects)} tables"
    if unfinished := formatting.UNFINISHED.get(info.status):
        first = replace(first, lead=[unfinished, *first.lead])
    facts = _run_facts(info, subjects)
    return Page(title, facts, first, list(filter(None, chapters)), _made_with(info))


def _title(subject: Subject) -> str:
    """A table with a generic name, such as `train`, is prefixed with its folder."""
    path, name = PurePath(str(subject.journal.info.settings.tables[0].table)), subject.table.name
    generic = name in ("train", "training", "data") and path.name.startswith(name)
    return f"{path.parent.name}/{name}" if generic and "@" not in path.parent.name else name


def _run_facts(info: RunInfo, subjects: Sequence[Subject]) -> list[str]:
    """The date is the last fit's, so that the same records always give the same page."""
    trials = [fit for subject in subjects for fit in subject.journal.trials]
    follow_ups = sum(len(follow_up_fits(subject.journal)) for subject in subjects)
    fits = counted(len(trials), "trial") + f" and {counted(follow_ups, 'follow-up fit')}" * bool(
        follow_ups
    )
    facts = [f"{fits} in {formatting.duration(info.seconds)}"]
    if latest := max((fit.started or 0 for fit in trials), default=0):
        day = datetime.fromtimestamp(latest, UTC)
        facts.append(f"{day.day} {day:%B %Y}")
    return facts


def _made_with(info: RunInfo) -> str:
    return f"Made with {', '.join(f'{name} {version}' for name, version in info.versions.items())}."
