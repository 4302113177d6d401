"""The table as it was read and split, and what was noticed about it."""

from collections import Counter

from danetune.report.chapters import formatting
from danetune.report.chapters.subject import Subject
from danetune.report.pages.blocks import Block, Chapter, Item, Notes, Table
from danetune.report.summary import describe_target
from danetune.tables.dataset import TableInfo
from danetune.tables.monotone import describe_reading
from danetune.tables.target import Target
from danetune.tables.wording import counted, listed

_MOST_LISTED = 5000


def data(subject: Subject) -> Chapter:
    table = subject.table
    kinds = Counter(column.read_as for column in table.features.columns)
    read = listed(f"{number:,} read as {kind}" for kind, number in kinds.items())
    lead = [
        f"The target is {table.target.name!r}.",
        describe_target(table.target),
        f"The models learn from {counted(kinds.total(), 'column')}: {read}.",
    ]
    blocks: list[Block] = (
        [Notes("Warnings and notices", "", table.notices)] if table.notices else []
    )
    blocks.append(_splits(table))
    if table.target.counts:
        blocks.append(_balance(table.target))
    return Chapter("Data", "The data", lead, [*blocks, _schema(subject)])


def _splits(table: TableInfo) -> Table:
    parts = {
        "Training": (table.train_rows, "fitting models"),
        "Validation": (table.valid_rows, "model selection"),
        "Test": (table.test_rows, "the final score"),
    }
    total = sum(number for number, _ in parts.values())
    rows = [
        [Item(name), Item(use), formatting.count(number), formatting.share(number / total)]
        for name, (number, use) in parts.items()
    ]
    columns = ["Part", "Used for", "Rows", "Share"]
    return Table("Splits", table.split, columns, rows, "half" if table.target.counts else "full")


def _balance(target: Target) -> Table:
    total = sum(target.counts)
    by_count = sorted(zip(target.labels, target.counts, strict=True), key=lambda pair: -pair[1])
    rows = [
        [Item(label), formatting.count(number), formatting.share(number / total)]
        for label, number in by_count[:_MOST_LISTED]
    ]
    caption = "Among the labelled rows of the table."
    return Table("Classes", caption, ["Class", "Rows", "Share"], rows, "half", fold=4)


def _schema(subject: Subject) -> Table:
    schema, unread = subject.table.features, set(subject.primary_findings.unread)
    rows = [
        [Item(c.name), Item(badge="left out", tone="bad"), Item(c.reason)] for c in schema.left_out
    ]
    if schema.screened_out:
        others = counted(schema.screened_out, "other column")
        rows.append([Item(others), Item(badge="left out", tone="bad"), Item("screened out")])
    rows += [
        [
            Item(c.name, badge="unused by DANet" * (c.name in unread)),
            Item(describe_reading(c)),
            Item(c.reason),
        ]
        for c in schema.columns[:_MOST_LISTED]
    ]
    cut = len(schema.left_out) + len(schema.columns) > _MOST_LISTED
    caption = f"The first {_MOST_LISTED:,}. All are in run.json." if cut else ""
    return Table("Columns", caption, ["Column", "Read as", "Why"], rows[:_MOST_LISTED], fold=14)
