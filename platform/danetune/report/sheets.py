"""A table of results, as CSV and as Markdown. Users' text is escaped in both."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Cell = str | int | float | bool | None


@dataclass(frozen=True)
class Sheet:
    columns: Sequence[str]
    rows: Sequence[Mapping[str, Cell]]

    def only(self, *columns: str) -> "Sheet":
        """These columns, except any that is blank in every row."""
        filled = [name for name in columns if any(shown(row.get(name)) for row in self.rows)]
        return Sheet(filled, self.rows)

    def csv(self) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_csv_safe, self.columns))
        writer.writerows([_csv_safe(row.get(name)) for name in self.columns] for row in self.rows)
        return text.getvalue().encode()

    def markdown(self) -> str:
        body = [[escape(shown(row.get(name))) for name in self.columns] for row in self.rows]
        lines = [list(map(escape, self.columns)), ["---"] * len(self.columns), *body]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def shown(value: Cell) -> str:
    """A value for display: five significant figures, or a whole number if it is large."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, str | bool):
        return printable(str(value))
    return f"{value:,.0f}" if isinstance(value, int) or 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def printable(text: str) -> str:
    """Escapes control characters, which a terminal could otherwise act on."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def escape(text: str) -> str:
    """For Markdown. An underscore inside a word means nothing there, and is left."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _csv_safe(value: Cell) -> Cell:
    """Prefixes a quote to text that a spreadsheet would run as a formula."""
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if re.match(r"\s*[=+\-@]", value) else value)
