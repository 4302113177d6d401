"""Whether to ship a table's best model, in the words that the report and the terminal share."""

from danetune.report.cautions import NO_SIGNAL, casts_doubt
from danetune.report.chapters.subject import Subject
from danetune.selection.entries import Saved


def is_doubted(subject: Subject) -> bool:
    return any(map(casts_doubt, subject.cautions))


def is_recommended(subject: Subject) -> bool:
    info, fits = subject.journal.info, subject.journal.fits.values()
    ended = info.status in ("finished", "stopped")
    # A job also fails if just one of its tables has no model, which does not harm the others'.
    ended |= info.status == "failed" and info.in_job and all(fit.ended for fit in fits)
    return bool(subject.entries) and ended and not is_doubted(subject)


def headline(subject: Subject) -> str:
    status = subject.journal.info.status
    if not subject.entries and status != "running" and subject.board.nearest():
        return "No model is within the bounds"
    if not subject.entries:
        return "There is no model yet" if status == "running" else "This run gave no model"
    name = model_phrase(subject, subject.best)
    if is_recommended(subject):
        return f"Ship {name}"
    if any(caution.code == NO_SIGNAL for caution in subject.cautions):
        beats = "clearly beats" if subject.board.beats_constant() else "beats"
        opening = "So far," if status == "running" else "Do not ship:"
        return f"{opening} no model {beats} a constant prediction"
    if status == "running":
        return f"So far, {name} is best"
    if status == "failed":
        return f"The run failed. Until then, {name} was best"
    return f"Check the cautions before you use {name}"


def model_phrase(subject: Subject, entry: Saved) -> str:
    title = subject.name_in_sentence(entry)
    if entry is subject.ensemble:
        return title
    return f"the compressed {title}" if entry is subject.primary else f"the {title} model"
