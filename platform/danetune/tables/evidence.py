"""Scan a file for the cells that show its decimal mark and its order of day and month."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc

from danetune.tables.cells.amounts import amount_evidence
from danetune.tables.cells.dates import order_evidence
from danetune.tables.cells.numbers import POINT_OR_THOUSANDS
from danetune.tables.cells.text import is_text, plain
from danetune.tables.readers import Source
from danetune.tables.readers.excerpt import Excerpt, Outline, UnscannedError
from danetune.tables.readers.mixed import by_type
from danetune.tables.readers.source import FRACTIONAL
from danetune.tables.schema import Kind

_FIRST_CELLS = 500
_VOTE_COUNTERS: dict[Kind, Callable[[pa.Array], tuple[Counter[Any], str | None]]] = {
    "number": amount_evidence,
    "date": order_evidence,
}


@dataclass
class Evidence:
    """`votes` counts the cells that fit only one notation. `ambiguous` is a cell that fits both.

    Only strings count. In a mixed column, `stored` has the text of the numbers that would look
    ambiguous, such as the float 1.234.
    """

    votes: Counter[Any] = field(default_factory=Counter)
    ambiguous: str | None = None
    stored: set[str] = field(default_factory=set)

    @property
    def consensus(self) -> Any:
        """The notation that has at least 90% of the votes, or None."""
        return next(
            (notation for notation, n in self.votes.items() if n >= 0.9 * self.votes.total()), None
        )


# By column, and for all of them together.
Scan = tuple[dict[str, Evidence], Evidence]
# Each file is scanned once, so that all of its batches are parsed the same way.
_scans: WeakKeyDictionary[Source, dict[tuple[str, ...], Scan]] = WeakKeyDictionary()
_mixed: WeakKeyDictionary[Source, dict[str, Evidence]] = WeakKeyDictionary()
_lock = RLock()


def with_scan(outline: Outline, source: Source, needed: UnscannedError) -> Outline:
    """The outline of `source`, with the evidence that one of its excerpts lacked."""
    kind, *names = needed.args
    return replace(outline, scans={**outline.scans, needed.args: _scan(source, names, kind)})


def shared_scan(source: Source, names: Sequence[str], kind: Kind) -> Scan:
    if isinstance(source, Excerpt):
        scan: Scan = source.scan((kind, *names))
        return scan
    with _lock:
        scans, key = _scans.setdefault(source, {}), (kind, *names)
        if key not in scans:
            scans[key] = _scan(source, names, kind)
        return scans[key]


def mixed_columns(source: Source) -> dict[str, Evidence]:
    """The evidence of the decimal mark in each column of `Source.mixed_values`."""
    with _lock:
        if source not in _mixed:
            found: dict[str, Evidence] = {}
            for name, cells in source.mixed_values():
                evidence = found.setdefault(name, Evidence())
                numbers = (str(cell) for cell in cells if isinstance(cell, FRACTIONAL))
                evidence.stored.update(filter(POINT_OR_THOUSANDS.fullmatch, numbers))
                strings = [cell for cell in cells if isinstance(cell, str)]
                if strings and not evidence.votes:
                    _add_votes(evidence, pa.array(strings, pa.string()), "number")
            _mixed[source] = found
        return _mixed[source]


def read_mixed_as_text(source: Source) -> None:
    """As a run of format 1 did, which can then be resumed."""
    with _lock:
        _mixed[source] = {}


def _scan(source: Source, names: Sequence[str], kind: Kind) -> Scan:
    """Read batches until some column has votes, and so has each with an ambiguous cell."""
    mixed = mixed_columns(source) if kind == "number" else {}
    by_name = {name: mixed.get(name) or Evidence() for name in names}
    others = {name: evidence for name, evidence in by_name.items() if name not in mixed}
    for batch in source.batches(list(others)) if others else ():
        for name, evidence in others.items():
            if not evidence.votes:
                for cells in filter(is_text, map(plain, by_type(batch[name]))):
                    _add_votes(evidence, cells, kind)
        seen = others.values()
        if any(e.votes for e in seen) and not any(e.ambiguous and not e.votes for e in seen):
            break
    return by_name, Evidence(sum((evidence.votes for evidence in by_name.values()), Counter()))


def _add_votes(evidence: Evidence, cells: pa.Array, kind: Kind) -> None:
    for chunk in (cells[:_FIRST_CELLS], cells[_FIRST_CELLS:]):
        votes, ambiguous = _VOTE_COUNTERS[kind](pc.unique(chunk))
        evidence.votes += votes
        evidence.ambiguous = evidence.ambiguous or ambiguous
        if votes.total() >= 10 or len(cells) <= _FIRST_CELLS:
            return
