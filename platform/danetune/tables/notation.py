"""How a file writes numbers and dates, where a cell alone cannot tell: 1,234 and 01/02/2024."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc

from danetune.errors import InputError
from danetune.settings import ReadOptions
from danetune.tables.cells.dates import order_evidence
from danetune.tables.cells.numbers import decimal_evidence
from danetune.tables.cells.text import is_text, plain
from danetune.tables.readers import Source
from danetune.tables.schema import Column, Kind, Mark, Schema

_FIRST_CELLS = 500
_WITNESSES: dict[Kind, Callable[[pa.Array], tuple[Counter[Any], str | None]]] = {
    "number": decimal_evidence,
    "date": order_evidence,
}


@dataclass
class _Evidence:
    votes: Counter[Any] = field(default_factory=Counter)
    doubtful: str | None = None

    @property
    def verdict(self) -> Any:
        """What nearly all of the telling cells say, or None."""
        return next((way for way, n in self.votes.items() if n >= 0.9 * self.votes.total()), None)


_Survey = tuple[dict[str, _Evidence], _Evidence]
# A file is surveyed once, so that all of its batches are read alike.
_surveys: WeakKeyDictionary[Source, dict[tuple[str, ...], _Survey]] = WeakKeyDictionary()
_surveying = Lock()


class Notation:
    """Settles doubts about `columns` in one file, and notes the answers for the schema.

    `separator` is that of the training file. With no source, the columns' own rules decide.
    """

    def __init__(
        self,
        source: Source | None,
        options: ReadOptions,
        columns: Sequence[Column],
        separator: str | None = None,
    ) -> None:
        self._source, self._options, self._separator = source, options, separator
        self._names = {kind: [c.name for c in columns if c.kind == kind] for kind in _WITNESSES}
        self._answers: dict[str, dict[str, object]] = {}

    def decimal(self, column: Column) -> Mark:
        mark = self._options.decimal or self._find_decimal(column)
        self._answers[column.name] = {"decimal": mark}
        return mark

    def day_first(self, column: Column) -> bool:
        given = self._options.day_first
        first = self._find_order(column) if given is None else given
        self._answers[column.name] = {"day_first": first}
        return bool(first)

    def settled(self, column: Column) -> Column:
        """The column with the rule that was used to read it."""
        return column.model_copy(update=self._answers.get(column.name))

    def settled_schema(self, schema: Schema) -> Schema:
        return schema.model_copy(update={"columns": tuple(map(self.settled, schema.columns))})

    def _find_decimal(self, column: Column) -> Mark:
        # The decimal mark belongs to the file's dialect, so the file outranks the training table.
        own, whole = self._evidence(column)
        mark: Mark | None = own.verdict if own.votes else whole.verdict
        if mark or not own.doubtful or self._source is None:
            return mark or column.decimal or "."
        separator = self._source.separator
        if not own.votes:
            if column.decimal and separator == self._separator:
                return column.decimal
            if separator == "," or (separator is None and "." in own.doubtful):
                return "."
            if separator == ";" and "," in own.doubtful:
                return ","
        raise InputError(
            f"{self._source.name} has {own.doubtful!r} in column {column.name!r}, and does not "
            "show whether that mark is for decimals or thousands. "
            "Give the decimal mark with --decimal . or --decimal ,"
        )

    def _find_order(self, column: Column) -> bool | None:
        """None if it makes no difference, as in a column of New Year's Days."""
        if self._source is None:
            return column.day_first
        own, whole = self._evidence(column)
        where = f"column {column.name!r} of {self._source.name}"
        if column.day_first is not None:
            if own.verdict in (None, column.day_first):
                return column.day_first
            raise InputError(
                f"The dates in {where} have day and month the other way round from the training "
                f"table. If that is meant, give --{'day' if own.verdict else 'month'}-first."
            )
        first: bool | None = own.verdict if own.votes else whole.verdict
        if first is None and own.doubtful:
            raise InputError(
                f"Day and month cannot be told apart in {where}, as in {own.doubtful!r}. "
                "Give --day-first or --month-first."
            )
        if first is None and own.votes:
            raise InputError(
                f"Some dates in {where} put the day first and others the month. "
                "Give --day-first or --month-first."
            )
        return first

    def _evidence(self, column: Column) -> tuple[_Evidence, _Evidence]:
        """What the column shows, and what all columns of its kind do."""
        if self._source is None:
            return _Evidence(), _Evidence()
        with _surveying:
            done = _surveys.setdefault(self._source, {})
            alike = self._names[column.kind]
            key = (column.kind, *(alike if column.name in alike else [*alike, column.name]))
            if key not in done:
                done[key] = _survey(self._source, key[1:], column.kind)
            by_name, whole = done[key]
        return by_name[column.name], whole


def _survey(source: Source, names: Sequence[str], kind: Kind) -> _Survey:
    """Read on until the file has shown its way, and so has each column with a doubtful cell."""
    monitor = {name: _Evidence() for name in names}
    for batch in source.batches(list(names)):
        for name, evidence in monitor.items():
            if not evidence.votes and is_text(cells := plain(batch[name])):
                _witness(evidence, cells, kind)
        found = monitor.values()
        if any(e.votes for e in found) and not any(e.doubtful and not e.votes for e in found):
            break
    return monitor, _Evidence(sum((evidence.votes for evidence in monitor.values()), Counter()))


def _witness(evidence: _Evidence, cells: pa.Array, kind: Kind) -> None:
    for some in (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:]):
        votes, doubtful = _WITNESSES[kind](pc.unique(some))
        evidence.votes += votes
        evidence.doubtful = evidence.doubtful or doubtful
        if votes.total() >= 10:
            return
