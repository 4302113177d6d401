"""The paper's jobs, on tiny made-up files in each table's published format."""

import bz2
import gzip
import zipfile

import numpy as np
import pytest

from danetune.api.family_choice import choose_families
from danetune.api.optional_tables import with_present_tables
from danetune.api.prepare import prepare_table
from danetune.errors import InputError
from danetune.settings import make_settings, merge_settings, read_config
from support.commands import REPOSITORY

CLICK = "impression,url_hash,ad_id,advertiser_id,depth,position,query_id,keyword_id,title_id"


def text(rows, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()


def letor(rng, rows, columns, first_query=None, labels=range(5), absent=0.0):
    for n in range(rows):
        query = [] if first_query is None else [f"qid:{first_query + n // 5}"]
        pairs = [f"{i + 1}:{rng.random():.4f}" for i in range(columns) if rng.random() >= absent]
        yield [labels[n % len(labels)], *query, *pairs]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    forest = (
        [*rng.integers(3000, size=10), *rng.integers(2, size=44), n % 7 + 1] for n in range(100)
    )
    heart = "id age gender height weight ap_hi ap_lo cholesterol gluc smoke alco active cardio"
    cardio = [heart.split(), *([n, *rng.integers(99, size=11), n % 2] for n in range(100))]
    click = [["", "target", *CLICK.split(","), "description_id", "user_id"]]
    click += ([n, n % 2, n % 3, 2**64 - 1 - n % 9, *rng.integers(9, size=9)] for n in range(100))
    files = {
        "covtype.data.gz": gzip.compress(text(forest, ",")),
        "cardio_train.csv": text(cardio, ";"),
        "click.csv": text(click, ","),
        "epsilon_normalized.bz2": bz2.compress(text(letor(rng, 80, 20, labels=(1, -1)), " ")),
        "epsilon_normalized.t.bz2": bz2.compress(text(letor(rng, 20, 20, labels=(1, -1)), " ")),
    }
    for query, rows, microsoft, yahoo in [
        (0, 60, "train", "train"),
        (100, 15, "vali", "valid"),
        (200, 20, "test", "test"),
    ]:
        lines = text(letor(rng, rows, 136, query), " ")
        files[f"Fold1/{microsoft}.txt"] = lines.replace(b"\n", b" \r\n")
        files[f"set1.{yahoo}.txt"] = text(letor(rng, rows, 30, query, absent=0.5), " ")
    (folder / "Fold1").mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    with zipfile.ZipFile(folder / "YearPredictionMSD.txt.zip", "w") as archive:
        songs = ([1990 + n % 15, *rng.normal(size=90).round(5)] for n in range(100))
        archive.writestr("YearPredictionMSD.txt", text(songs, ","))
    return folder


def job(path="jobs/paper.yaml", **flags):
    return make_settings(merge_settings(read_config(REPOSITORY / path), flags))


def prepared(settings, name):
    (table,) = (table for table in settings.tables if table.name == name)
    tiny = table.model_copy(update={"holdout_last": table.holdout_last and 20})
    return prepare_table(tiny, settings, choose_families(settings)).problem


@pytest.mark.parametrize(
    ("name", "task", "metric", "features", "rows"),
    [
        ("Forest", "multiclass", "accuracy", 54, (64, 16, 20)),
        ("Cardio", "binary", "accuracy", 11, (64, 16, 20)),
        ("Epsilon", "binary", "accuracy", 20, (64, 16, 20)),
        ("Click", "binary", "accuracy", 11, (64, 16, 20)),
        ("Microsoft", "regression", "mse", 136, (60, 15, 20)),
        ("YearPrediction", "regression", "mse", 90, (64, 16, 20)),
        ("Yahoo", "regression", "mse", 30, (60, 15, 20)),
    ],
)
def test_each_table_is_read_as_published(data, name, task, metric, features, rows):
    problem = prepared(job(data=data), name)
    table = problem.table
    assert (table.target.task, problem.metric.name) == (task, metric)
    assert len(table.features.columns) == features
    assert (table.train_rows, table.valid_rows, table.test_rows) == rows
    depths = {spec.name: spec.params["depth"] for spec in problem.fixed["danet"]}
    assert depths == {"DANet-20": 20, "DANet-32": 32}


@pytest.mark.parametrize(
    ("path", "flags", "name", "expected"),
    [
        ("jobs/paper.yaml", {}, "Forest", (5000, 0)),
        ("jobs/paper.yaml", {}, "Cardio", (500, 0.1)),
        ("jobs/paper.yaml", {"set": ["danet.epochs=3"], "families": "danet"}, "Forest", (3, 0)),
        ("jobs/paper_small.yaml", {"set": ["danet.head_dropout=0.2"]}, "Forest", (10, 0.2)),
        ("benchmarks/paper/operations.yaml", {}, "Forest", (10, 0.1)),
    ],
)
def test_flags_outrank_the_job_and_the_job_a_table(data, path, flags, name, expected):
    params = prepared(job(path, data=data, **flags), name).fixed["danet"][0].params
    assert (params["epochs"], params["head_dropout"]) == expected


def test_tables_that_are_not_there_are_skipped_with_their_source(tmp_path):
    with pytest.raises(InputError, match="None of the job's tables is there"):
        with_present_tables(job(data=tmp_path))
    for name in ("cardio_train.csv", "epsilon_normalized.bz2"):
        (tmp_path / name).touch()
    settings, notices = with_present_tables(job(data=tmp_path))
    assert ([table.name for table in settings.tables], len(notices)) == (["Cardio"], 6)
    assert notices[1].startswith(f"Skipping Epsilon: there is no {tmp_path}/epsilon_normalized.t.")
    assert all("Get it from <https://" in notice for notice in notices)


def test_a_table_that_is_not_optional_must_be_there(tmp_path):
    settings, _ = with_present_tables(job(data=tmp_path, optional=False))
    with pytest.raises(InputError, match=r"There is no file .*covtype\.data\.gz"):
        prepared(settings, "Forest")
