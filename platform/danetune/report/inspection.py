"""What `danetune inspect` prints."""

import shlex

from danetune.report.sheets import Cell, Sheet
from danetune.report.summary import describe_target
from danetune.report.terminal import Terminal
from danetune.tables.inspection import Inspection
from danetune.tables.monotone import describe_constraints, describe_reading
from danetune.tables.wording import counted

_MOST_CLASSES = 30


def show_inspection(inspection: Inspection, terminal: Terminal) -> None:
    schema = inspection.features
    size = f"{counted(inspection.rows, 'row')}, {counted(len(schema.columns), 'feature')}"
    terminal.say(f"{inspection.name}: {size}", style="bold")
    rows: list[dict[str, Cell]] = [
        {
            "column": c.name,
            "read as": describe_reading(c),
            "missing": inspection.missing[c.name],
            "why": c.reason,
        }
        for c in schema.columns
    ]
    rows += [{"column": c.name, "read as": "left out", "why": c.reason} for c in schema.left_out]
    if schema.screened_out:
        others = counted(schema.screened_out, "other column")
        rows.append({"column": others, "read as": "left out", "why": "screened out"})
    terminal.show(Sheet(["column", "read as", "missing", "why"], rows))
    if target := inspection.target:
        terminal.say("", f"The target is {target.name!r}. {describe_target(target)}")
        terminal.say(*describe_constraints(schema, target))
        if target.classes:
            counts = sorted(zip(target.labels, target.counts, strict=True), key=lambda c: -c[1])
            balance: list[dict[str, Cell]] = [
                {
                    "class": label,
                    "rows": count,
                    "percent": round(100 * count / sum(target.counts), 1),
                }
                for label, count in counts[:_MOST_CLASSES]
            ]
            terminal.show(Sheet(["class", "rows", "percent"], balance))
            if len(counts) > _MOST_CLASSES:
                terminal.say(f"There are {len(counts) - _MOST_CLASSES:,} rarer classes.")
    cautions = [caution.message for caution in inspection.cautions]
    notices = [notice for notice in inspection.notices if notice not in cautions]
    terminal.say(*filter(None, [inspection.split]), *notices)
    if inspection.codes:
        flags = " ".join(f"--categorical {shlex.quote(name)}" for name in inspection.codes)
        terminal.say(f"If these numbers are codes, pass {flags}", style="yellow")
    terminal.say(*cautions, *inspection.warnings, style="yellow")
