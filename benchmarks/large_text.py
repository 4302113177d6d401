"""Run the default search under a budget, on a long synthetic table with a column of text.

    python benchmarks/large_text.py [--rows 1000000] [--budget 3m]

A text has 30 words on average, from 50,000 with Zipf's frequencies. Memory is measured as in
`large_table.py`. The test AUCs stand beside the best possible, and the best without the text.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from large_table import node_bytes
from pyarrow import parquet
from sklearn.metrics import roc_auc_score

import danetune

WORDS, MEAN_WORDS, NUMBERS, GROUP_ROWS, TEST_ROWS = 50_000, 30, 5, 50_000, 20_000


class Source:
    """The label's logit is a sum of the words' effects and of the numbers."""

    def __init__(self) -> None:
        self.rng = rng = np.random.default_rng(0)
        letters = np.array(list(ascii_lowercase))
        words = ["".join(rng.choice(letters, length)) for length in rng.integers(2, 10, WORDS)]
        self.spellings = pa.array([s for w in words for s in (w, w.title(), f"{w},", f"{w}.")])
        shares = 1 / np.arange(1, WORDS + 1)
        self.shares = shares / shares.sum()
        self.effects = rng.normal(size=WORDS) * (rng.random(WORDS) < 0.2) * (self.shares < 0.005)

    def rows(self, count: int) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """Also gives the logits, and their part that is due to the numbers."""
        rng = self.rng
        offsets = np.append(0, (1 + rng.poisson(MEAN_WORDS - 1, count)).cumsum())
        words = rng.choice(WORDS, offsets[-1], p=self.shares)
        forms = rng.choice(4, len(words), p=[0.8, 0.1, 0.05, 0.05])
        lists = pa.ListArray.from_arrays(offsets, self.spellings.take(4 * words + forms))
        x = rng.normal(size=(NUMBERS, count))
        numeric = 0.5 * x.sum(axis=0)
        logits = np.add.reduceat(self.effects[words], offsets[:-1]) + numeric
        columns = {f"x{n}": column for n, column in enumerate(x)}
        columns |= {"text": pc.binary_join(lists, " "), "y": logits > rng.logistic(size=count)}
        return pa.table(columns), logits, numeric


def tune(table: Path, out: Path, budget: str) -> str:
    command = [sys.executable, "-m", "danetune", "tune", str(table), "--target", "y"]
    began, peak = time.monotonic(), 0
    with subprocess.Popen([*command, "--out", str(out), "--budget", budget]) as process:
        while process.poll() is None:
            peak = max(peak, node_bytes(process.pid))
            time.sleep(0.5)
    if process.returncode:
        sys.exit(f"The run ended with {process.returncode}.")
    return f"{time.monotonic() - began:.0f} s, peak {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--budget", default="3m")
    parser.add_argument("--out", type=Path, help="keep the run in this folder")
    arguments, source = parser.parse_args(), Source()
    test, logits, numeric = source.rows(TEST_ROWS)
    with TemporaryDirectory() as folder:
        table, out = Path(folder, "table.parquet"), arguments.out or Path(folder, "run")
        with parquet.ParquetWriter(table, test.schema) as writer:
            for start in range(0, arguments.rows, GROUP_ROWS):
                writer.write_table(source.rows(min(GROUP_ROWS, arguments.rows - start))[0])
        print(f"{arguments.rows:,} rows: {tune(table, out, arguments.budget)}")
        scores = {"the true logit": logits, "the numbers alone": numeric}
        for name in ("models/best", "models/danet"):
            scores[name] = np.asarray(danetune.load(out / name).predict_proba(test))[:, 1]
        for name, score in scores.items():
            print(f"  {name:20}AUC {roc_auc_score(test['y'].to_numpy(), score):.4f}")


if __name__ == "__main__":
    main()
