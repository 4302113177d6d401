"""Which of the user's columns the models depend on, and how DANet's masks group them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from danetune.families.contract import Mask
from danetune.metrics import importance_metric
from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages import figures
from danetune.report.pages.blocks import Block, Chapter, Chart, Heading, Item, Notes, Table, Width
from danetune.runs.findings import Analysis, Importance
from danetune.runs.records import Fit, StoredModel, ranked
from danetune.selection.bags import model_of
from danetune.selection.entries import Ensemble, Leader
from danetune.tables.wording import counted, listed

_MOST_BARS, _MOST_MASKED, _MOST_NAMED = 15, 20, 12


@dataclass(frozen=True)
class _Source:
    """An analysis to show. If it is of another fit than the named model, `remark` says which."""

    name: str
    analysis: Analysis
    remark: str


def columns(subject: Subject) -> Chapter | None:
    if not subject.leaders:
        return None
    by_entry = {
        entry: _source(subject, entry)
        if isinstance(entry, Leader)
        else _ensemble_source(subject, entry)
        for entry in subject.featured
    }
    sources = list(filter(None, by_entry.values()))
    measured = {s.name: s.analysis.importance for s in sources if s.analysis.importance}
    blocks = _importances(subject, measured) if measured else []
    for source in sources:
        if masks := source.analysis.masks:
            blocks += [_mask_map(masks), _mask_table(masks)]
    if subject.primary:
        blocks.append(_unread(subject))
    lead = [_strongest(subject, measured), *(source.remark for source in sources if source.remark)]
    if subject.ensemble:
        lead.insert(1, "Importances are not measured for the ensemble as a whole.")
    lacking = [e for e in subject.leaders if e in by_entry and e.name not in measured]
    if measured and lacking:
        lead.append(
            f"There was no time to measure {listed(map(subject.name_in_sentence, lacking))}."
        )
    return Chapter("Columns", "Which columns matter", lead, blocks)


def _source(subject: Subject, entry: Leader) -> _Source | None:
    """The entry's analysis, or that of the family's next best. A fit that was cut off has none.

    A refit's own analysis is never used, because it trained on the rows that are shuffled.
    """
    stored = _stored(subject, entry.name)
    for fit, model in sorted(stored, key=lambda pair: pair[0].number != entry.fit.number):
        if analysis := subject.journal.findings(model).analysis:
            origin = "the fit before its refit" if entry.refitted else ""
            if analysis.work != model.work:
                origin = f"an earlier step of {origin or 'its fit'}"
            if fit.number != entry.fit.number:
                origin = f"{formatting.fit_name(fit)}, which scored {subject.score(model.valid)}"
            remark = origin and f"{subject.title(entry.name)}'s importances are from {origin}."
            return _Source(entry.name, analysis, remark)
    return None


def _stored(subject: Subject, family: str) -> list[tuple[Fit, StoredModel]]:
    """The family's models that the store still holds, best first."""
    kept = subject.journal.kept()
    fits = (fit for fit in subject.fits[family] if fit.number in kept or not fit.ended)
    return ranked(fits, subject.metric)


def _ensemble_source(subject: Subject, ensemble: Ensemble) -> _Source | None:
    """The highest-weighted member with importances. The primary family has its own chart."""
    shown = subject.primary and subject.primary.name
    for bag, weight in ensemble.blend:
        family, analysis = bag.base.family, subject.journal.findings(model_of(bag.base)).analysis
        if family != shown and analysis and analysis.importance:
            remark = (
                f"{subject.title(family)}'s importances are from a member with {weight:.0%} of the "
                "ensemble's weight."
            )
            return _Source(family, analysis, remark)
    return None


def _strongest(subject: Subject, measured: dict[str, Importance]) -> str:
    if not measured:
        return (
            "No importances were measured: the fits ran out of time, or the metric is undefined "
            "on the sampled rows."
        )
    name, importance = next(iter(measured.items()))
    least = max(*importance.losses.values(), 0) / 10
    if not (useful := [column for column, loss in importance.losses.items() if loss > least]):
        return f"No single column measurably helps {subject.title(name)}."
    return f"{subject.title(name)} relies most on {listed(map(formatting.quoted, useful[:3]))}."


def _importances(subject: Subject, measured: dict[str, Importance]) -> list[Block]:
    caption = (
        "How much worse the score gets when one column is shuffled. Short bars are noise, "
        "correlated columns share their importance, and importance does not imply causation."
    )
    width: Width = "half" if len(measured) > 1 else "full"
    bars = min(max(len(importance.losses) for importance in measured.values()), _MOST_BARS)
    charts = [_importance(subject, *importance, bars, width) for importance in measured.items()]
    return [Heading("Permutation importance", caption), *charts]


def _importance(
    subject: Subject, model: str, importance: Importance, bars: int, width: Width
) -> Chart:
    top = dict(list(importance.losses.items())[:bars])
    metric = importance_metric(subject.metric)
    title, largest = formatting.metric_title(metric), max(map(abs, top.values()), default=0)
    own_scale = partial(formatting.to_places, typical=largest)
    amount: Callable[[float], str] = own_scale if subject.metric.is_custom else subject.score
    texts = [
        f"Shuffling {formatting.quoted(name)} makes {title} "
        f"{'better' if loss < 0 else 'worse'} by {amount(abs(loss))}"
        for name, loss in zip(figures.hover_names(list(top)), top.values(), strict=True)
    ]
    trace = {"type": "bar", "orientation": "h", "x": list(top.values()), "width": 0.7}
    trace |= {"marker": {"color": subject.colour(model)}} | figures.hover_text(texts)
    worse = "Decrease" if metric.higher_is_better else "Increase"
    layout = {
        "xaxis": figures.axis(f"{worse} in {title}"),
        "yaxis": figures.named_axis(list(top), range=[bars - 0.5, -0.5]),
    }
    caption = f"On {counted(importance.rows, 'validation row')}"
    if len(importance.losses) < importance.columns:
        caption += (
            f", for the {len(importance.losses)} of {importance.columns:,} columns that change its "
            "predictions most"
        )
    return Chart(subject.title(model), f"{caption}.", [trace], layout, width, 80 + 20 * bars)


def _mask_map(masks: Sequence[Mask]) -> Chart:
    totals: defaultdict[str, float] = defaultdict(float)
    for mask in masks:
        for name, part in mask.shares.items():
            totals[name] += part
    names = sorted(totals, key=lambda name: -totals[name])[:_MOST_MASKED]
    # A blank column separates the layers.
    slots: list[Mask | None] = []
    ticks: dict[float, figures.Lines] = {}
    for layer, groups in groupby(masks, lambda mask: mask.layer):
        layer_masks = list(groups)
        ticks[len(slots) + (len(layer_masks) - 1) / 2] = figures.Lines(layer.split(", "))
        slots += [*layer_masks, None]
    shares = np.array([[m.shares.get(n, 0) if m else np.nan for m in slots[:-1]] for n in names])
    most = min(np.nanmax(shares), 0.5)
    texts = [
        [_mask_hover(mask, name, shown) if mask else "" for mask in slots[:-1]]
        for name, shown in zip(names, figures.hover_names(names), strict=True)
    ]
    trace = figures.heatmap(shares, 0, most) | figures.hover_text(texts)
    layers = figures.axis("", tickvals=list(ticks), ticktext=list(ticks.values()), showgrid=False)
    layout = {"xaxis": layers | {"side": "top"}, "yaxis": figures.top_down_axis(names)}
    caption = (
        "Each block of a DANet learns masks that pick a group of columns to combine. Each vertical "
        f"strip is one mask, in full colour where a column has {most:.0%} or more of its weight."
    )
    if len(names) < len(totals):
        caption += f" These are the {len(names)} columns with the most total weight."
    title = "Which columns DANet's masks group"
    return Chart(title, caption, [trace], layout, height=60 + 18 * len(names))


def _mask_hover(mask: Mask, column: str, shown: str) -> str:
    share = mask.shares.get(column, 0)
    return f"{formatting.quoted(shown)} has {share:.1%} of mask {mask.group} in {mask.layer}"


def _mask_table(masks: Sequence[Mask]) -> Table:
    rows = []
    for mask in masks:
        heaviest = [f"{name} ({part:.0%})" for name, part in list(mask.shares.items())[:4]]
        rows.append([Item(mask.layer), Item(str(mask.group)), Item(", ".join(heaviest))])
    headings = ["Layer", "Mask", "Top columns, with their share of the mask's weight"]
    return Table("The groups, mask by mask", "", headings, rows, fold=5)


def _unread(subject: Subject) -> Notes:
    unread, total = subject.primary_findings.unread, len(subject.table.features.columns)
    title = "Columns that DANet does not use"
    if not unread:
        return Notes(title, f"None: its masks give some weight to all {counted(total, 'column')}.")
    caption = (
        f"It ignores {len(unread):,} of the {counted(total, 'column')}. They cannot change "
        "its predictions, so they need not be collected for it."
    )
    names = f"They are {listed(map(formatting.quoted, unread), _MOST_NAMED)}."
    return Notes(title, f"{caption} {names} The list of columns below marks each.")
