"""A run's result as headings, sentences and sheets, shared by the Markdown and the terminal."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from danetune.export.models import onnx_refusal
from danetune.families import find_family
from danetune.report.bounds import cost_of_bounds
from danetune.report.cautions import find_cautions
from danetune.report.chapters.formatting import cost_phrase, error_sentence, size
from danetune.report.omissions import omissions
from danetune.report.provenance import (
    describe_origin,
    may_reuse_test_rows,
    student_or_direct,
    validation_notes,
)
from danetune.report.results import cells_sheet, leaderboard_sheet, members_sheet, ranking_sheet
from danetune.report.sheets import Cell, Sheet, escape, shown
from danetune.report.sweeps import sweep_sentences
from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.selection.entries import Ensemble, Leader
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.monotone import describe_constraints
from danetune.tables.target import Target
from danetune.tables.wording import counted, listed

_FOLLOW_UP_NAMES = {
    "seed": "seed",
    "fold": "fold",
    "full": "full fit",
    "labels": "labelling fit",
    "student": "student",
    "refit": "refit",
}


@dataclass(frozen=True)
class Section:
    """`verdict` and `cautions` are shown before the sheet, and `sentences` after it."""

    title: str
    sheet: Sheet
    sentences: Sequence[str]
    cautions: Sequence[str] = ()
    verdict: str = ""


def markdown(sections: Sequence[Section]) -> bytes:
    parts = []
    for place, section in enumerate(sections):
        parts.append(f"{'##' if place else '#'} {escape(section.title)}")
        parts += [f"**{escape(section.verdict)}.**"] if section.verdict else []
        parts += (f"**Caution:** {escape(caution)}" for caution in section.cautions)
        parts.append(section.sheet.markdown())
        parts += map(escape, section.sentences)
    return ("\n\n".join(parts) + "\n").encode()


def table_sections(board: Leaderboard) -> list[Section]:
    journal = board.journal
    table, metric = journal.table, journal.metric
    direction = "higher" if metric.higher_is_better else "lower"
    rows = list(map(_readable_row, leaderboard_sheet(board).rows))
    other_metrics = [
        f"{'test' if table.test_rows else 'valid'}_{name}"
        for name in ("cost", "log_loss", "brier", "coverage", "width")
        if name != metric.name
    ]
    sheet = Sheet([], rows).only(
        *("model", "kind", "valid", "test", "95% interval", *other_metrics),
        *("fit_seconds", "rows_per_second", "size", "latency_ms"),
    )
    title = f"{table.name}: {metric.name} for {table.target.name} ({direction} is better)"
    sentences = [*_about_models(board), *tally(journal), *failures(journal)]
    sections = [Section(title, sheet, sentences, [own.message for own in find_cautions(board)])]
    if ensemble := board.ensemble():
        members = members_sheet(ensemble, journal.fits)
        sections.append(Section("The ensemble's members", members.only(*members.columns), []))
    if result := board.sweep():
        cells = cells_sheet(board, result)
        title = "Sweep cells, averaged over seeds"
        sections.append(Section(title, cells.only(*cells.columns), sweep_sentences(board)))
    else:
        sentences += sweep_sentences(board)
    return sections


def _readable_row(row: Mapping[str, Cell]) -> dict[str, Cell]:
    low, high = shown(row.get("test_low")), shown(row.get("test_high"))
    kind = {"student": row.get("kind") == "student", "refit": row.get("refitted")}
    kind["over a bound" if row.get("over") else "teacher"] = row.get("kind") and not row["ships"]
    count = row.get("bundle_bytes") or row.get("bytes")
    return {
        **row,
        "95% interval": low and f"{low} to {high}",
        "size": size(count) if isinstance(count, int) else "",
        "kind": " ".join(word for word, applies in kind.items() if applies),
    }


def ranking_section(boards: Sequence[Leaderboard]) -> Section:
    sentence = "Ranks are by validation score, and 1 is best."
    return Section(f"Ranking across {len(boards)} tables", ranking_sheet(boards), [sentence])


def _about_models(board: Leaderboard) -> list[str]:
    if not (entries := board.entries()):
        return list(omissions(board)) or ["There is no model yet."]
    table = board.journal.table
    whose = "this run's " * may_reuse_test_rows(table)
    sentences = [
        describe_origin(board.journal),
        f"{_chosen(board, entries[0])} "
        + (
            f"The {counted(table.test_rows, 'test row')} played no part in {whose}model selection."
            if table.test_rows
            else "With no test rows, expect new rows to score a little worse."
        ),
    ]
    sentences += [*cost_of_bounds(board), _primary_against_ensemble(board, entries)]
    sentences += [
        student_or_direct(board, e, e.name, shown) for e in entries if isinstance(e, Leader)
    ]
    sentences += [*validation_notes(entries), *caveats(board, entries), *omissions(board)]
    return list(filter(None, sentences))


def _chosen(board: Leaderboard, best: Leader | Ensemble) -> str:
    rows = counted(board.journal.table.valid_rows, "validation row")
    if isinstance(best, Leader):
        return f"The best model is {best.name}, chosen on {rows}."
    return f"The best model is an ensemble of {len(best.members)} models, validated on {rows}."


def _primary_against_ensemble(board: Leaderboard, entries: Sequence[Leader | Ensemble]) -> str:
    best, *others = entries
    primary = next((entry for entry in others if find_family(entry.name).primary), None)
    if not (isinstance(best, Ensemble) and primary and primary.ships):
        return ""
    split = "test" if "test" in best.scores else "valid"
    error = error_sentence(board.journal.metric, primary, best, split)
    cost = f"Compared with the ensemble, {primary.name} is {cost_phrase(board, primary, best)}."
    return f"{cost} {error}".strip()


def caveats(board: Leaderboard, entries: Sequence[Leader | Ensemble]) -> Iterator[str]:
    target = board.journal.table.target
    for threshold in dict.fromkeys(entry.output.threshold for entry in entries):
        if threshold is not None:
            names = [entry.name for entry in entries if entry.output.threshold == threshold]
            who = f"{names[0]} predicts" if len(names) == 1 else f"{listed(names, 20)} predict"
            label = target.labels[target.positive or 0]
            yield f"{who} {label!r} when its probability is at least {threshold:.3g}."
    yield from describe_constraints(board.journal.table.features, target)
    for entry in entries:
        yield from _caveats_of(board, entry)
    if sampled := {e.name: e.fit.rows for e in entries if isinstance(e, Leader) and e.fit.rows}:
        for rows in sorted(set(sampled.values())):
            names = [name for name in sampled if sampled[name] == rows]
            yield f"{listed(names, 20)} trained only on a sample of about {rows:,} rows."


def _caveats_of(board: Leaderboard, entry: Leader | Ensemble) -> Iterator[str]:
    table, loss = board.journal.table, board.journal.metric.loss
    if isinstance(entry, Leader):
        yield from (f"{entry.name}: {note}" for note in entry.model.facts.get("notes", ()))
    elif loss((best_single := board.leaders()[0]).scores["valid"]) < loss(entry.scores["valid"]):
        yield (
            f"{best_single.name} has a better validation score than the ensemble, but the "
            "difference is within noise, so the ensemble is kept."
        )
    if isinstance(entry, Leader) and (refusal := onnx_refusal(board.journal, entry)):
        yield f"{entry.name} has no model.onnx: {refusal}"
    if board.journal.lacks_function and math.isnan(entry.scores["valid"]):
        yield f"The run has not scored the {entry.name} yet. `resume` with --metric will."
    if table.test_rows and "test" not in entry.scores:
        yield f"{entry.name} was stopped before it could score the test rows."


def describe_target(target: Target) -> str:
    sentence = f"The task is {target.task}: {target.reason.rstrip('.')}."
    if not target.objective.is_plain:
        sentence += f" Models train on the {target.objective.title}."
    if levels := target.objective.quantiles:
        sentence += f" They predict the quantiles {listed(f'{level:g}' for level in levels)}."
    if target.positive is None:
        return sentence
    sentence += f" The positive class is {target.labels[target.positive]!r}."
    if costs := target.costs:
        sentence += f" A false negative costs {costs.fn:g}, and a false positive {costs.fp:g}."
    return sentence


def outcome(fit: Fit) -> str:
    if fit.status == "stopped":
        return f"stopped by {'ASHA' if fit.cause == 'asha' else 'the budget'}"
    return fit.status if fit.ended else "unfinished"


def tally(journal: Journal) -> list[str]:
    outcomes = Counter(outcome(fit) for fit in journal.trials if fit.ended)
    counts = [f"{count:,} {name}" for name, count in outcomes.most_common()]
    sentences = (
        [f"{counted(outcomes.total(), 'trial')} ended: {listed(counts)}."] if outcomes else []
    )
    ended = [fit for fit in follow_up_fits(journal) if fit.ended]
    kinds = Counter[str](fit.kind for fit in ended)
    if counts := [
        counted(kinds[kind], name) for kind, name in _FOLLOW_UP_NAMES.items() if kinds[kind]
    ]:
        without_model = sum(
            fit.status == "failed" or not (fit.model or fit.kind in ("labels", "student"))
            for fit in ended
        )
        sentences.append(
            f"{counted(len(ended), 'follow-up fit')} ended: {listed(counts)}."
            + (f" Of those, {without_model:,} gave no model." if without_model else "")
        )
    return sentences


def follow_up_fits(journal: Journal) -> list[Fit]:
    """The follow-up fits that were sent to a worker."""
    return [fit for fit in journal.fits.values() if not (fit.is_trial or fit.refused_bytes)]


def failures(journal: Journal) -> list[str]:
    """Each family's most common failure, and the smallest configuration refused for memory."""
    causes: dict[str, Counter[str]] = {}
    for fit in [*journal.trials, *follow_up_fits(journal)]:
        if fit.status == "failed":
            name = f"{fit.family} {_FOLLOW_UP_NAMES.get(fit.kind, 'trial')}"
            causes.setdefault(name, Counter())[fit.cause] += 1
    refused: dict[str, list[str]] = {}
    for fit in sorted(journal.fits.values(), key=lambda fit: fit.refused_bytes):
        if fit.refused_bytes:
            refused.setdefault(fit.family, []).append(fit.cause)
    return [
        f"{counted(reasons.total(), name)} failed: {reasons.most_common(1)[0][0]}"
        for name, reasons in causes.items()
    ] + [
        f"{counted(len(reasons), f'{family} configuration')} did not run. "
        f"The smallest was {reasons[0]}."
        for family, reasons in refused.items()
    ]
