"""A run's result as a notebook shows it. Users' text is escaped."""

from collections.abc import Iterable
from html import escape

from danetune.report.sheets import Cell, shown
from danetune.report.summary import Section


def notebook_html(heading: str, sections: Iterable[Section]) -> str:
    parts = [_tag("p", heading)]
    for section in sections:
        sheet = section.sheet
        body = "".join(_row("td", map(row.get, sheet.columns)) for row in sheet.rows)
        parts += [
            _tag("h4", section.title),
            *(_tag("p", f"Caution: {caution}") for caution in section.cautions),
            f"<table><thead>{_row('th', sheet.columns)}</thead><tbody>{body}</tbody></table>",
            *(_tag("p", sentence) for sentence in section.sentences),
        ]
    # A notebook would otherwise set whatever lies between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(tag: str, cells: Iterable[Cell]) -> str:
    return f"<tr>{''.join(_tag(tag, cell) for cell in cells)}</tr>"


def _tag(name: str, content: Cell) -> str:
    return f"<{name}>{escape(shown(content))}</{name}>"
