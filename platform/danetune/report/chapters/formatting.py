"""Numbers, names and phrases, formatted for the report."""

import math
from collections.abc import Sequence

from danetune.families.contract import Family
from danetune.metrics import Metric
from danetune.report.pages.blocks import Item, Tone
from danetune.runs.records import Fit
from danetune.selection.entries import Saved
from danetune.selection.gaps import Gap, Verdict, excess_error
from danetune.selection.leaderboard import Leaderboard
from danetune.settings import Value

TONES: dict[Verdict, Tone] = {"better": "good", "worse": "bad", "within noise": "", "unknown": ""}
UNFINISHED = {
    "running": "The run had not ended when this was written, so the results may still change.",
    "stopped": "The run was stopped early. Resuming it may find a better model.",
    "failed": "The run failed. These are its results up to that point.",
}
REFITTED = "* Refitted with the validation rows included. The score is from before the refit."

_METRICS = {
    "auc": ("AUC", "the probability that a random positive row ranks above a random negative one"),
    "average_precision": ("average precision", "the area under the precision-recall curve"),
    "log_loss": ("log loss", "the penalty for giving the true class a low probability"),
    "brier": ("Brier score", "the squared error of the probabilities"),
    "accuracy": ("accuracy", "the share of rows that get the right class"),
    "balanced_accuracy": ("balanced accuracy", "the mean of the classes' recalls"),
    "f1": ("F1", "the harmonic mean of precision and recall"),
    "mcc": ("MCC", "the Matthews correlation of the predicted and the true classes"),
    "cost": ("cost per row", "the mean cost of the false negatives and false positives"),
    "rmse": ("RMSE", "the root mean squared error"),
    "mse": ("MSE", "the mean squared error"),
    "mae": ("MAE", "the mean absolute error"),
    "r2": ("R²", "the share of the target's variance that is explained"),
    "rmsle": ("RMSLE", "the root mean squared error of log(1 + value)"),
    "mape": ("MAPE", "the mean absolute error as a share of each true value"),
    "wape": ("WAPE", "the total absolute error as a share of the total true value"),
    "poisson_deviance": ("Poisson deviance", "the usual loss for counts"),
    "gamma_deviance": ("gamma deviance", "the usual loss for positive amounts"),
    "tweedie_deviance": ("Tweedie deviance", "the usual loss for amounts that are often 0"),
    "pinball": ("pinball loss", "the mean over the quantiles of a tilted absolute error"),
    "ndcg": ("NDCG", "how close the top of each ranking is to the ideal"),
}


def family_title(family: Family) -> str:
    """Its name with the capitals that its class of parameters gives it, as in `CatBoostParams`."""
    spelled = family.params.__name__.removesuffix("Params")
    return spelled if spelled.lower() == family.name else family.name


def metric_title(metric: Metric) -> str:
    if metric.is_custom:
        return metric.name.partition(":")[2]
    name, at, depth = metric.name.partition("@")
    return _METRICS[name][0] + at + depth


def metric_meaning(metric: Metric) -> str:
    if metric.is_custom:
        return f"the run's own metric, {metric.name}"
    return _METRICS[metric.name.partition("@")[0]][1]


def fit_name(fit: Fit) -> str:
    """Only a trial is known by its number, since no other fit is in `trials.csv`."""
    role = {
        "seed": "another seed",
        "fold": f"fold {fit.fold}",
        "full": "a full fit",
        "labels": "labelling for the students",
        "student": "a student",
        "refit": "a refit",
    }
    return role.get(fit.kind, f"trial {fit.number}")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def quoted(name: str) -> str:
    return f"“{name}”"


def to_places(value: float, typical: float, *, signed: bool = False) -> str:
    """To the decimal place at which `typical` has four significant figures."""
    places = 3 - math.floor(math.log10(abs(typical))) if typical else 0
    form = f",.{max(places, 0)}f" if -9 < places < 8 else ".4g"
    return f"{value:{'+' if signed else ''}z{form}}".replace("-", "\N{MINUS SIGN}")


def rounded(value: float, units: Sequence[str] = ("", "k", "M", "B")) -> str:
    """To three significant figures. Each unit is 1,000 times the one before."""
    value = float(f"{value:.3g}")
    power = sum(value >= 1000**n for n in range(1, len(units)))
    return f"{value / 1000**power:g}{units[power]}"


def size(count: float) -> str:
    return rounded(count, (" bytes", " kB", " MB", " GB"))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def times(ratio: float, more: str, less: str) -> str:
    """`3.1 times faster`, with the sign for times. Blank for a ratio too near 1 to matter."""
    factor = max(ratio, 1 / ratio)
    if factor < 1.25:
        return ""
    figure = f"{factor:,.{1 if factor < 10 else 0}f}"
    return f"{figure}\N{MULTIPLICATION SIGN} {more if ratio > 1 else less}"


def costs(board: Leaderboard, entry: Saved, reference: Saved) -> list[tuple[str, Tone]]:
    """Its speed, and then its size, relative to the reference's."""
    gains = [
        (entry.rows_per_second / reference.rows_per_second, "faster", "slower"),
        (board.size(reference) / board.size(entry), "smaller", "larger"),
    ]
    return [(times(*gain), "good" if gain[0] > 1 else "bad") for gain in gains]


def cost_phrase(board: Leaderboard, entry: Saved, reference: Saved) -> str:
    differences = " and ".join(text for text, _ in costs(board, entry, reference) if text)
    return differences or "similar in speed and size"


def error_sentence(
    metric: Metric,
    entry: Saved,
    ensemble: Saved,
    split: str,
    names: tuple[str, str] = ("It", "the ensemble"),
) -> str:
    """Compares the entry's error with the ensemble's. Empty if the ratio is undefined."""
    excess = excess_error(metric, *(e.scores.get(split, math.nan) for e in (entry, ensemble)))
    if excess is None:
        return ""
    percent = f"{100 * abs(excess):,.{1 if abs(excess) < 0.1 else 0}f}"
    comparison = f"{percent}% {'more' if excess > 0 else 'less'} error than"
    if percent == "0.0":
        comparison = "about the same error as"
    rows = "test" if split == "test" else "validation"
    measure = f"{'1 - ' * metric.higher_is_better}{metric_title(metric)}"
    return f"{names[0]} has {comparison} {names[1]} ({measure} on the {rows} rows)."


def setting(value: Value) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def amount(weight: float) -> str:
    """A number of rows, which is not whole if they are weighted."""
    return f"{weight:,.0f}" if weight >= 100 else f"{weight:.3g}"


def gap_item(text: str, gap: Gap) -> Item:
    return Item(text, gap.difference, badge=gap.verdict, tone=TONES[gap.verdict])


def count(number: float) -> Item:
    return Item(f"{number:,.0f}", number)


def share(part: float, tone: Tone = "") -> Item:
    """A percentage with a bar. Empty if it is not finite."""
    if not math.isfinite(part):
        return Item()
    return Item(f"{part:.{1 if 0 < part < 0.01 else 0}%}", part, bar=part, tone=tone)
