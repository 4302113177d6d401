"""What the ensemble is made of."""

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages.blocks import Chapter, Item, Table
from danetune.report.results import trial_of
from danetune.selection.bags import Bag, model_of
from danetune.tables.wording import counted


def members(subject: Subject) -> Chapter | None:
    if (ensemble := subject.ensemble) is None:
        return None
    rows = [_row(subject, bag, weight) for bag, weight in ensemble.blend]
    lead = [
        f"It is a weighted mean of {counted(len(ensemble.members), 'model')}, from "
        f"{counted(len(rows), 'configuration')}.",
        "The weights were chosen by greedy ensemble selection, on rows that the models did not "
        "train on. A weak member can help if its errors differ from the others'.",
    ]
    if len(ensemble.members) > len(rows):
        lead.append("A member's weight is split equally among its fold models.")
    cells = [list(row.values()) for row in rows]
    table = Table("", formatting.REFITTED * ensemble.refitted, list(rows[0]), cells)
    return Chapter("Ensemble", "What the ensemble is made of", lead, [table])


def _row(subject: Subject, bag: Bag, weight: float) -> dict[str, Item]:
    base, trial = bag.base, trial_of(bag.base, subject.journal.fits)
    size = sum(model_of(fit).bytes for fit in bag.delivered)
    return {
        "Member": subject.model_item(base.family, "student" * (base.kind == "student")),
        "Weight": formatting.share(weight),
        "Trained on": Item(_trained_on(bag)),
        "Trial": Item() if trial is None else formatting.count(trial),
        "Validation, alone": subject.validation_item(model_of(base).valid, refitted=bag.refitted),
        "Size in the ensemble": Item(formatting.size(size), size),
    }


def _trained_on(bag: Bag) -> str:
    if bag.refitted:
        return "training and validation rows"
    if bag.base.rows:
        return f"a sample of {bag.base.rows:,} rows"
    return counted(len(bag.folds), "fold")
