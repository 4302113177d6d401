"""All of `jobs/predict.py` but Ray: its blocks are scored here, from the last to the first."""

import pickle
import shutil
import tarfile
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import csv, parquet

from danetune.api import batch_prediction
from danetune.api.prediction_folder import part_name
from danetune.bundles.block_scorer import BlockScorer
from danetune.cli.predict_job import app
from danetune.errors import RunError
from danetune.runs.locks import sole_writer
from danetune.storage import Folder
from danetune.tables.readers import parquet as parquet_reader
from danetune.tables.row_blocks import MIN_BLOCK_ROWS, plan_reads
from support import goals
from support.batches import as_text, assert_same, dated_frame, dated_run, predicted
from support.make_fixture import FIXTURES
from support.manual import shell_lines
from support.runs import Said, make_run


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return dated_run(tmp_path_factory.mktemp("dated"), positive="churned")


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    """`scored` has the blocks' numbers. `before` is called ahead of each."""
    pool = SimpleNamespace(scored=[], starts=0, before=lambda: None)

    @contextmanager
    def in_this_process(plan, *_):
        scorer = BlockScorer(*pickle.loads(pickle.dumps((plan.bundle, plan.options))))

        def score(*work):
            outline, tasks = pickle.loads(pickle.dumps(work))
            for block, rows in reversed([read for task in tasks for read in task.read()]):
                pool.before()
                scored = scorer(outline, block, rows)
                pool.scored.append(block.number)
                yield scored

        pool.starts += 1
        yield SimpleNamespace(score=score)

    monkeypatch.setattr(batch_prediction, "_pool", in_this_process)
    return pool


@pytest.fixture
def job(capfd, tmp_path):
    def job(*arguments, out=tmp_path / "out"):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            app(list(map(str, ["--part-rows", 100, "--out", out, *arguments])))
        return Said(ending.value.code, *capfd.readouterr())

    return job


@pytest.fixture
def agrees(job, capfd, tmp_path):
    """Checks the rows and the notices against `danetune predict`, and gives the notices."""

    def agrees(*arguments):
        wanted, notices = predicted(capfd, tmp_path, *arguments)
        said = job(*arguments)
        assert said.status == 0, said.err
        assert_same(parquet.read_table(tmp_path / "out"), wanted)
        assert said.err.partition("The predictions are in")[2].splitlines()[1:] == notices
        return " ".join(notices)

    return agrees


def written(frame, folder, **options):
    frame.to_parquet(folder / "new.parquet", index=False, **options)
    return folder / "new.parquet"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "flags",
    [[], ["--id", "id", "--explain", 2, "--adverse"], ["--threshold", 0.2, "--positive", "stayed"]],
    ids=str,
)
def test_the_flags_of_predict_give_the_same_rows(flags, model, agrees, pool, tmp_path):
    agrees(model, written(dated_frame(250, 1), tmp_path), *flags)
    assert pool.scored == [2, 1, 0]
    visible = sorted(name for name in contents(tmp_path / "out") if name[0] != ".")
    assert visible == ["_SUCCESS", "_job.json", *(f"part-0000{n}.parquet" for n in range(3))]


def test_a_hive_folder_with_renamed_columns_and_short_files(model, agrees, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_reader, "PART_BYTES", 9000)
    frame = dated_frame(1500, 1).rename(columns={"price": "PRICE"})
    frame.loc[:4, "shop"] = "s99"
    frame.to_parquet(tmp_path / "rows", partition_cols=["shop"], index=False)
    notices = agrees(model, tmp_path / "rows", "--id", "shop")
    assert "Read 'PRICE' as 'price'" in notices


@pytest.mark.parametrize("blank_at_first", [False, True])
def test_a_block_is_read_by_the_whole_tables_notation(blank_at_first, model, agrees, tmp_path):
    frame = as_text(dated_frame(400, 1))
    if blank_at_first:
        frame.loc[:150, "price"] = None
    assert "decimal" not in agrees(model, written(frame, tmp_path))


def test_dates_take_their_order_from_another_block(model, agrees, tmp_path):
    days = ["02/11/2023"] * 299 + ["25/03/2024"]
    agrees(model, written(dated_frame(300, 1).assign(day=days), tmp_path))


def test_notices_are_summed_over_the_blocks(model, agrees, tmp_path):
    frame = dated_frame(400, 1).assign(day=None)
    frame.loc[[120, 250, 399], "shop"] = ["first", "second", "third"]
    frame.loc[[3, 333], "price"] = np.inf
    frame.loc[:299, "noise"] = np.nan
    notices = agrees(model, written(frame, tmp_path))
    assert "'first'" in notices
    assert "2 in 'price'" in notices
    assert "No row has a value for 'day'," in notices
    assert not any(b"first" in content for content in contents(tmp_path / "out").values())


def test_quantiles_and_an_exposure_whose_bad_row_is_numbered(agrees, job, tmp_path):
    frame = goals.claims(400)
    run = make_run(tmp_path / "run", frame, "y", exposure="years", quantiles="0.1,0.9")
    agrees(run, written(frame, tmp_path))
    frame.loc[321, "years"] = -1
    said = job(run, written(frame, tmp_path), out=tmp_path / "other")
    assert said.status == 2
    assert "in row 322 of the data" in said.err
    assert not (tmp_path / "other/_SUCCESS").exists()


def test_an_ensemble_of_format_1(agrees, tmp_path):
    with tarfile.open(FIXTURES / "run1-bundle1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    rows = csv.read_csv(next(tmp_path.glob("*.csv")))
    parquet.write_table(pa.concat_tables([rows] * (250 // len(rows) + 1)), tmp_path / "new.parquet")
    agrees(tmp_path / "run", tmp_path / "new.parquet")


def test_a_job_goes_on_from_its_parts_and_counts_all_rows(model, job, pool, capfd, tmp_path):
    frame, out = dated_frame(500, 1), tmp_path / "out"
    frame.loc[[450, 499], "shop"] = "new"
    table = written(frame, tmp_path)

    def fail():
        if len(pool.scored) == 3:
            raise RunError("Ray is gone.")

    pool.before = fail
    said = job(model, table)
    assert (said.status, (out / "_SUCCESS").exists()) == (1, False)
    assert "the same command goes on" in said.err

    (out / "part-00003.parquet").write_bytes(b"PAR1 cut short")
    (out / ".part-00001.parquet.draft").write_bytes(b"PAR1")
    pool.before, pool.scored = lambda: None, []
    said = job(model, table)
    assert pool.scored == [3, 1, 0]
    wanted, (notice,) = predicted(capfd, tmp_path, model, table)
    assert_same(parquet.read_table(out), wanted)
    assert notice.replace(" (such as 'new')", "") in said.err
    assert not list(out.glob("*.draft"))

    before, starts = contents(out), pool.starts
    assert job(model, table).status == 0
    assert (contents(out), pool.starts) == (before, starts)


@pytest.mark.parametrize("change", ["flag", "part size", "table", "model"])
def test_the_parts_of_another_job_are_left_alone(change, model, job, tmp_path):
    frame = dated_frame(200, 1)
    table = written(frame, tmp_path)
    assert job(model, table).status == 0
    before = contents(tmp_path / "out")
    flags = {"flag": ["--threshold", 0.3], "part size": ["--part-rows", 200]}.get(change, [])
    if change == "table":
        written(frame[::-1], tmp_path)
    said = job(dated_run(tmp_path, seed=1) if change == "model" else model, table, *flags)
    assert (said.status, contents(tmp_path / "out")) == (2, before)
    assert "holds the predictions of another" in said.err


@pytest.mark.parametrize("name", ["notes.txt", "part-00000.parquet", "_job.json", "_SUCCESS"])
def test_a_folder_of_other_files_is_refused(name, model, job, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text("mine")
    said = job(model, written(dated_frame(200), tmp_path))
    assert (said.status, contents(out)) == (2, {name: b"mine"})
    assert f"holds other files, such as {name!r}" in said.err


def test_two_jobs_cannot_share_a_folder(model, job, tmp_path):
    with sole_writer(Folder.at(tmp_path / "out")):
        assert "Another process is writing" in job(model, written(dated_frame(9), tmp_path)).err


def test_a_table_that_changes_meanwhile_gets_no_marker(model, job, pool, tmp_path):
    table = written(dated_frame(200), tmp_path)
    pool.before = lambda: written(dated_frame(200, 1), tmp_path)
    assert job(model, table).status == 2
    assert not (tmp_path / "out/_SUCCESS").exists()


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("narrow.parquet", [], "has no column 'price'"),
        ("empty.parquet", [], "has no rows"),
        ("rows.csv", [], "is not Parquet"),
        ("absent.parquet", [], "There is no file"),
        ("cut.parquet", [], "Cannot read cut.parquet"),
        ("new.parquet", ["--id", "idd"], "Did you mean 'id'"),
        ("new.parquet", ["--threshold", 2], "threshold cannot be"),
        ("new.parquet", ["--adverse"], "Give --explain N"),
        ("new.parquet", ["--part-rows", 5], "100 or more"),
        ("new.parquet", ["--out", "rows.csv"], "is a file"),
        ("rows", ["--out", "rows/scores"], "would change the table"),
    ],
)
def test_bad_input_gets_one_line_before_ray(
    table, flags, message, model, job, pool, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    frame = dated_frame(30)
    (tmp_path / "cut.parquet").write_bytes(written(frame, tmp_path).read_bytes()[:-50])
    frame.drop(columns="price").to_parquet("narrow.parquet")
    frame[:0].to_parquet("empty.parquet")
    frame.to_csv("rows.csv")
    (tmp_path / "rows").mkdir()
    shutil.copy("new.parquet", "rows")
    said = job(model, table, *flags)
    assert (said.status, said.err.count("\n"), pool.starts) == (2, 1, 0)
    assert message in said.err
    assert not (tmp_path / "out").exists()


class Counting:
    """A part whose rows are their own numbers, in batches of 37."""

    def __init__(self, start, rows):
        self.rows, self._table = rows, pa.table({"n": np.arange(start, start + rows)})

    def batches(self, _):
        return (self._table.slice(start, 37) for start in range(0, self.rows, 37))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 700), min_size=1, max_size=8), st.integers(100, 300))
def test_blocks_hold_every_row_once_and_none_is_tiny(sizes, most):
    parts = [Counting(sum(sizes[:n]), size) for n, size in enumerate(sizes)]
    read = [pair for task in plan_reads("t", parts, ["n"], most) for pair in task.read()]
    assert [block.number for block, _ in read] == list(range(len(read)))
    assert [n for _, rows in read for n in rows["n"].to_pylist()] == list(range(sum(sizes)))
    for block, rows in read:
        assert (block.first_row, block.rows) == (rows["n"][0].as_py(), len(rows))
        assert min(MIN_BLOCK_ROWS // 2, sum(sizes)) <= block.rows <= most


def test_part_names_sort_as_their_numbers():
    names = [part_name(number, 100_001) for number in (9, 99_999, 100_000)]
    assert names == sorted(names)


def test_the_guides_commands_parse():
    lines = [words for words in shell_lines("docs/guides/cluster.md") if "jobs/predict.py" in words]
    assert lines
    for words in lines:
        arguments = words[words.index("jobs/predict.py") + 1 :]
        assert typer.main.get_command(app).make_context("predict", arguments).params["out"]
