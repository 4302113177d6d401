"""Compare one column of new rows with its summary, and name the cause of any drift."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danetune.monitoring.sampling import Sample
from danetune.monitoring.shares import MIN_EFFECT, Change, Finding, Test
from danetune.tables.cells.text import Floats, is_missing, trimmed
from danetune.tables.readers.mixed import as_text
from danetune.tables.schema import Column
from danetune.tables.summaries import ColumnSummary, Histogram, Levels
from danetune.tables.summaries.bins import Cells, typical_size
from danetune.tables.summaries.dependence import CALENDAR
from danetune.tables.wording import percent

# A period's shares vary with a standard deviation of sqrt(on_time) in Cohen's h. So many of
# those are put down to the season.
_SEASONAL_DEVIATIONS = 3.0
# Values that grow or shrink by the first factor may be in another unit. The second is no season.
_UNIT_FACTOR, _UNSEASONAL_FACTOR = 1.5, 30.0
_MIN_EMPTY_ROWS = 20
_QUOTED_LETTERS = 40


@dataclass(frozen=True)
class ColumnCheck:
    """`rows` is the number in the summary. `later` says that the new rows are of another time."""

    column: Column
    summary: ColumnSummary
    rows: int
    test: Test
    later: bool

    def __call__(self, sample: Sample) -> Finding:
        cells, summary = Cells.of(self.column, sample.typed[self.column.name]), self.summary
        findings = [self._blanks(cells, sample)]
        if cells.filled.any():
            if summary.levels and cells.levels is not None:
                findings.append(self._levels(summary.levels, cells.levels))
            if summary.histogram and cells.numbers is not None:
                findings.append(self._numbers(summary.histogram, cells.numbers))
        return Finding(
            max(finding.distance for finding in findings),
            "; ".join(finding.cause for finding in findings if finding.cause),
            any(finding.expected for finding in findings),
        )

    @property
    def _min_effect(self) -> float:
        """What the column's distribution must change by. Its blanks and range get no allowance."""
        on_time = self.summary.dependence.on_time * self.later
        if on_time >= CALENDAR:
            return math.inf
        return MIN_EFFECT + _SEASONAL_DEVIATIONS * math.sqrt(on_time)

    def _blanks(self, cells: Cells, sample: Sample) -> Finding:
        rows, test = len(cells.filled), self.test
        blanks, name = rows - int(cells.filled.sum()), self.column.name
        if blanks == rows >= _MIN_EMPTY_ROWS and not self.summary.blanks:
            # No group in training had a blank, so groups do not explain this.
            test = Test(test.columns)
        distance = abs(blanks / rows - self.summary.blanks / self.rows)
        if not (change := test.change((self.summary.blanks, blanks), (self.rows, rows))):
            return Finding(distance)
        invalid = sample.invalid.unreadable[name] + sample.invalid.out_of_range[name]
        if 2 * invalid <= blanks or change.after < change.before:
            return Finding(distance, change.sentence("cells are blank"))
        written = trimmed(as_text(sample.raw[name]).filter(~cells.filled))
        example = _quoted(pc.drop_null(written.filter(~is_missing(written)))[0].as_py())
        return Finding(distance, change.sentence(f"cells cannot be read, such as {example}"))

    def _levels(self, levels: Levels, cells: pa.Array) -> Finding:
        bins, before = levels.bins(cells), np.array(levels.counts)
        after = np.bincount(bins, minlength=len(before))
        distance, change = self.test.change_of_mix(before, after)
        distance = max(distance, abs(after[-1] / after.sum() - before[-1] / before.sum()))
        unseen = self._unseen(levels, cells.filter(bins == len(levels.names)), len(cells))
        if unseen.cause and not (self.later and self.summary.dependence.advances):
            return replace(unseen, distance=max(distance, unseen.distance))
        if change and self._min_effect > MIN_EFFECT:
            change = self.test.change_of_mix(before, after, self._min_effect)[1]
            if not change:
                return Finding(distance, expected=True)
        if not change:
            return Finding(distance, expected=bool(unseen.cause))
        if change.place == len(levels.names):
            what = "start with a rare word" if self.column.text else "hold a rare level"
            return Finding(distance, change.sentence(f"cells {what}"))
        verb = "start with" if self.column.text else "are"
        level = _quoted(levels.names[change.place])
        return Finding(distance, change.sentence(f"cells {verb} {level}"))

    def _unseen(self, levels: Levels, others: pa.Array, count: int) -> Finding:
        """`others` are the cells, out of `count`, whose level the summary does not list."""
        if not len(others):
            return Finding()
        found = others.value_counts()
        counts, rows = found.field("counts").to_numpy(), (sum(levels.counts), count)
        commonest = _quoted(found.field("values")[int(counts.argmax())].as_py())
        noun = "first word" if self.column.text else "level"
        choices = len(counts) + levels.counts[-1]
        largest = levels.largest_other, counts.max()
        one = self.test.change(largest, rows, rise=True, choices=choices)
        many = self.test.change((levels.counts[-1], len(others)), rows, rise=True)
        if one and (not many or 2 * one.after >= many.after - many.before):
            what = f"the new {noun} {commonest}, which was unseen or rare in training"
            return Finding(one.after - one.before, f"{percent(one.after)} of cells have {what}")
        if many:
            what = f"cells have a {noun} that was unseen or rare, such as {commonest}"
            return Finding(many.after - many.before, many.sentence(what))
        return Finding()

    def _numbers(self, histogram: Histogram, values: Floats) -> Finding:
        distance, change, cause = self._range(histogram, values)
        if self.column.kind == "date":
            return Finding(distance, cause, expected=self.later)
        distance = max(distance, cumulative_distance(histogram, values))
        size = typical_size(values)
        factor = size / histogram.size if size and histogram.size else 1.0
        ratio, min_effect = max(factor, 1 / factor), self._min_effect
        if ratio >= _UNSEASONAL_FACTOR and min_effect < math.inf:
            min_effect = MIN_EFFECT
        shift = self._shift(histogram, values, min_effect)
        if not (change or shift):
            moved = min_effect > MIN_EFFECT and self._shift(histogram, values, MIN_EFFECT)
            return Finding(distance, expected=bool(moved))
        if ratio >= _UNIT_FACTOR and (unit := self._unit(histogram, values, factor)):
            return Finding(distance, unit)
        if shift and (not change or 2 * (change.after - change.before) < distance):
            cause = self._shift_sentence(histogram, shift)
        return Finding(distance, cause)

    def _range(self, histogram: Histogram, values: Floats) -> tuple[float, Change | None, str]:
        """The distance, any real rise of the values beyond an outer edge, and its sentence."""
        before, after = np.array(histogram.counts)[[0, -1]], histogram.count(values)[[0, -1]]
        rows = sum(histogram.counts), len(values)
        distance = float(np.abs(after / rows[1] - before / rows[0]).max())
        if not (change := self.test.change((before, after), rows, rise=True)):
            return distance, None, ""
        high, edge = bool(change.place), histogram.edges[-change.place]
        if self.column.kind != "date":
            return distance, change, change.sentence(self._beyond(edge, above=high))
        example = np.median(values[values > edge] if high else values[values <= edge])
        year, day = np.array([edge - high, example]).astype("datetime64[s]").astype(str)
        what = f"dates are {'after' if high else 'before'} {year[:4]}, such as {day[:10]}"
        return distance, change, change.sentence(what)

    def _shift(self, histogram: Histogram, values: Floats, min_effect: float) -> Change | None:
        """A real change in the share of the values that are below one of the inner edges."""
        below = np.cumsum(histogram.counts)[1:-2], histogram.count(values).cumsum()[1:-2]
        return self.test.change(below, (sum(histogram.counts), len(values)), min_effect=min_effect)

    def _shift_sentence(self, histogram: Histogram, below: Change) -> str:
        above = below.after < below.before
        change = Change(below.place, 1 - below.before, 1 - below.after) if above else below
        return change.sentence(self._beyond(histogram.edges[1 + below.place], above=above))

    def _beyond(self, edge: float, *, above: bool) -> str:
        if self.column.kind == "boolean":
            return f"cells are {'true' if above else 'false'}"
        if self.column.text:
            return f"cells have {'more than' if above else 'at most'} {int(edge):,} characters"
        return f"values are {'above' if above else 'below'} {edge:.12g}"

    def _unit(self, histogram: Histogram, values: Floats, factor: float) -> str:
        """The sentence for a change of unit, if dividing by about this factor undoes the drift."""
        if self.column.text:
            return ""
        power = 10.0 ** round(math.log10(factor))
        near = power != 1 and max(factor / power, power / factor) < _UNIT_FACTOR
        for tried in (power, factor) if near else (factor,):
            restored = values / tried
            moved = self._shift(histogram, restored, self._min_effect)
            if not (moved or self._range(histogram, restored)[1]):
                size = f"{float(f'{max(tried, 1 / tried):.2g}'):,.12g}"
                times = f"{size} times {'as large as' if tried > 1 else 'smaller than'}"
                return f"values are about {times} in training, as after a change of unit"
        return ""


def cumulative_distance(histogram: Histogram, values: Floats) -> float:
    """The Kolmogorov-Smirnov distance, at the histogram's edges."""
    before, after = np.cumsum(histogram.counts), histogram.count(values).cumsum()
    return float(np.abs(after / after[-1] - before / before[-1]).max())


def _quoted(cell: str) -> str:
    return repr(cell if len(cell) <= _QUOTED_LETTERS else f"{cell[: _QUOTED_LETTERS - 3]}...")
