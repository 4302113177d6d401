"""Across the tables of a job: each one's answer, the families' ranks, and methods over seeds."""

from collections.abc import Sequence

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.comparison import Comparison
from danetune.report.pages.blocks import Answer, Chapter, Item, Table
from danetune.report.sheets import Sheet, shown
from danetune.tables.wording import counted, listed


def job_answer(subjects: Sequence[Subject], ranking: Sheet) -> Answer:
    if not ranking.rows:
        return Answer("No table has a model", ["Each table's report says what was tried."])
    first, tables = ranking.rows[0], counted(len(subjects), "table")
    tied = [str(row["family"]) for row in ranking.rows if row["mean_rank"] == first["mean_rank"]]
    wins = sum(bool(subject.leaders) and subject.leaders[0].name in tied for subject in subjects)
    names = listed(map(subjects[0].title, tied), 3)
    headline = f"Across {tables}, {names} {'tie for' if tied[1:] else 'ranks'} first"
    lead = f"That is a mean rank of {first['mean_rank']:.3g}, and first place on {wins} of them."
    if gaps := [
        gap for subject in subjects if subject.primary and (gap := subject.gap(subject.primary))
    ]:
        close = counted(sum(gap.verdict in ("within noise", "better") for gap in gaps), "table")
        lead += f" The compressed DANet is the best, or not significantly worse, on {close}."
    cautions = [
        f"{subject.table.name} has no model." for subject in subjects if not subject.leaders
    ]
    cautions += [
        f"On {subject.table.name}, no model beats a constant prediction."
        for subject in subjects
        if subject.leaders and not subject.board.beats_constant()
    ]
    return Answer(headline, [lead, "Choose for each table from its own report."], cautions=cautions)


def tables(subjects: Sequence[Subject], links: Sequence[str]) -> Chapter:
    rows = []
    for subject, link in zip(subjects, links, strict=True):
        row = [Item(subject.table.name, link=link), Item(subject.table.target.name)]
        rows.append(
            row + (_result(subject) if subject.leaders else [Item("no model"), *[Item()] * 4])
        )
    columns = ["Table", "Target", "Best model", "Metric", "Score", "95% interval"]
    table = Table("", "", [*columns, "DANet's difference"], rows, fold=len(rows))
    lead = ["Each name opens that table's report, which is in the table's folder."]
    return Chapter("Tables", "The best model of each table", lead, [table])


def _result(subject: Subject) -> list[Item]:
    best, primary, against = subject.best, subject.primary, Item()
    if primary is best:
        against = Item(order=0, badge="best", tone="good")
    elif primary and (gap := subject.gap(primary)):
        against = formatting.gap_item(subject.score(gap.difference, signed=True), gap)
    return [
        subject.model_item(best.name),
        Item(f"{subject.split_name} {subject.metric_title}"),
        subject.score_item(best.scores[subject.split]),
        Item(subject.interval(best)),
        against,
    ]


def ranks(subjects: Sequence[Subject], ranking: Sheet) -> Chapter | None:
    """Tables go down the page, since a job may have many more of them than families."""
    if not ranking.rows:
        return None
    rows = []
    names = ["Mean rank", *(subject.table.name for subject in subjects)]
    for name, column in zip(names, ranking.columns[1:], strict=True):
        values = [float(row[column] or 0) for row in ranking.rows]
        cells = [Item(f"{rank:.3g}", rank, marked=rank == min(values)) for rank in values]
        rows.append([Item(name), *cells])
    columns = ["Table", *(subjects[0].title(str(row["family"])) for row in ranking.rows)]
    lead = ["By validation score, where 1 is best. A family with no model on a table is last."]
    table = Table("", "", columns, rows, fold=len(rows))
    return Chapter("Ranks", "How the families rank", lead, [table])


def methods(subjects: Sequence[Subject]) -> Chapter | None:
    if not subjects[0].journal.info.settings.is_comparison:
        return None
    section = Comparison([subject.journal for subject in subjects]).section()
    scores = section.sheet.columns[2:]
    rows = [[shown(row.get(name)) for name in section.sheet.columns] for row in section.sheet.rows]
    table = Table("", "", ["Method", "Mean rank", *scores], rows, fold=len(rows))
    return Chapter("Methods", section.title, section.sentences, [table] if rows else [])
