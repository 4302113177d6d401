"""What `danetune drift` flags in each table's test file, and which planted faults it names.

DATA has a catalog.json, and NAME/train.parquet and test.parquet for each table. RUNS has the
suite's runs, as NAME-danetune-60. Without it nothing is fitted, and only the columns are checked.
Each fault is planted in every column that can have it.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import danetune
from danetune.bundles.manifest import SUMMARIES, read_manifest
from danetune.monitoring.drift import check_columns
from danetune.monitoring.sampling import read_sample
from danetune.settings import ReadOptions, TableSettings
from danetune.storage import Folder
from danetune.tables.prepare import prepare
from danetune.tables.readers import open_table
from danetune.tables.schema import Schema

NEW_LEVEL, NEW_SHARE, FACTOR = "Planted", 0.1, 1000
# Gives the cause of each row of `drift` that is flagged.
Check = Callable[[pd.DataFrame], dict[str, str]]


def from_run(run: Path) -> tuple[Check, Schema, int]:
    model, bundle = danetune.load(run), run / "models/best"

    def check(rows: pd.DataFrame) -> dict[str, str]:
        found = danetune.drift(model, rows)
        return {c.column: c.cause for c in (*found.columns, found.predictions) if c and c.cause}

    schema = read_manifest(Folder.at(bundle)).features
    return check, schema, (bundle / SUMMARIES).stat().st_size


def from_file(path: Path, table: dict) -> tuple[Check, Schema, int]:
    keys = {key: table[key] for key in ("target", "task", "group", "time") if key in table}
    dataset, options = prepare(TableSettings(table=path, holdout=0, **keys), seed=0), ReadOptions()
    summaries, schema = dataset.summaries, dataset.info.features

    def check(rows: pd.DataFrame) -> dict[str, str]:
        sample = read_sample(open_table(rows, options), schema, options, summaries.group_rows)
        return {name: f.cause for name, f in check_columns(summaries, sample).items() if f.cause}

    return check, schema, len(summaries.to_bytes())


def planted(check: Check, schema: Schema, test: pd.DataFrame) -> dict[str, tuple[list, list]]:
    """For each fault, the columns that have it, and those whose cause does not name it."""
    numbers = [n for n in schema.names("number", "exposure") if test[n].dtype.kind in "iuf"]
    levels = schema.names("category", "text")
    chosen = np.random.default_rng(0).random(len(test)) < NEW_SHARE
    scaled = check(test.assign(**{name: test[name] * float(FACTOR) for name in numbers}))
    new = check(
        test.assign(**{n: test[n].astype("string").mask(chosen, NEW_LEVEL) for n in levels})
    )
    blank = {}
    # In two halves, so that no row is wholly blank.
    for names in (schema.names()[::2], schema.names()[1::2]):
        causes = check(test.assign(**{name: test[name].where(test.index < 0) for name in names}))
        blank |= {name: causes.get(name, "") for name in names}
    faults = {
        "unit": (numbers, scaled, "change of unit"),
        "new level": (levels, new, NEW_LEVEL.lower()),
        "blank": (schema.names(), blank, "100% of cells are blank"),
    }
    return {
        fault: (
            names,
            [(n, causes.get(n)) for n in names if words not in causes.get(n, "").lower()],
        )
        for fault, (names, causes, words) in faults.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="?")
    parser.add_argument("--tables", nargs="+", help="default: all, or all that have a run")
    args, notes = parser.parse_args(), []
    print("| table | test rows | flagged | unit | new level | blank | kB | seconds |")
    print("| --- " * 8 + "|")
    for table in json.loads((args.data / "catalog.json").read_text()):
        name, files = table["name"], args.data / table["name"]
        run = args.runs and args.runs / f"{name}-danetune-60"
        if (args.tables and name not in args.tables) or (run and not run.exists()):
            continue
        check, schema, size = from_run(run) if run else from_file(files / "train.parquet", table)
        test, began = pd.read_parquet(files / "test.parquet"), time.perf_counter()
        flagged, seconds = check(test), time.perf_counter() - began
        notes += [f"{name}, flagged: {column}: {cause}" for column, cause in flagged.items()]
        cells = [f"`{name}`", f"{len(test):,}", str(len(flagged))]
        for fault, (names, missed) in planted(check, schema, test).items():
            cells.append(f"{len(names) - len(missed)} of {len(names)}" if names else "")
            notes += [f"{name}, {fault} not named: {n}: {cause or 'ok'}" for n, cause in missed[:5]]
        print(f"| {' | '.join(cells)} | {size / 1000:.1f} | {seconds:.1f} |", flush=True)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
