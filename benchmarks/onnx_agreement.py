"""Compare onnxruntime alone with `danetune predict`, on real rows with blanks and unseen levels.

    python benchmarks/onnx_agreement.py BUNDLE ROWS.parquet

The graph's inputs are made with pandas, so no code of danetune stands on that side.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

SPOILED_SHARE = 0.05


def spoiled(rows: pd.DataFrame, kinds: dict[str, str]) -> pd.DataFrame:
    rng, columns = np.random.default_rng(0), {}
    for name, kind in kinds.items():
        blank, unseen = rng.random((2, len(rows))) < SPOILED_SHARE
        cells = (
            rows[name].astype("string").mask(unseen, "new") if kind == "category" else rows[name]
        )
        columns[name] = cells.mask(blank)
    return pd.DataFrame(columns)


def graph_input(cells: pd.Series, kind: str, unit: str | None) -> np.ndarray:
    if kind == "category":
        return cells.fillna("").to_numpy(object)[:, None]
    if kind == "date":
        cells = (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    elif unit:
        cells = pd.to_numeric(cells.astype("string").str.removesuffix(unit), errors="coerce")
    return cells.to_numpy(float, na_value=np.nan)[:, None]


def predict(bundle: Path, rows: pd.DataFrame) -> pd.DataFrame:
    with TemporaryDirectory() as scratch:
        table, out = Path(scratch, "rows.csv"), Path(scratch, "out.parquet")
        rows.to_csv(table, index=False)
        command = [sys.executable, "-m", "danetune", "predict", bundle, table, "--out", out]
        subprocess.run(command, check=True)
        return pd.read_parquet(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("rows", type=Path)
    given = parser.parse_args()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    manifest = json.loads((given.bundle / "manifest.json").read_text())
    columns = manifest["features"]["columns"]
    kinds = {column["name"]: column["kind"] for column in columns}
    rows = spoiled(pd.read_parquet(given.rows), kinds)
    inputs = {c["name"]: graph_input(rows[c["name"]], c["kind"], c.get("unit")) for c in columns}
    outputs = onnxruntime.InferenceSession(given.bundle / "model.onnx").run(None, inputs)
    wanted = predict(given.bundle, rows)
    print(f"{len(rows):,} rows, with columns of {', '.join(sorted(set(kinds.values())))}")
    if manifest["target"]["classes"]:
        difference = np.abs(outputs[1] - wanted.iloc[:, 1:].to_numpy()).max()
        others = int((outputs[0] != wanted.prediction).sum())
        print(f"largest difference: {difference:.2g} in probability; {others} rows change class")
    else:
        difference = np.abs(outputs[0] / wanted.prediction - 1).max()
        print(f"largest difference: {difference:.2g} of the value")


if __name__ == "__main__":
    main()
