"""What each part adds to a run: test errors without it and with it.

Each table gets three runs in OUT: as shipped, with no portfolios, and with DANet's AdamW recipe.
The other parts are ablated from the first run's records. A run that exists is not repeated.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from measuring import watch
from scipy.stats import gmean
from summary import markdown

from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.search.spaces import SHIPPED
from danetune.selection.bags import find_bags
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder

_RECIPE = Path(__file__).parents[1] / "paper/recipe.yaml"
Members = list[tuple[Fit, float]]


def without_portfolios(folder: Path) -> Path:
    """The shipped spaces. Each family then starts from its defaults, and runs on every table."""
    folder.mkdir(exist_ok=True)
    for path in SHIPPED.glob("*.yaml"):
        keys = yaml.safe_load(path.read_text())
        keys["default"].pop("first", None)
        (folder / path.name).write_text(yaml.safe_dump(keys, sort_keys=False))
    return folder


def error(board: Leaderboard, members: Members) -> float:
    """The test error of the members' weighted mean, before calibration."""
    journal = board.journal
    blend = sum(weight * journal.predictions(fit.model)["test"] for fit, weight in members)
    score = journal.metric(board.labels["test"], np.asarray(blend))
    return 1 - score if journal.metric.name == "auc" else score


def best_danet(board: Leaderboard, *, distilled: bool) -> float:
    """The test error of the best direct fit, or the best student, as it is shipped."""
    journal = board.journal
    for bag in find_bags(journal.fits.values(), journal.metric, journal.table):
        if bag.base.family == "danet" and bool(bag.base.teachers) == distilled:
            return error(board, [(bag.refit or bag.base, 1.0)])
    return np.nan


def parts(shipped: Leaderboard, no_portfolio: Leaderboard, adamw: Leaderboard) -> dict[str, tuple]:
    """Each part's errors, without it and with it."""
    best, single = shipped.entries()[0], [(shipped.leaders()[0].fit, 1.0)]
    ensemble = shipped.ensemble()
    unbagged = [(bag.base, weight) for bag, weight in ensemble.blend] if ensemble else single
    direct, as_shipped = best_danet(shipped, distilled=False), error(shipped, best.members)
    return {
        "portfolio": (error(no_portfolio, no_portfolio.entries()[0].members), as_shipped),
        "ensemble": (error(shipped, single), error(shipped, unbagged)),
        "bagging": (error(shipped, unbagged), as_shipped),
        "recipe": (best_danet(adamw, distilled=False), direct),
        "distillation": (direct, best_danet(shipped, distilled=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--budget", default="60s")
    args = parser.parse_args()
    catalog = {t["name"]: t for t in json.loads((args.data / "catalog.json").read_text())}
    args.out.mkdir(parents=True, exist_ok=True)
    variants = {
        "shipped": [],
        "bare": ["--search-spaces", str(without_portfolios(args.out / "spaces"))],
        "adamw": ["--config", str(_RECIPE), "--set", "danet.periodic=3"],
    }

    def run(table: str, variant: str) -> Leaderboard:
        folder, files = args.out / f"{table}-{variant}", args.data / table
        command = [sys.executable, "-m", "danetune", "tune", f"{files}/train.parquet"]
        command += ["--test", f"{files}/test.parquet", "--budget", args.budget]
        command += ["--target", catalog[table]["target"], "--task", catalog[table]["task"]]
        command += ["--out", str(folder), *variants[variant]]
        if not folder.exists():
            watch(command, Path(f"{folder}.log"))
        return Leaderboard(Journal(Folder.at(str(folder))))

    errors_by_part = pd.DataFrame(
        {t: parts(*(run(t, name) for name in variants)) for t in args.tables}
    )
    cells = errors_by_part.map(lambda errors: "{:.5g} to {:.5g}".format(*errors))
    ratios = errors_by_part.map(lambda errors: errors[1] / errors[0])
    cells["ratio"] = [f"{gmean(row, nan_policy='omit'):.3f}" for row in ratios.to_numpy()]
    print(markdown(cells))


if __name__ == "__main__":
    main()
