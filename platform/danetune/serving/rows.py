"""From a request's JSON to rows of plain cells, under the model's names for the columns."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import pyarrow as pa

from danetune.bundles.scorer import Scorer
from danetune.errors import InputError
from danetune.serving.errors import RequestError
from danetune.tables.names import match_columns
from danetune.tables.readers.source import InMemory

Cell = str | int | float | bool | None
Row = dict[str, Cell]

# Characters in a cell outside a text column. The readers cache such cells, and quote them.
MAX_CELL = 4096
_MAX_DIGITS = 400
_SHAPE = 'Send {"rows": [{"column": value, ...}, ...]}.'
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN = {int, float, bool, type(None)}


@dataclass(frozen=True)
class _Invalid:
    """Stands for a value that the parser refuses, until its row and column are known."""

    reason: str


@dataclass(frozen=True)
class _Repeats:
    """Stands for an object that has this key more than once."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | _Repeats:
    if len(found := dict(pairs)) == len(pairs):
        return found
    return _Repeats(Counter(key for key, _ in pairs).most_common(1)[0][0])


def _integer(digits: str) -> int | _Invalid:
    if len(digits) > _MAX_DIGITS:
        return _Invalid(f"The number has over {_MAX_DIGITS} digits. Send a code as a string.")
    return int(digits)


def _constant(word: str) -> _Invalid:
    return _Invalid(f"{word} is not JSON. Send null for a missing value.")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer, parse_constant=_constant)


def parse_rows(body: bytes, max_rows: int) -> list[object]:
    """The request's list of rows. `RowReader` checks each of them."""
    try:
        request = _DECODER.decode(body.decode("utf-8-sig"))
    except RecursionError:
        message = f"The body is nested too deeply. {_SHAPE}"
        raise RequestError(message, HTTPStatus.BAD_REQUEST) from None
    except ValueError as error:
        message = f"The body is not JSON in UTF-8 ({error}). {_SHAPE}"
        raise RequestError(message, HTTPStatus.BAD_REQUEST) from None
    if isinstance(request, _Repeats):
        raise RequestError(f"The body has the key {request.key!r} more than once. {_SHAPE}")
    if not isinstance(request, dict) or not isinstance(rows := request.pop("rows", None), list):
        raise RequestError(f'The body has no list of "rows". {_SHAPE}')
    if request:
        raise RequestError(f'The body may have only "rows", and not {next(iter(request))!r}.')
    if not rows:
        raise RequestError('"rows" is empty. Send at least one row.')
    if len(rows) > max_rows:
        raise RequestError(
            f"The request has {len(rows):,} rows, and the limit is {max_rows:,}. Send them in "
            "several requests, or start the server with a higher --max-request-rows.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )
    return rows


class RowReader:
    """Checks the rows of one request, and keeps the columns that the model reads."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._matches: dict[tuple[str, ...], dict[str, str]] = {}
        self.notices: dict[str, None] = {}

    def __call__(self, row: object, index: int) -> Row:
        if isinstance(row, _Repeats):
            raise RequestError("The row has this key more than once.", row=index, column=row.key)
        if not isinstance(row, dict):
            raise RequestError(f"A row must be an object. {_SHAPE}", row=index)
        try:
            cells = {name: row[name] for name in self._scorer.needed}
        except KeyError:
            if (keys := tuple(row)) not in self._matches:
                self._matches[keys] = self._match(keys, index)
            cells = {name: row[key] for name, key in self._matches[keys].items()}
        for name, cell in cells.items():
            if type(cell) not in _PLAIN and (fault := self._fault(cell, name)):
                raise RequestError(fault, row=index, column=name)
        return cells

    def _fault(self, cell: object, name: str) -> str | None:
        if isinstance(cell, _Invalid):
            return cell.reason
        if not isinstance(cell, str):
            return "A cell must be a number, a string, true, false or null, and not nested."
        if len(cell) > MAX_CELL and name not in self._scorer.manifest.features.names("text"):
            return f"The cell has over {MAX_CELL:,} characters, as only one of text may."
        if not cell.isascii() and _SURROGATE.search(cell):
            return "The string has half of a surrogate pair, so it is not valid Unicode."
        return None

    def _match(self, keys: tuple[str, ...], index: int) -> dict[str, str]:
        """The key for each needed column, matched as the names in a table's header are."""
        manifest, needed = self._scorer.manifest, self._scorer.needed
        features = manifest.features.names()
        known = [manifest.target.name, *(column.name for column in manifest.features.left_out)]
        names = [key for key in keys if len(key) <= MAX_CELL and not _SURROGATE.search(key)]
        # A table whose one row repeats its header shows which key was taken for which column.
        header, absent = pa.table({name: [name] for name in names or known[:1]}), None
        try:
            written = InMemory("the row", header)
            source = match_columns(written, (), features, known)
            if absent := next((name for name in needed if name not in source.columns), None):
                match_columns(written, needed, features, known)
        except InputError as error:
            advice = " Send null for a missing value." if absent else ""
            raise RequestError(f"{error}{advice}", row=index, column=absent) from None
        self.notices |= dict.fromkeys(source.notices)
        return {name: cells[0] for name, cells in source.read(needed).to_pydict().items()}
