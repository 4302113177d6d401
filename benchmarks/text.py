"""Compare ways to encode text, by LightGBM's validation error on the tables that have some.

    python benchmarks/text.py DATA [--table NAME] [--folds N] [--students]

It reads only the training files. Each design adds its features to the table's other columns, and to
the text as a category where its cells repeat. It also times the encoder, in Python and in ONNX.
`--students` compares ways to augment text instead, by the error of a DANet that LightGBM taught.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import lightgbm
import numpy as np
import pyarrow as pa

from danetune.bundles.onnx_file import run, serialise
from danetune.families import find_family
from danetune.families.contract import FitJob, Step, Teacher
from danetune.families.neural import augmentation
from danetune.features.cache import Cache
from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding
from danetune.features.fold import Encoded, Fold
from danetune.features.graph import Graph
from danetune.features.inputs import Inputs
from danetune.metrics import DEFAULTS, find_metric
from danetune.search.spaces import load_space
from danetune.settings import TableSettings
from danetune.tables.prepare import prepare
from danetune.tables.schema import Column, Schema

TARGETS = {
    "app_reviews": "Positive",
    "used_cars": "selling_price",
    "employee_salaries": "current_annual_salary",
    "videogame_sales": "log_sales",
}
# `score` is fitted to the text alone, and `partial` together with the other columns.
DESIGNS = {
    "length alone": {"length"},
    "128 commonest terms": {"length", "terms"},
    "topics (SVD)": {"length", "topics"},
    "score": {"length", "score"},
    "both scores": {"length", "score", "partial"},
    "both scores and terms": {"length", "score", "partial", "terms"},
    "both scores and topics (kept)": {"length", "score", "partial", "topics"},
}
# The share of an augmented row's texts that are spliced.
SPLICING = {
    "no splicing": lambda _: 0.0,
    "as often as texts are new (kept)": augmentation.unique_share,
    "every text": lambda _: 1.0,
}
STUDENT = {"depth": 2, "width": 2, "epochs": 8, "weight_decay": 0.05, "swap": 0.1, "jitter": 0.1}
TERMS = 128
OPTIONS = {"learning_rate": 0.1, "num_leaves": 16, "min_data_in_leaf": 10, "feature_fraction": 0.5}


def feature_names(encoder: Encoder) -> np.ndarray:
    """What each output is. A text's blocks are its scores, its length and its topics."""
    names: list[str] = []
    seen: list[tuple[str, ...]] = []
    for block in encoder.blocks:
        if block.reads_text:
            kinds = ["score", "partial"], ["length"], ["topics"] * block.width
            names += kinds[seen.count(block.columns)][: block.width]
            seen.append(block.columns)
        else:
            names += ["other"] * block.width
    return np.array(names + ["terms"] * TERMS * len(encoder.texts))


def with_terms(matrix: np.ndarray, encoder: Encoder, rows: pa.Table) -> np.ndarray:
    flags = np.zeros((len(encoder.texts), len(rows), TERMS), np.float32)
    for own, bag in zip(flags, encoder.bags(rows).values(), strict=True):
        present = bag.matrix[:, 1 : TERMS + 1].sign().toarray()[bag.cells]
        own[:, : present.shape[1]] = present
    return np.hstack([matrix[:, : encoder.width], *flags])


def design_errors(fold: Fold, encoded: Encoded) -> list[float]:
    encoder, binary = encoded.encoder, bool(fold.info.target.classes)
    train = with_terms(encoded.train, encoder, pa.concat_tables(fold.train_rows()))
    valid = with_terms(encoded.valid, encoder, rows := pa.concat_tables(fold.valid_rows()))
    options = OPTIONS | {"objective": "binary" if binary else "l2", "verbosity": -1, "max_bin": 63}
    labels, errors = encoder.standardise_target(encoded.labels.y, rows), []
    for design in DESIGNS.values():
        used = np.isin(feature_names(encoder), ["other", *design])
        booster = lightgbm.train(
            options | {"num_threads": 1},
            lightgbm.Dataset(train[:, used], np.array(encoded.train[:, -2])),
            500,
            [lightgbm.Dataset(valid[:, used], labels)],
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )
        predicted = np.asarray(booster.predict(valid[:, used], num_threads=1))
        if binary:
            errors.append(1 - find_metric("auc")(encoded.labels, np.c_[1 - predicted, predicted]))
        else:
            errors.append(find_metric("rmse")(encoded.labels, encoder.restore_target(predicted)))
    return errors


def last_step(name: str, fold: Fold, teacher: Teacher | None = None) -> Step:
    family, steps = find_family(name), list[Step]()
    space = load_space(family, fold.info)
    params = space.complete(STUDENT if teacher else space.portfolio[0])
    metric = find_metric(DEFAULTS[fold.info.target.task])

    def keep(step: Step) -> bool:
        steps.append(step)
        return True

    family.fit(FitJob(params, fold, metric, teacher=teacher), keep)
    return steps[-1]


def student_errors(fold: Fold) -> list[float]:
    files, errors = last_step("lightgbm", fold).best().files, []
    teacher = Teacher(find_family("lightgbm").load(files, fold.info.target, 1), 1e6)
    for share in SPLICING.values():
        with patch.object(augmentation, "unique_share", share):
            score = last_step("danet", fold, teacher).best_score
        errors.append(1 - score if fold.info.target.classes else score)
    return errors


def seconds(call: Callable[[], object]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def print_speed(encoder: Encoder, rows: pa.Table) -> None:
    """Of the text blocks alone."""
    text = encoder.pruned(np.flatnonzero(feature_names(encoder)[: encoder.width] != "other"))
    schema = Schema(
        columns=tuple(Column(name=name, kind="category", text=True) for name in text.texts)
    )
    graph = Graph()
    saved = serialise(graph, {"x": (text.onnx(Inputs(graph, schema)), [text.width])})
    cells = {name: np.array(rows[name].to_pylist(), object)[:, None] for name in text.texts}
    first = {name: column[:1] for name, column in cells.items()}
    difference = np.abs(run(saved, cells)[0] - text(rows)).max()
    in_onnx = seconds(lambda: run(saved, cells)) - seconds(lambda: run(saved, first))
    print(
        f"  rows a second: {len(rows) / seconds(lambda: text(rows)):,.0f} in Python, "
        f"{len(rows) / in_onnx:,.0f} in ONNX, which differs by {difference:.1g}; "
        f"{len(text.to_bytes()) / 1e6:.1f} MB"
    )


def compare(data: Path, table: str, folds: int, cache: Cache, *, students: bool) -> None:
    settings = TableSettings(table=data / table / "train.parquet", target=TARGETS[table], holdout=0)
    dataset, errors = prepare(settings, seed=0), []
    print(f"{table}: {', '.join(dataset.info.features.names('text'))}")
    for number in range(folds):
        fold, began = Fold(dataset.info, dataset.shards, cache, number), time.process_time()
        encoded = fold.encoded(Encoding(statistics="ordered", counts=True))
        took = time.process_time() - began
        errors.append(student_errors(fold) if students else design_errors(fold, encoded))
    for name, error in zip(SPLICING if students else DESIGNS, np.mean(errors, axis=0), strict=True):
        print(f"  {name:34}{error:12.5g}")
    if not students:
        print(f"  {took:.1f} s to fit and encode a fold")
        print_speed(encoded.encoder, pa.concat_tables(fold.train_rows()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with TABLE/train.parquet for each table")
    parser.add_argument("--table", choices=TARGETS, action="append")
    parser.add_argument("--folds", type=int, default=3, choices=range(1, 6))
    parser.add_argument("--students", action="store_true")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        for table in arguments.table or TARGETS:
            compare(
                arguments.data,
                table,
                arguments.folds,
                Cache(Path(folder)),
                students=arguments.students,
            )


if __name__ == "__main__":
    main()
