"""Small seeded tables with a known signal, typed and split without any file."""

import numpy as np
import pyarrow as pa

from danetune.features.cache import Cache
from danetune.features.fold import Fold
from danetune.tables.dataset import FOLD, LABEL, ROW, TEST, TRAIN, TableInfo
from danetune.tables.schema import Column, Schema
from danetune.tables.target import Target


def mixed_columns(rows=600, task="binary", seed=0):
    """Numbers, blanks and two categories, and a label that depends on all but `noise`."""
    rng = np.random.default_rng(seed)
    x, y, noise = rng.normal(size=(3, rows))
    colour, shop = rng.integers(3, size=rows), rng.integers(20, size=rows)
    blank = rng.random(rows) < 0.1
    signal = 2 * x + np.where(blank, 2, y) + colour + 2 * (shop % 2) + rng.normal(0, 0.4, rows)
    cuts = {"binary": [0.5], "multiclass": [1 / 3, 2 / 3]}.get(task)
    label = 1000 + 50 * signal if cuts is None else np.quantile(signal, cuts).searchsorted(signal)
    columns = {
        "x": x,
        "y": np.where(blank, np.nan, y),
        "noise": noise,
        "colour": np.array(["red", "", "None"])[colour],
        "shop": np.char.add("s", shop.astype(str)),
    }
    return columns, label


def reviews(rows=900, seed=0):
    """Sentences in mixed case with punctuation, and a label that two of their words decide."""
    rng = np.random.default_rng(seed)
    fillers = ["the", "app", "is", "a", "game", "i", "use", "it", "on", "my", "phone", "café"]
    good, negated = rng.random((2, rows)) < [[0.5], [0.25]]
    texts = []
    for is_good, is_negated in zip(good, negated, strict=True):
        verdict = rng.choice(["great", "useful"] if is_good else ["awful", "broken"])
        verdict = rng.choice([verdict, verdict.upper(), verdict.title()])
        words = list(rng.choice(fillers, rng.integers(5, 12)))
        phrase = "not " * int(is_negated) + verdict + rng.choice(["", "!!", ",", "...", ")"])
        words.insert(rng.integers(len(words)), phrase)
        texts.append(" ".join([*words, "".join(rng.choice(list("abcdefgh"), 7))]))
    return np.array(texts), (good != negated).astype(int)


def typed(columns):
    return pa.table(
        {
            name: pa.array(values).dictionary_encode()
            if np.asarray(values).dtype.kind == "U"
            else pa.array(np.asarray(values, float))
            for name, values in columns.items()
        }
    )


def make_fold(
    folder, columns, label, task="binary", *, roles=None, classes=None, shards=2, text=()
):
    """Of every five rows, the fourth validates and the fifth tests, unless `roles` has FOLD."""
    rows = typed(columns)
    kinds = ["category" if pa.types.is_dictionary(t) else "number" for t in rows.schema.types]
    rows = pa.table({n: rows[n].cast(pa.string()) if n in text else rows[n] for n in columns})
    schema = Schema(
        columns=[
            Column(name=n, kind=k, text=n in text) for n, k in zip(columns, kinds, strict=True)
        ]
    )
    numbers = np.arange(len(rows))
    split = np.array([TRAIN, TRAIN, TRAIN, 0, TEST], np.int8)[numbers % 5]
    roles = {ROW: numbers, LABEL: np.asarray(label, float), FOLD: split} | (roles or {})
    for name, values in roles.items():
        rows = rows.append_column(name, pa.array(values))
    count = 0 if task == "regression" else classes or int(max(label)) + 1
    positive = 1 if task == "binary" else None
    info = TableInfo(
        name="made",
        features=schema,
        target=Target(name="label", task=task, classes=tuple(range(count)), positive=positive),
        train_rows=int((roles[FOLD] == TRAIN).sum()),
        valid_rows=int((roles[FOLD] == 0).sum()),
        test_rows=int((roles[FOLD] == TEST).sum()),
        split="By position.",
        fingerprint=str(hash(rows.to_pandas().to_csv())),
    )
    size = -(-len(rows) // shards)
    pieces = [rows.slice(start, size) for start in range(0, len(rows), size)]
    return Fold(info, [lambda piece=piece: piece for piece in pieces], Cache(folder / "cache"))


def mixed_fold(folder, task="binary", rows=600):
    return make_fold(folder, *mixed_columns(rows, task), task)
