"""Retrain a run on its own rows and on a tenth of them, and compare the results with it.

RUN is a finished run of one Parquet table, such as one of the suite's. TEST has labelled rows that
it has not seen. The new runs are written to OUT, and any that is there already is kept.
Errors and seconds are given as ratios to the first run's.
"""

import argparse
import io
import subprocess
import sys
from pathlib import Path

import pandas as pd

from danetune.runs.journal import Journal, read_info
from danetune.storage import Folder

MODELS = ("best", "danet")


def danetune(*arguments: object) -> str:
    command = [sys.executable, "-m", "danetune", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def compared(first: Path, second: Path, test: Path) -> pd.Series:
    """The row of the metric that decides."""
    return pd.read_csv(io.StringIO(danetune("compare", first, second, test, "--csv"))).iloc[0]


def retrained(old: Journal, table: Path, out: Path, test: Path) -> dict[str, object]:
    run = Path(old.folder.path)
    if not out.exists():
        danetune("retrain", run, table, "--out", out)
    seconds = read_info(Folder.at(out)).seconds
    row: dict[str, object] = {"seconds": seconds, "time": round(seconds / old.info.seconds, 2)}
    for name in MODELS:
        found = compared(run / "models" / name, out / "models" / name, test)
        ratio = old.metric.error(found["second"]) / old.metric.error(found["first"])
        row |= {f"{name}_error": round(float(ratio), 3), f"{name}_better": found["better"]}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "test", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    old = Journal(Folder.at(args.run))
    table, tenth = Path(old.info.settings.tables[0].table), args.out / "tenth.parquet"
    args.out.mkdir(parents=True, exist_ok=True)
    pd.read_parquet(table).sample(frac=0.1, random_state=0).to_parquet(tenth, index=False)
    print("same rows:", retrained(old, table, args.out / "same", args.test), flush=True)
    print("a tenth:", few := retrained(old, tenth, args.out / "tenth", args.test), flush=True)
    runs = args.run, args.out / "same", args.out / "tenth"
    print("each against itself:", own := [compared(r, r, args.test)["better"] for r in runs])
    if any(few[f"{name}_better"] != "first" for name in MODELS) or set(own) != {"neither"}:
        raise SystemExit("compare must find the tenth worse, and no model worse than itself.")


if __name__ == "__main__":
    main()
