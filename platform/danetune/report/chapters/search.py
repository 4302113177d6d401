"""How the search went: what was tried, what mattered, and what failed."""

import re
from collections import Counter

from danetune.report.chapters import formatting
from danetune.report.chapters.curves import learning_curves
from danetune.report.chapters.subject import Subject
from danetune.report.chapters.timeline import Timeline, placement_chart, progress_chart
from danetune.report.pages.blocks import Block, Chapter, Heading, Item, Table
from danetune.report.provenance import describe_bagging, describe_origin, describe_sampling
from danetune.report.summary import outcome, tally
from danetune.runs.records import Fit, ranked
from danetune.selection.influence import FEWEST_TRIALS, influences
from danetune.tables.wording import counted, listed

_MOST_CAUSES = 100


def search(subject: Subject) -> Chapter | None:
    if not (fits := list(subject.journal.fits.values())):
        return None
    timeline = Timeline.of(fits)
    blocks = [
        _by_family(subject),
        _failures(subject),
        progress_chart(subject, timeline),
        *learning_curves(subject),
        *_parameters(subject),
        placement_chart(subject, timeline),
    ]
    lead = [
        "A trial fits one configuration of one family.",
        describe_sampling(subject.table, fits),
        describe_origin(subject.journal)
        or describe_bagging(subject.table) * subject.journal.info.settings.runs_follow_ups,
        *tally(subject.journal),
    ]
    if any(fit.cause == "asha" for fit in fits):
        lead.append("ASHA (asynchronous successive halving) stops weak trials early, to save time.")
    return Chapter("Search", "How the search went", [*filter(None, lead)], [*filter(None, blocks)])


def _by_family(subject: Subject) -> Table | None:
    outcomes = {family: Counter(map(outcome, fits)) for family, fits in subject.trials.items()}
    outcome_names = sorted(
        sum(outcomes.values(), Counter[str]()), key=lambda name: name == "failed"
    )
    spent = {family: sum(fit.seconds for fit in fits) for family, fits in subject.fits.items()}
    follow_ups = {
        family: len(subject.fits[family]) - counter.total() for family, counter in outcomes.items()
    }
    has_follow_ups = any(follow_ups.values())
    rows = [
        [
            subject.model_item(family),
            *map(formatting.count, [counter.total(), *(counter[name] for name in outcome_names)]),
            *[formatting.count(follow_ups[family])] * has_follow_ups,
            Item(formatting.duration(spent[family]), spent[family]),
            formatting.share(spent[family] / (sum(spent.values()) or 1)),
        ]
        for family, counter in outcomes.items()
    ]
    counts = [
        "Trials",
        *map(formatting.capitalised, outcome_names),
        *["Follow-up fits"] * has_follow_ups,
    ]
    columns = ["Family", *counts, "Time", "Share of the time"]
    return Table("", "", columns, rows, fold=len(rows)) if rows else None


def _failures(subject: Subject) -> Table | None:
    """Causes that differ only in their numbers are grouped."""
    causes: dict[tuple[str, str], list[Fit]] = {}
    for _, fit in sorted(subject.journal.fits.items()):
        if fit.status == "failed":
            causes.setdefault((fit.family, re.sub(r"[\d.,]+", "", fit.cause)), []).append(fit)
    rows = [
        [
            subject.model_item(fit.family),
            *map(formatting.count, (1 + len(more), fit.number)),
            Item(fit.cause),
        ]
        for fit, *more in sorted(causes.values(), key=len, reverse=True)[:_MOST_CAUSES]
    ]
    failed = counted(sum(map(len, causes.values())), "fit")
    caption = f"{failed} failed. Each trial is in trials.csv, and the tracebacks are in ray.log."
    columns = ["Family", "Fits", "First fit", "Cause"]
    return Table("Failures", caption, columns, rows, fold=5) if rows else None


def _parameters(subject: Subject) -> list[Block]:
    searched = {
        family: (fits, best[0][0])
        for family, trials in subject.trials.items()
        if (fits := [fit for fit in trials if fit.kind == "search" and fit.ended])
        and (best := ranked(trials, subject.metric))
    }
    tables = {
        name: _influences(subject, *fits_and_best) for name, fits_and_best in searched.items()
    }
    if not tables:
        return []
    caption = (
        "A bar shows the share of the variance in the trials' ranks that one parameter explains. "
        "It is grey if that is not significant (Kruskal-Wallis test, 5%). The search varies many "
        "parameters at once, so treat these as hints."
    )
    if few := [subject.title(name) for name, table in tables.items() if not table]:
        lacking = f"{listed(few)} had too few trials to measure this: it needs {FEWEST_TRIALS}."
        caption = f"{caption} {lacking}" if len(few) < len(tables) else lacking
    return [Heading("Which parameters mattered", caption), *filter(None, tables.values())]


def _influences(subject: Subject, fits: list[Fit], chosen: Fit) -> Table | None:
    scored = [fit for fit in fits if fit.status != "failed"]
    rows = [
        [
            Item(influence.parameter),
            formatting.share(influence.share, "" if influence.significant else "faint"),
            Item(" to ".join(map(formatting.setting, influence.best))),
            Item(formatting.setting(chosen.params.get(influence.parameter, ""))),
        ]
        for influence in influences(scored, subject.metric)
    ]
    columns = ["Parameter", "Explains", "Best values", "Best trial"]
    title = subject.title(chosen.family)
    return Table(title, "", columns, rows, "half", fold=5) if rows else None
