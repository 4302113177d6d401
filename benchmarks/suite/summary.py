"""The suite's results as Markdown tables."""

import pandas as pd
from scipy.stats import gmean
from tools import OURS

_COLUMNS = {
    "error": ("Test error: 1 - AUC, log loss or RMSE", "{:.5g}"),
    "seconds": ("Seconds, from the start of the process to its end", "{:.1f}"),
    "own_seconds": ("Seconds on a peer's own clock, which leaves out start-up", "{:.1f}"),
    "gb": ("Peak memory, GB", "{:.2f}"),
    "rows_per_second": ("Rows predicted a second, in batches", "{:,.0f}"),
    "row_ms": ("Milliseconds to predict one row", "{:.3g}"),
    "mb": ("Size of the model, MB", "{:.3g}"),
}


def markdown(frame: pd.DataFrame) -> str:
    lines = [["", *frame.columns], ["---"] * (1 + frame.shape[1]), *frame.itertuples()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summarise(rows: list[dict[str, object]]) -> str:
    results, parts = pd.DataFrame(rows), []
    for column, (title, form) in _COLUMNS.items():
        if column not in results:
            continue
        wide = results.pivot(index="table", columns="tool", values=column)
        wide = wide.dropna(axis=1, how="all")
        parts += [f"### {title}", markdown(wide.map(form.format).where(wide.notna(), "failed"))]
        ours = [tool for tool in wide if tool in OURS]
        ratios = {
            peer: {model: _ratios(wide[model], wide[peer]) for model in ours}
            for peer in wide.columns.difference(ours)
        }
        if ours and ratios:
            caption = "Geometric mean and median of ours / the peer's, where both finished:"
            parts += [caption, markdown(pd.DataFrame(ratios))]
    return "\n\n".join(
        [*parts, f"Overruns, on each tool's own clock: {_overruns(rows) or 'none'}."]
    )


def _ratios(ours: pd.Series, peer: pd.Series) -> str:
    ratios = (ours / peer).dropna()
    return f"{gmean(ratios):.3f}, {ratios.median():.3f}" if len(ratios) else ""


def _overruns(rows: list[dict[str, object]]) -> str:
    took = ((row, row.get("own_seconds", row["seconds"])) for row in rows if row["budget"])
    late = ((row, seconds) for row, seconds in took if seconds > row["budget"])
    return "; ".join(f"{row['tool']} on {row['table']}, {seconds:.1f} s" for row, seconds in late)
