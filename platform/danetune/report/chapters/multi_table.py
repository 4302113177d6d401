"""Across the tables of a job: each one's answer, the families' ranks, and methods over seeds."""

from collections.abc import Sequence

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.chapters.verdict import headline, is_doubted, is_recommended
from danetune.report.comparison import Comparison
from danetune.report.pages.blocks import Answer, Chapter, Choice, Item, Table
from danetune.report.sheets import Sheet, shown
from danetune.selection.entries import BEST
from danetune.tables.wording import counted, listed


def job_answer(subjects: Sequence[Subject], links: Sequence[str]) -> Answer:
    """Tables whose model is in doubt come first."""
    ready, total = sum(map(is_recommended, subjects)), len(subjects)
    if ready == total:
        title = "Every table has a model to ship"
    elif ready:
        title = f"{ready} of {total} tables {'has' if ready == 1 else 'have'} a model to ship"
    elif any(subject.entries for subject in subjects):
        title = "No table has a model that is ready to ship"
    else:
        title = "No table has a model"
    pairs = sorted(zip(subjects, links, strict=True), key=lambda pair: not is_doubted(pair[0]))
    return Answer(title, [], choices=[_choice(*pair) for pair in pairs])


def _choice(subject: Subject, link: str) -> Choice:
    detail = "Its report says what was tried."
    if subject.entries:
        best, folder = subject.best, link.rpartition("/")[0]
        detail = (
            f"The best model of {formatting.quoted(subject.table.target.name)} is in "
            f"{folder}/models/{BEST}, and its size is {formatting.size(subject.board.size(best))}."
        )
        if score := subject.score(best.scores[subject.split]):
            constant = subject.score(subject.board.constant.scores[subject.split]) or "nothing"
            detail += (
                f" Its {subject.split_name} {subject.metric_title} is {score}, against {constant} "
                "for a constant prediction."
            )
    cautions = [caution.message for caution in subject.cautions]
    return Choice(subject.table.name, link, headline(subject), detail, cautions)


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
    if gaps := [
        gap for subject in subjects if subject.primary and (gap := subject.gap(subject.primary))
    ]:
        close = counted(sum(gap.verdict in ("within noise", "better") for gap in gaps), "table")
        lead.append(f"The compressed DANet is the best, or not significantly worse, on {close}.")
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
    lead = [
        _first_ranked(subjects, ranking),
        "Ranks are by validation score, and 1 is best. A family with no model on a table is last.",
    ]
    table = Table("", "", columns, rows, fold=len(rows))
    return Chapter("Ranks", "How the families rank", lead, [table])


def _first_ranked(subjects: Sequence[Subject], ranking: Sheet) -> str:
    best = ranking.rows[0]["mean_rank"]
    tied = [str(row["family"]) for row in ranking.rows if row["mean_rank"] == best]
    names = listed(map(subjects[0].title, tied), 3)
    return f"{names} {'tie for' if tied[1:] else 'ranks'} first, with a mean rank of {best:.3g}."


def methods(subjects: Sequence[Subject]) -> Chapter | None:
    if not subjects[0].journal.info.settings.is_comparison:
        return None
    section = Comparison([subject.journal for subject in subjects]).section()
    scores = section.sheet.columns[2:]
    rows = [[shown(row.get(name)) for name in section.sheet.columns] for row in section.sheet.rows]
    table = Table("", "", ["Method", "Mean rank", *scores], rows, fold=len(rows))
    return Chapter("Methods", section.title, section.sentences, [table] if rows else [])
