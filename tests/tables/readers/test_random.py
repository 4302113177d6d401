"""Random tables in random dialects read back the same, and damaged files are refused cleanly."""

import csv
import gzip
import io
import json
import os
import random

import pyarrow as pa
import pytest

from danetune.errors import InputError

FUZZ_CASES = int(os.environ.get("FUZZ_CASES", "500"))
PIECES = ["a", "Zoë", "None", "7", "x y", ",", ";", "|", '"', "'", "\n", "\t", "#", "\\", "日本"]
CELLS = [
    lambda rng: str(rng.randint(-99, 999)),
    lambda rng: f"{rng.random():.3f}",
    lambda rng: f"{rng.random():.2f}".replace(".", ","),
    lambda rng: f"{rng.randint(0, 20):03}",
    lambda rng: rng.choice(["yes", "no", ""]),
    lambda rng: "".join(rng.choices(PIECES, k=rng.randint(0, 4))).strip(),
]


def random_table(rng):
    makers = [CELLS[0], *rng.choices(CELLS, k=rng.randint(1, 5))]
    names = [f"{rng.choice(['fee', 'größe', 'a b', 'x[y]'])}_{n}" for n in range(len(makers))]
    return names, [[make(rng) for make in makers] for _ in range(rng.randint(3, 60))]


def random_csv(rng, rows):
    separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    joint = separator + " " * (rng.random() < 0.2)

    def written(cell):
        text = io.StringIO()
        csv.writer(text, delimiter=separator, quoting=quoting).writerow([cell] if cell else [])
        return text.getvalue().removesuffix("\r\n")

    padding = separator * (len(rows[0]) - 1)
    lines = rng.choice([[], [], ["Report"], ["Report" + padding, padding], [f"sep={separator}"]])
    for row in rows:
        lines.append(joint.join(map(written, row)))
        if rng.random() < 0.05:
            lines.append(rng.choice(["", padding]))
    return rng.choice(["", "\ufeff"]) + end.join(lines) + rng.choice(["", end])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(4))
def test_csv_reads_back(grid, seed):
    rng = random.Random(seed)
    for _ in range(75):
        names, rows = random_table(rng)
        encoding = rng.choice(["utf-8", "utf-8", "utf-16-le"])
        data = random_csv(rng, [names, *rows]).encode(encoding)
        packed = gzip.compress(data) if rng.random() < 0.2 else data
        expected = rng.choice([[], names[-1:]])
        assert grid(packed, encoding=encoding, expected=expected) == [names, *rows], data


def test_csv_without_a_header_reads_back(grid):
    rng = random.Random(0)
    for _ in range(100):
        names, rows = random_table(rng)
        numbered = [f"column_{n + 1}" for n in range(len(names))]
        text = random_csv(rng, rows)
        assert grid(text, expected=numbered) == [numbered, *rows], text


@pytest.mark.usefixtures("small_blocks")
def test_json_lines_read_back(grid):
    rng = random.Random(0)
    for _ in range(30):
        names, rows = random_table(rng)
        records = [dict(zip(names, row, strict=True)) for row in rows]
        assert grid("\n".join(map(json.dumps, records))) == [names, *rows]


def damaged(rng):
    names, rows = random_table(rng)
    text = rng.choice(
        [
            random_csv(rng, [names, *rows[:12]]),
            random_csv(rng, rows[:4]),
            '{"a": 1, "b": "\\ud83d\\ude00", "c": [1.5]}\n{"a": 9007199254740993, "b": true}\n',
            "1 qid:1 1:0.5 3:2 # note\n0 qid:2 2:1e3\n",
            "1 1:0.5 3:2\n-1 2:1\n0\n",
        ]
    )
    data = bytearray(text.encode())
    marks = [b'"', b"\n", b"\r", b",", b";", b"\t", b" ", b"\0", b"\xff", b":", b"{", b"#", b"9"]
    for _ in range(rng.randint(1, 6)):
        at = rng.randint(0, len(data))
        data[at : at + rng.choice([0, 0, 1, 5, 500])] = rng.choice(marks) * rng.choice([0, 1, 1, 3])
    return bytes(data)


@pytest.mark.usefixtures("small_blocks")
def test_damaged_files_are_read_or_refused(opened):
    rng = random.Random(0)
    refused = 0
    for _ in range(FUZZ_CASES):
        try:
            source = opened(
                damaged(rng),
                expected=rng.choice([(), (), ["fee_0"], ["column_1"], ["1", "2"]]),
                header=rng.choice([None, None, None, "none", 1, 3]),
                separator=rng.choice([None, None, None, None, ",", "space"]),
            )
            table = pa.concat_tables(source.batches())
        except InputError:
            refused += 1
        else:
            table.validate(full=True)
            assert tuple(table.column_names) == source.columns
    assert 0 < refused < FUZZ_CASES
