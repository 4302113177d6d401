"""Whether new rows differ from a model's training rows, column by column and overall."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from danetune.bundles.manifest import SUMMARIES, Manifest
from danetune.bundles.scorer import Scorer
from danetune.errors import InputError
from danetune.monitoring.columns import ColumnCheck, cumulative_distance
from danetune.monitoring.predictions import check_predictions
from danetune.monitoring.sampling import Sample, read_sample
from danetune.monitoring.shares import Finding, Test
from danetune.settings import ReadOptions
from danetune.tables.summaries import Summaries
from danetune.tables.two_samples import noise
from danetune.tables.wording import counted, listed, percent

PREDICTIONS = "(predictions)"
Verdict = Literal["ok", "minor", "drifted", "unknown"]

# Drift is minor if the predictions are as before, and its columns have less of the importance.
_MINOR_IMPORTANCE = 0.05
# If chance alone can move this share of the rows, they get a caveat, or are too few to tell.
_CAVEAT_NOISE, _UNKNOWN_NOISE = 0.15, 0.35
# The Kolmogorov-Smirnov distance from which new rows are of another time: by `--time`, and by a
# date that may be no more than a birth's.
_LATER_BY_TIME, _LATER_BY_DATE = 0.1, 0.4
_MAX_PREDICTED = 20_000


@dataclass(frozen=True)
class ColumnDrift:
    """A row of `danetune drift`. `importance` is a share, or None if it is unknown."""

    column: str
    distance: float
    status: Literal["ok", "drifted"]
    importance: float | None
    cause: str


@dataclass(frozen=True)
class Drift:
    """`columns` has those that drifted first, each kind by importance. `rows` counts the table's.

    The verdict is `minor` if only unimportant columns drifted, and `unknown` if none did but the
    rows are too few to tell. `message` says so in a sentence.
    """

    verdict: Verdict
    message: str
    columns: tuple[ColumnDrift, ...]
    predictions: ColumnDrift | None
    rows: int
    notices: tuple[str, ...]

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that drifted."""
        return [own.column for own in self.columns if own.status == "drifted"]


def find_drift(scorer: Scorer, table: object, options: ReadOptions) -> Drift:
    summaries = read_summaries(scorer.manifest)
    source = scorer.open(table, options, keep_blank=False)
    sample = read_sample(source, scorer.manifest.features, options, summaries.group_rows)
    findings, later = check_columns(summaries, sample), _is_later(summaries, sample)
    columns = sorted(
        (_row(name, found, _importance(summaries, name)) for name, found in findings.items()),
        key=lambda own: (own.status == "ok", -(own.importance or 0), -own.distance),
    )
    drifted, notices = [own for own in columns if own.cause], list(sample.notices)
    expected = [repr(name) for name, own in findings.items() if own.expected and not own.cause]
    predictions = None
    if found := _check_predictions(scorer, summaries, sample):
        # Validation rows of another time or file may be predicted otherwise than the training rows.
        if found.cause and not drifted and (later or not summaries.random_validation):
            notices.append(
                f"The predictions have moved: {found.cause}. No column has drifted, so this is put "
                f"down to the {'time' if later or summaries.ordered else 'rows of --valid'}."
            )
            found = Finding(found.distance)
        predictions = _row(PREDICTIONS, found, None)
    if expected:
        notices.append(f"Moving with the time, as in training, is no drift: {listed(expected)}.")
    verdict, message = _judge(summaries, sample, drifted, predictions)
    return Drift(verdict, message, tuple(columns), predictions, sample.total, tuple(notices))


def read_summaries(manifest: Manifest) -> Summaries:
    if manifest.summaries is None:
        why = "Copy that file from the original bundle, or write it with `danetune report RUN`."
        if not manifest.summaries_sha256:
            why = (
                "Runs and bundles of format 1 have none. Fit the same configurations again, on the "
                "same rows or newer ones, with `danetune retrain RUN TABLE --out NEW_RUN`, or make "
                "a new run. Either gives models that have them."
            )
        raise InputError(
            f"This model has no {SUMMARIES}, the summaries of its training rows that drift "
            f"compares new rows with. {why}"
        )
    try:
        summaries = Summaries.from_bytes(manifest.summaries)
        own, target = summaries.predictions, manifest.target
        if not summaries.columns.keys() >= set(manifest.features.names()):
            raise ValueError("A feature has no summary.")
        if own and len(own.shares) != (len(target.classes) if not own.histogram else 0):
            raise ValueError("The predictions are of other classes.")
    except ValueError as error:
        raise InputError(f"The model is damaged: its {SUMMARIES} does not fit it.") from error
    return summaries


def _is_later(summaries: Summaries, sample: Sample) -> bool:
    """Whether the new rows are of another time than the training rows, or of a part of theirs."""
    if summaries.time is None:
        return False
    own = summaries.columns.get(summaries.time)
    if not (own and own.histogram and summaries.time in sample.typed.column_names):
        return summaries.ordered
    times = sample.typed[summaries.time].to_numpy()
    if not len(times := times[~np.isnan(times)]):
        return summaries.ordered
    limit = _LATER_BY_TIME if summaries.ordered else _LATER_BY_DATE
    return cumulative_distance(own.histogram, times) >= limit


def check_columns(summaries: Summaries, sample: Sample) -> dict[str, Finding]:
    findings, later = {}, _is_later(summaries, sample)
    for column in sample.columns:
        own = summaries.columns[column.name]
        test = Test.of(len(sample.columns) + 1, own.dependence, sample.group_rows)
        findings[column.name] = ColumnCheck(column, own, summaries.rows, test, later)(sample)
    return findings


def _check_predictions(scorer: Scorer, summaries: Summaries, sample: Sample) -> Finding | None:
    """None if the summaries have no predictions, or no row has the exposure that one needs."""
    rows, manifest = sample.typed.select(scorer.needed), scorer.manifest
    if exposure := manifest.features.exposure:
        rows = rows.filter(rows[exposure.name].to_numpy() > 0)
    if not (summaries.predictions and len(rows)):
        return None
    if len(rows) > (size := min(_MAX_PREDICTED, scorer.max_rows)):
        rows = rows.take(np.sort(np.random.default_rng(0).choice(len(rows), size, False)))
    group_rows = 1 + (sample.group_rows - 1) * len(rows) / len(sample.typed)
    test = Test.of(len(sample.columns) + 1, summaries.predictions.dependence, group_rows)
    return check_predictions(summaries.predictions, scorer.predict(rows), manifest.target, test)


def _importance(summaries: Summaries, name: str) -> float | None:
    return summaries.importances.get(name, 0.0) if summaries.importances else None


def _row(name: str, found: Finding, importance: float | None) -> ColumnDrift:
    status: Literal["ok", "drifted"] = "drifted" if found.cause else "ok"
    return ColumnDrift(name, round(float(found.distance), 4), status, importance, found.cause)


def _judge(
    summaries: Summaries,
    sample: Sample,
    drifted: list[ColumnDrift],
    predictions: ColumnDrift | None,
) -> tuple[Verdict, str]:
    rows, moved = counted(sample.total, "row"), bool(predictions and predictions.cause)
    if drifted:
        # With no importances, any column may matter.
        share = sum(1.0 if own.importance is None else own.importance for own in drifted)
        matters = moved or share >= _MINOR_IMPORTANCE
        names = listed((repr(own.column) for own in drifted), 5)
        message = f"{'Drift' if matters else 'Minor drift'} in {rows}: {names}"
        if summaries.importances:
            message += f", with {percent(min(share, 1))} of the model's importance"
        if predictions:
            message += f". The predictions have {'moved too' if moved else 'not moved'}"
        return "drifted" if matters else "minor", f"{message}."
    if moved:
        return "drifted", f"Drift in {rows}: the predictions have moved, though no column has."
    if (chance := _chance(summaries, sample)) < _CAVEAT_NOISE:
        return "ok", f"No drift in {rows}."
    unit = "independent rows" if sample.group_rows > 1 else "rows"
    few = f"too few {unit}" + " in training" * (summaries.rows < len(sample.typed))
    if chance < _UNKNOWN_NOISE:
        return "ok", (
            f"No drift in {rows}. There are {few} to be sure of a shift of under {chance:.0%} of "
            "a column's values."
        )
    return "unknown", f"No drift was found in {rows}, but there are {few} to tell."


def _chance(summaries: Summaries, sample: Sample) -> float:
    """The distance that chance can reach in the median column."""
    count = len(sample.columns)
    tests = (
        Test.of(count, summaries.columns[column.name].dependence, sample.group_rows)
        for column in sample.columns
    )
    sizes = (test.sizes(summaries.rows, len(sample.typed)) for test in tests)
    return float(np.median([noise(*own, count) for own in sizes]))
