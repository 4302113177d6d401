"""The test error of both delivered models against the budget, as a table and a plot.

DATA is as for run.py. Each result is a file in OUT, so running the same command again resumes.
With --release, that checkout runs too, at the --release-budgets.
"""

import argparse
import json
import os
import sys
from itertools import product
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from run import default_timeout, results_of
from scipy.stats import gmean
from summary import markdown
from tools import Case

CURRENT, RELEASE = "current", "release"


def measured(args: argparse.Namespace, code: str, budgets: list[int]) -> list[dict[str, object]]:
    catalog = {t["name"]: t for t in json.loads((args.data / "catalog.json").read_text())}
    rows = []
    for seed, budget, name in product(range(args.seeds), budgets, args.tables):
        (folder := args.out.resolve() / f"{code}-{seed}").mkdir(parents=True, exist_ok=True)
        target, task = catalog[name]["target"], catalog[name]["task"]
        model = folder / f"{name}-danetune-{budget}"
        case, flags = (
            Case(str(args.data), name, target, task, budget, str(model)),
            [f"--seed={seed}"],
        )
        results = results_of("danetune", case, sys.executable, flags, default_timeout(budget))
        rows += [row | {"code": code} for row in results]
    return rows


def mean_errors(rows: list[dict[str, object]]) -> pd.DataFrame:
    """The geometric mean over seeds. Rows are tables, and columns are (model, code, budget)."""
    columns = ["tool", "code", "budget"]
    return pd.DataFrame(rows).pivot_table("error", "table", columns, aggfunc=gmean)


def relative(errors: pd.DataFrame) -> pd.DataFrame:
    """Over the same model's error with the current code and the shortest budget."""
    first = {model: errors[model, CURRENT].iloc[:, 0] for model in errors.columns.unique("tool")}
    return errors.apply(lambda column: column / first[column.name[0]])


def summarise(errors: pd.DataFrame) -> str:
    ratios, parts = relative(errors), []
    for model in errors.columns.unique("tool"):
        cells = errors[model].map("{:.5g}".format)
        cells.loc["ratio, geometric mean"] = ratios[model].apply(gmean).map("{:.3f}".format)
        cells.loc["ratio, median"] = ratios[model].median().map("{:.3f}".format)
        cells.columns = [f"{code}, {budget} s" for code, budget in cells.columns]
        parts += [f"### {model}", markdown(cells)]
    return "\n\n".join(parts)


def plot(errors: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(3.6 * len(errors), 3.2), layout="constrained")
    panels = figure.subplots(1, len(errors), squeeze=False)[0]
    budgets = sorted(errors.columns.unique("budget"))
    for axes, (table, own) in zip(panels, errors.iterrows(), strict=True):
        for (model, code), line in own.groupby(level=["tool", "code"]):
            colour, style = (
                "C0" if model == "models/best" else "C1",
                "o-" if code == CURRENT else "x",
            )
            label = model if code == CURRENT else f"{model}, {code}"
            axes.plot(line.index.get_level_values("budget"), line, style, color=colour, label=label)
        axes.set(title=table, xscale="log", xlabel="budget in minutes")
        axes.set_xticks(budgets, [f"{budget / 60:g}" for budget in budgets])
        axes.xaxis.set_minor_locator(NullLocator())
    panels[0].set_ylabel("test error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tables", nargs="+", required=True)
    parser.add_argument("--budgets", nargs="+", type=int, default=[60, 300, 1200], help="seconds")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--release", type=Path, metavar="CHECKOUT")
    parser.add_argument("--release-budgets", nargs="+", type=int, help="default: --budgets")
    parser.add_argument("--plot", type=Path, help="default: OUT/errors.png")
    args = parser.parse_args()
    rows = measured(args, CURRENT, args.budgets)
    if args.release:
        with patch.dict(os.environ, PYTHONPATH=str(args.release.resolve() / "platform")):
            rows += measured(args, RELEASE, args.release_budgets or args.budgets)
    print(summarise(errors := mean_errors(rows)))
    plot(errors, args.plot or args.out / "errors.png")


if __name__ == "__main__":
    main()
