"""A page as plain data. Every string in it is text, and is escaped when the page is rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Tone = Literal["", "good", "bad", "faint"]
Width = Literal["full", "half", "third"]


@dataclass(frozen=True)
class Item:
    """A table's cell.

    order: what it sorts by, which makes it numeric. bar: a share from 0 to 1, drawn beside it.
    colour: of a dot before it. badge: a word after it, in its `tone`.
    footnote: a sign after it, which the table's caption explains.
    """

    text: str = ""
    order: float | None = None
    bar: float | None = None
    colour: str = ""
    badge: str = ""
    tone: Tone = ""
    link: str = ""
    marked: bool = False
    footnote: str = ""


@dataclass(frozen=True)
class Table:
    """Rows past `fold` are hidden until the reader asks for them."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Item | str]]
    width: Width = "full"
    fold: int = 12
    kind = "table"

    def items(self) -> list[list[Item]]:
        return [[Item(c) if isinstance(c, str) else c for c in row] for row in self.rows]

    def figures(self) -> list[bool]:
        """Whether each column is numeric."""
        return [
            any(isinstance(cell, Item) and cell.order is not None for cell in column)
            for column in zip(*self.rows, strict=True)
        ]


@dataclass(frozen=True)
class Chart:
    """`traces` and `layout` are Plotly's, and may hold arrays."""

    title: str
    caption: str
    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    width: Width = "full"
    height: int = 300
    kind = "chart"


@dataclass(frozen=True)
class Heading:
    """A heading for the blocks that follow."""

    title: str
    caption: str
    width: Width = "full"
    kind = "heading"


@dataclass(frozen=True)
class Notes:
    title: str
    caption: str
    sentences: Sequence[str] = ()
    width: Width = "full"
    kind = "notes"


@dataclass(frozen=True)
class Code:
    title: str
    caption: str
    lines: Sequence[str]
    width: Width = "full"
    kind = "code"


Block = Table | Chart | Heading | Notes | Code


@dataclass(frozen=True)
class Chapter:
    """`name` is its one word in the page's menu, and `lead` says what it shows."""

    name: str
    title: str
    lead: Sequence[str]
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    remark: str = ""
    tone: Tone = ""


@dataclass(frozen=True)
class Card:
    role: str
    name: str
    colour: str
    figures: Sequence[Figure]
    remark: str


@dataclass(frozen=True)
class Choice:
    """On a job's index, the answer for one table, whose own page is at `link`."""

    name: str
    link: str
    headline: str
    detail: str
    cautions: Sequence[str]


@dataclass(frozen=True)
class Answer:
    """The first screen. `cautions` come before the paragraphs of `lead`, and `notes` come last."""

    headline: str
    lead: Sequence[str]
    cards: Sequence[Card] = ()
    cautions: Sequence[str] = ()
    notes: Sequence[str] = ()
    choices: Sequence[Choice] = ()


@dataclass(frozen=True)
class Page:
    """`facts` are short phrases about the run, and `footer` gives the library versions.

    `index` is the link from a job's table to the job's own page.
    """

    title: str
    facts: Sequence[str]
    answer: Answer
    chapters: Sequence[Chapter]
    footer: str
    index: str = ""

    @property
    def has_charts(self) -> bool:
        return any(block.kind == "chart" for chapter in self.chapters for block in chapter.blocks)
