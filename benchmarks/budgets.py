"""Time whole `danetune tune` commands against their budgets, on a folder of tables.

The folder has a catalog.json of names, targets and groups, and a NAME/train.parquet for each.
Each command is told only the target, the group and the budget.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd


def tune(data: Path, table: dict[str, str], budget: int, out: Path) -> dict[str, object]:
    command = [sys.executable, "-m", "danetune", "tune", data / table["name"] / "train.parquet"]
    command += ["--target", table["target"], "--budget", f"{budget}s", "--out", out]
    command += ["--group", table["group"]] if "group" in table else []
    began = time.monotonic()
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - began
    row = {"table": table["name"], "budget": budget, "seconds": round(seconds, 1)}
    row |= {"ratio": round(seconds / budget, 3), "held": seconds <= budget + max(3, budget / 20)}
    if ended.returncode:
        return row | {"error": ended.stderr.strip()}
    trials, board = pd.read_csv(out / "trials.csv"), pd.read_csv(out / "leaderboard.csv")
    row |= {"trials": len(trials), "failed": int((trials.status == "failed").sum())}
    scores = {
        model: float(f"{test:.4g}") for model, test in zip(board.model, board.test, strict=True)
    }
    return row | {"metric": board.metric[0]} | scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="*", help="default: all")
    parser.add_argument("--budgets", nargs="*", type=int, default=[30, 120])
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    arguments = parser.parse_args()
    catalog = json.loads((arguments.data / "catalog.json").read_text())
    with TemporaryDirectory() as scratch:
        for table in catalog:
            if table["name"] in (arguments.tables or [table["name"]]):
                for budget in arguments.budgets:
                    out = (arguments.keep or Path(scratch)) / f"{table['name']}-{budget}"
                    print(tune(arguments.data, table, budget, out), flush=True)


if __name__ == "__main__":
    main()
