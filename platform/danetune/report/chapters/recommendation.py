"""The first screen: which model to ship, how good it is, and what the DANet costs or saves."""

from collections.abc import Iterator

import numpy as np

from danetune.metrics import predict_classes
from danetune.objective import points
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.chapters.verdict import headline, is_recommended, model_phrase
from danetune.report.omissions import omissions
from danetune.report.pages.blocks import Answer, Card, Figure, Tone
from danetune.report.provenance import describe_origin, may_reuse_test_rows
from danetune.report.summary import caveats
from danetune.selection.diagnostics import recall_at_top
from danetune.selection.entries import BEST, Leader, Saved
from danetune.tables.wording import counted, listed

_RARE = 0.15


def recommendation(subject: Subject) -> Answer:
    cautions = [caution.message for caution in subject.cautions]
    if not subject.entries:
        why = " ".join(omissions(subject.board, subject.title)) or "No trial has produced a model."
        lead = [f"{why} The trials are listed below."]
        return Answer(headline(subject), lead, cautions=cautions)
    best = subject.best
    runner_up = next((entry for entry in subject.shipped if entry is not best), None)
    other = subject.primary if subject.primary not in (None, best) else runner_up
    lead = [f"{_score_sentence(subject)} {_in_practice(subject)}".strip()]
    cards = [_best_card(subject)]
    if other is not None:
        lead.append(_trade_off(subject, other))
        cards.append(_other_card(subject, other))
    return Answer(headline(subject), lead, cards, cautions, list(_notes(subject)))


def _score_sentence(subject: Subject) -> str:
    best, split, table = subject.best, subject.split, subject.table
    choice = "training it" if may_reuse_test_rows(table) else "choosing it"
    rows = (
        f"{counted(table.test_rows, 'test row')} that played no part in {choice}"
        if split == "test"
        else f"the {counted(table.valid_rows, 'validation row')} used to choose it"
    )
    if not (score := subject.score(best.scores[split])):
        return f"No {subject.metric_title} can be computed from {rows}."
    whose = "its" if is_recommended(subject) else "the best model's"
    interval = f", with a 95% interval of {ends}" if (ends := subject.interval(best)) else ""
    constant = subject.score(subject.board.constant.scores[split]) or "nothing"
    return (
        f"On {rows}, {whose} {subject.metric_title} is {score}{interval}. A constant prediction "
        f"scores {constant}, and {subject.direction}."
    )


def _in_practice(subject: Subject) -> str:
    """The same result for a reader who does not know the metric."""
    labels, best, target = subject.board.labels[subject.split], subject.best, subject.table.target
    predicted, weights = best.predictions[subject.split], labels.weights
    if subject.metric.needs_groups or not weights.sum():
        return ""
    if not target.classes:
        errors = np.abs(points(predicted) - labels.y)
        median = np.quantile(errors, 0.5, weights=weights, method="inverted_cdf")
        name = formatting.quoted(target.name)
        return (
            f"Half the model's predictions of {name} are within "
            f"{formatting.to_places(median, median)} of the true value."
        )
    shares = np.bincount(labels.y.astype(int), weights, len(target.classes)) / weights.sum()
    predicted_classes = predict_classes(predicted, labels.positive, best.output.threshold)
    if target.costs and labels.positive is not None and shares[labels.positive]:
        flagged, label = predicted_classes == labels.positive, target.labels[labels.positive]
        share = np.average(flagged, weights=weights)
        recall = np.average(flagged, weights=weights * (labels.y == labels.positive))
        return (
            f"It predicts {formatting.quoted(label)} for {share:.1%} of rows, which hold "
            f"{recall:.0%} of the true ones."
        )
    # Accuracy says little of a rare class, which even a good model may never predict.
    if labels.positive is not None and 0 < shares[labels.positive] < _RARE:
        recall = recall_at_top(labels, predicted, labels.positive, 0.1)
        label = formatting.quoted(target.labels[labels.positive])
        return f"The top 10% of rows by predicted probability hold {recall:.0%} of all {label}."
    if subject.metric.name == "accuracy":
        return ""
    accuracy = np.average(predicted_classes == labels.y, weights=weights)
    return (
        f"The model's accuracy is {accuracy:.1%}, against {shares.max():.1%} for always "
        "predicting the most common class."
    )


def _trade_off(subject: Subject, other: Leader) -> str:
    """What choosing this model in place of the best costs or saves."""
    name = formatting.capitalised(model_phrase(subject, other))
    if other.kind == "student":
        name += f", distilled from {'the' if subject.ensemble else 'an'} ensemble,"
    opening = f"{name} is {formatting.cost_phrase(subject.board, other, subject.best)}."
    if (gap := subject.gap(other)) is None:
        return f"{opening} It has no score on the {subject.split_name} rows."
    loss, best = subject.metric.loss, subject.best
    is_better, worse_on_validation = (
        loss(gap.difference) < 0,
        loss(other.scores["valid"] - best.scores["valid"]) > 0,
    )
    amount = f"{'better' if is_better else 'worse'} by {subject.score(abs(gap.difference))}"
    noise = {"within noise": ", which is within noise", "unknown": ""}
    verdict = noise.get(gap.verdict, ", which is more than noise")
    sentences = [opening, f"Its {subject.metric_title} is {amount}{verdict}."]
    if subject.ensemble:
        sentences.append(formatting.error_sentence(subject.metric, other, best, subject.split))
    if is_better and worse_on_validation:
        sentences.append("It was not chosen because its validation score is worse.")
    return " ".join(filter(None, sentences))


def _best_card(subject: Subject) -> Card:
    best = subject.best
    interval = subject.interval(best)
    remarks: list[tuple[str, Tone]] = [
        (f"95%: {interval}" if interval else subject.direction, ""),
        ("in batches", ""),
        ("of its weights", ""),
    ]
    role = "Recommended" if is_recommended(subject) else "Best of the run"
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
        cost if cost[0] else ("about the same", "")
        for cost in formatting.costs(subject.board, other, subject.best)
    ]
    role = "The best single model" if subject.ensemble else "The runner-up"
    role = "The compressed alternative" if other is subject.primary else role
    return _card(subject, other, role, other.name, [score, *costs])


def _card(
    subject: Subject, entry: Saved, role: str, folder: str, remarks: list[tuple[str, Tone]]
) -> Card:
    score = subject.score(entry.scores.get(subject.split)) or "none"
    values = {
        f"{formatting.capitalised(subject.split_name)} {subject.metric_title}": score,
        "Rows per second": formatting.rounded(entry.rows_per_second),
        "Size": formatting.size(subject.board.size(entry)),
    }
    figures = [
        Figure(*value, *remark) for value, remark in zip(values.items(), remarks, strict=True)
    ]
    remark = f" It averages {len(entry.members)} models." if entry is subject.ensemble else ""
    if entry.refitted and subject.split == "valid":
        remark += " The score is from before its refit."
    has_onnx = subject.journal.folder.has(f"models/{folder}/model.onnx")
    where = f"In models/{folder}, for Python{' or any ONNX runtime' if has_onnx else ''}."
    return Card(
        role, subject.title(entry.name), subject.colour(entry.name), figures, where + remark
    )


def _notes(subject: Subject) -> Iterator[str]:
    if unfinished := formatting.UNFINISHED.get(subject.journal.info.status):
        yield unfinished
    if origin := describe_origin(subject.journal):
        yield origin
    gaps = {subject.title(entry.name): subject.gap(entry) for entry in subject.shipped}
    if better := [name for name, gap in gaps.items() if gap and gap.verdict == "better"]:
        yield (
            f"On the test rows, {listed(better)} did significantly better. Test rows are not used "
            "for model selection, so that test scores stay unbiased. Compare the models on new "
            "rows to decide between them."
        )
    if subject.split == "valid":
        yield "It has no test score. Expect new rows to score a little worse than this."
    if absent := sorted(subject.trials.keys() - {entry.name for entry in subject.leaders}):
        yield f"There is no model from {listed(map(subject.title, absent))} to compare it with."
    yield from caveats(subject.board, subject.featured)
