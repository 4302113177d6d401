"""The first screen: which model to ship, how good it is, and what the DANet costs or saves."""

from collections.abc import Iterator

import numpy as np

from danetune.metrics import decide
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages.blocks import Answer, Card, Figure, Tone
from danetune.report.summary import caveats
from danetune.selection.diagnostics import share_found
from danetune.selection.entries import BEST, Leader, Saved
from danetune.selection.gaps import share_kept
from danetune.tables.wording import counted, listed

_RARE = 0.15


def answer(subject: Subject) -> Answer:
    status = subject.journal.info.status
    if not subject.leaders:
        headline = "There is no model yet" if status == "running" else "This run gave no model"
        return Answer(headline, ["No trial has delivered one. What was tried is listed below."])
    best = subject.best
    runner_up = next((entry for entry in subject.leaders if entry is not best), None)
    other = subject.primary if subject.primary not in (None, best) else runner_up
    lead = [f"{_how_good(subject)} {_in_practice(subject)}".strip()]
    cards = [_best_card(subject)]
    if other is not None:
        lead.append(_trade(subject, other))
        cards.append(_other_card(subject, other))
    cautions = [*filter(None, [formatting.UNFINISHED.get(status)]), *_cautions(subject)]
    return Answer(_headline(subject), lead, cards, cautions)


def _headline(subject: Subject) -> str:
    if not subject.board.beats_constant():
        return "Do not ship: no model beats a constant guess"
    name = _called(subject, subject.best)
    if subject.journal.info.status == "running":
        return f"So far, {name} leads"
    return f"Ship {name}"


def _called(subject: Subject, entry: Saved) -> str:
    title = subject.called(entry)
    if entry is subject.ensemble:
        return title
    return f"the compressed {title}" if entry is subject.primary else f"the {title} model"


def _how_good(subject: Subject) -> str:
    best, split, table = subject.best, subject.split, subject.table
    rows = (
        f"{counted(table.test_rows, 'test row')} that played no part in choosing it"
        if split == "test"
        else f"the {counted(table.valid_rows, 'validation row')} that chose it"
    )
    if not (score := subject.score(best.scores[split])):
        return f"No {subject.metric_title} can be computed from {rows}."
    whose = "its" if subject.board.beats_constant() else "the best model's"
    interval = f", with a 95% interval of {ends}" if (ends := subject.interval(best)) else ""
    return (
        f"On {rows}, {whose} {subject.metric_title} is {score}{interval}. A constant guess scores "
        f"{subject.score(subject.board.constant.scores[split])}, and {subject.direction}."
    )


def _in_practice(subject: Subject) -> str:
    """The same result in terms that need no training."""
    labels, best, target = subject.board.labels[subject.split], subject.best, subject.table.target
    predicted, weights = best.predictions[subject.split], labels.weights
    if subject.metric.needs_groups or not weights.sum():
        return ""
    if predicted.ndim == 1:
        errors = np.abs(predicted - labels.y)
        half = np.quantile(errors, 0.5, weights=weights, method="inverted_cdf")
        name = formatting.quoted(target.name)
        return (
            f"Half the model's predictions of {name} are within {formatting.to_places(half, half)}."
        )
    shares = np.bincount(labels.y.astype(int), weights, len(target.classes)) / weights.sum()
    # Accuracy says little of a rare class, which a good model may never call the likelier.
    if labels.positive is not None and 0 < shares[labels.positive] < _RARE:
        found = share_found(labels, predicted, labels.positive, 0.1)
        label = formatting.quoted(target.labels[labels.positive])
        return (
            f"The tenth of the rows that the model ranks highest holds {found:.0%} of all {label}."
        )
    if subject.metric.name == "accuracy":
        return ""
    called = decide(predicted, labels.positive, best.output.threshold)
    right = np.average(called == labels.y, weights=weights)
    return f"The model gets {right:.1%} of the rows right, where guessing gets {shares.max():.1%}."


def _trade(subject: Subject, other: Leader) -> str:
    """What choosing this model in place of the best costs or saves."""
    name = formatting.capital(_called(subject, other))
    if other.kind == "student":
        name += f", distilled from {'the' if subject.ensemble else 'an'} ensemble,"
    opening = f"{name} is {formatting.cost_phrase(other, subject.best)}."
    if (gap := subject.gap(other)) is None:
        return f"{opening} It has no score on the {subject.rows} rows."
    loss, best = subject.metric.loss, subject.best
    leads, trailed = (
        loss(gap.difference) < 0,
        loss(other.scores["valid"] - best.scores["valid"]) > 0,
    )
    amount = f"{'better' if leads else 'worse'} by {subject.score(abs(gap.difference))}"
    noise = {"within noise": ", which is within noise", "unknown": ""}
    why = " It trailed on the validation rows, which decide." if leads and trailed else ""
    if subject.ensemble and (share := share_kept(subject.board, other, best, subject.split)):
        why = f" It keeps {share:.1%} of the ensemble's gain over a constant guess."
    verdict = noise.get(gap.verdict, ", which is more than noise")
    return f"{opening} Its {subject.metric_title} is {amount}{verdict}.{why}"


def _best_card(subject: Subject) -> Card:
    best = subject.best
    interval = subject.interval(best)
    remarks: list[tuple[str, Tone]] = [
        (f"95%: {interval}" if interval else subject.direction, ""),
        ("in batches", ""),
        ("on disk", ""),
    ]
    role = "Recommended" if subject.board.beats_constant() else "Best of the run"
    return _card(subject, best, role, BEST, remarks)


def _other_card(subject: Subject, other: Leader) -> Card:
    score: tuple[str, Tone] = ("", "")
    if gap := subject.gap(other):
        verdict = "" if gap.verdict == "unknown" else f", {gap.verdict}"
        score = (
            subject.score(gap.difference, signed=True) + verdict,
            formatting.TONES[gap.verdict],
        )
    costs = [
        own if own[0] else ("about the same", "") for own in formatting.costs(other, subject.best)
    ]
    role = "The best single model" if subject.ensemble else "The runner-up"
    role = "The compressed alternative" if other is subject.primary else role
    return _card(subject, other, role, other.name, [score, *costs])


def _card(
    subject: Subject, entry: Saved, role: str, folder: str, remarks: list[tuple[str, Tone]]
) -> Card:
    score = subject.score(entry.scores.get(subject.split)) or "none"
    values = {
        f"{formatting.capital(subject.rows)} {subject.metric_title}": score,
        "Rows a second": formatting.rounded(entry.rows_per_second),
        "Size": formatting.size(entry.bytes),
    }
    figures = [Figure(*own, *remark) for own, remark in zip(values.items(), remarks, strict=True)]
    remark = f" It blends {len(entry.members)} models." if entry is subject.ensemble else ""
    if entry.refitted and subject.split == "valid":
        remark += " The score is from before its refit."
    graph = subject.journal.folder.has(f"models/{folder}/model.onnx")
    where = f"In models/{folder}, for Python{' or any ONNX runtime' if graph else ''}."
    return Card(
        role, subject.title(entry.name), subject.colour(entry.name), figures, where + remark
    )


def _cautions(subject: Subject) -> Iterator[str]:
    board, best = subject.board, subject.best
    gap = subject.gap(best, board.constant)
    if board.beats_constant() and gap and gap.verdict in ("within noise", "worse"):
        yield f"On the {subject.rows} rows it is not measurably better than a constant guess."
    gaps = {subject.title(entry.name): subject.gap(entry) for entry in subject.entries[1:]}
    if better := [name for name, gap in gaps.items() if gap and gap.verdict == "better"]:
        yield (
            f"On the test rows, {listed(better)} did measurably better. Those rows choose nothing, "
            "so that their scores stay fair. A comparison on new rows would settle it."
        )
    if subject.split == "valid":
        yield "It has no test score. Expect new rows to score a little worse than this."
    if absent := sorted(subject.trials.keys() - {entry.name for entry in subject.leaders}):
        yield f"There is no model from {listed(map(subject.title, absent))} to compare it with."
    yield from subject.table.hazards
    yield from caveats(board, subject.featured)
