import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import danetune
from danetune.tables.readers import source, text
from support.runs import command, make_run, mixed_frame, saved

ROWS = mixed_frame(40, seed=1).drop(columns="label")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("made") / "run", mixed_frame(), families="danet")


@pytest.fixture
def rows(tmp_path):
    return saved(ROWS, tmp_path / "rows.csv")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 600)
    monkeypatch.setattr(source, "BATCH_BYTES", 600)


@pytest.mark.usefixtures("small_batches")
def test_standard_output_has_each_row_in_order_and_nothing_else(run, rows, capfd):
    result = command(capfd, "predict", run, rows, "--id", "id")
    frame, model = result.frame(), danetune.load(run)
    assert (list(frame), result.err) == (["id", "prediction", "p_churned", "p_stayed"], "")
    assert frame.id.tolist() == ROWS.id.tolist()
    assert frame.prediction.tolist() == model.predict(ROWS).tolist()
    chances = frame.filter(like="p_").astype(float)
    np.testing.assert_allclose(chances, model.predict_proba(ROWS), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("new/out.csv", pd.read_csv),
        ("out.csv.gz", pd.read_csv),
        ("out.tsv", pd.read_table),
        ("out.PARQUET", pd.read_parquet),
    ],
)
def test_the_name_of_out_decides_its_format(run, rows, tmp_path, capfd, name, read):
    result = command(capfd, "predict", run, rows, "--out", tmp_path / name)
    assert (result.status, result.out, result.err) == (0, "", "")
    np.testing.assert_allclose(
        read(tmp_path / name).p_stayed, danetune.load(run).predict_proba(rows)[:, 1]
    )


def test_an_id_comes_back_as_written_even_if_it_is_a_feature(run, tmp_path, capfd):
    ids = ["007", "7.0", "1e5", "NA", "", " a ", "=1+1", 'a,"b"\nc', "12345678901234567890"]
    table = saved(ROWS[:9].assign(id=ids, x="1.50"), tmp_path / "rows.csv")
    assert command(capfd, "predict", run, table, "--id", "id").frame().id.tolist() == ids
    assert set(command(capfd, "predict", run, table, "--id", "x").frame().x) == {"1.50"}


def test_a_long_number_in_a_workbook_comes_back_whole(run, tmp_path, capfd):
    ROWS.assign(id=123456789012).to_excel(table := tmp_path / "rows.xlsx", index=False)
    assert set(command(capfd, "predict", run, table, "--id", "id").frame().id) == {"123456789012"}


def test_an_id_that_csv_cannot_hold_needs_parquet(run, tmp_path, capfd):
    table, out = tmp_path / "rows.parquet", tmp_path / "out.parquet"
    parquet.write_table(pa.table(ROWS).append_column("key", pa.array([[1, 2]] * 40)), table)
    result = command(capfd, "predict", run, table, "--id", "key")
    assert result.status == 2
    assert ".parquet" in result.err
    command(capfd, "predict", run, table, "--id", "key", "--out", out)
    assert parquet.read_table(out)["key"].to_pylist() == [[1, 2]] * 40


def test_labels_come_back_exactly(tmp_path, rows, capfd):
    labels = {"stayed": "=A1+<b>", "churned": 'a,"b"\x1b[2J', "paused": "-é|"}
    frame = mixed_frame(task="multiclass").replace({"label": labels})
    predicted = command(capfd, "predict", make_run(tmp_path / "odd", frame), rows).frame()
    assert set(predicted.prediction) == set(labels.values())
    assert list(predicted)[1:] == [f"p_{label}" for label in sorted(labels.values())]


def test_a_header_alone_gives_a_header_alone(run, tmp_path, capfd):
    table, out = saved(ROWS[:0], tmp_path / "rows.csv"), tmp_path / "out.parquet"
    result = command(capfd, "predict", run, table, "--id", "id")
    assert result.out == '"id","prediction","p_churned","p_stayed"\n'
    command(capfd, "predict", run, table, "--out", out)
    assert parquet.read_table(out).shape == (0, 3)


@pytest.mark.usefixtures("small_batches")
def test_notices_go_to_standard_error_and_add_up_over_batches(run, tmp_path, capfd):
    table = tmp_path / "rows.csv"
    table.write_text("Export\n" + ROWS.assign(shop="new", x="soon").to_csv(index=False))
    result = command(capfd, "predict", run, table)
    assert len(result.frame()) == 40
    assert result.err.splitlines() == [
        "Skipped the line 'Export' above the table in rows.csv.",
        "40 cells found unreadable, and taken as missing: 40 in 'x'.",
        "40 cells held a level that was unseen or rare in training: 40 in 'shop' (such as 'new').",
    ]


def test_a_column_that_an_export_has_emptied_is_noticed(run, tmp_path, capfd):
    def notices(rows):
        return command(capfd, "predict", run, saved(rows, tmp_path / "rows.csv")).err

    emptied = ROWS.assign(x=np.nan, shop="")
    expected = "No row has a value for 'x' and 'shop', although most training rows did.\n"
    assert notices(emptied) == expected
    assert notices(emptied[:5]) == notices(pd.concat([emptied, ROWS[:1]])) == ""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "rows.csv"], "would change the table being scored"),
        (["--out", "link.csv"], "would change the table being scored"),
        (["--out", "."], "is a folder or a device"),
        (["--out", "out.xlsx"], "cannot be written as .xlsx"),
        (["--out", "link.csv/out.csv"], "link.csv/out.csv"),
        (["--id", "di"], "rows.csv has no column 'di'"),
        (["--id", "prediction"], "--id cannot be 'prediction'"),
        (["--decimal", "x"], "decimal cannot be 'x'"),
    ],
)
def test_bad_flags_get_one_message_and_change_nothing(
    run, tmp_path, monkeypatch, capfd, flags, message
):
    monkeypatch.chdir(tmp_path)
    table = saved(ROWS.assign(prediction=1), tmp_path / "rows.csv")
    (tmp_path / "link.csv").symlink_to(table)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = command(capfd, "predict", run, table, *flags)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("table", ["", "*.parquet"])
def test_out_cannot_join_a_folder_or_a_glob_of_parts(run, tmp_path, capfd, table):
    ROWS.to_parquet(tmp_path / "part.parquet")
    result = command(capfd, "predict", run, tmp_path / table, "--out", tmp_path / "out.parquet")
    assert result.status == 2
    assert "would change the table" in result.err


@pytest.mark.usefixtures("small_batches")
def test_a_late_bad_row_leaves_an_earlier_output_as_it_was(run, rows, tmp_path, capfd):
    rows.write_text(rows.read_text() + "1,2\n")
    (out := tmp_path / "out.csv").write_text("earlier")
    result = command(capfd, "predict", run, rows, "--out", out)
    assert (result.status, out.read_text()) == (2, "earlier")
    assert "Line 42" in result.err
    assert set(tmp_path.iterdir()) == {rows, out}


def test_danet_needs_no_ray_torch_or_onnx_and_a_closed_pipe_is_quiet(run, tmp_path):
    table = saved(pd.concat([ROWS] * 100), tmp_path / "rows.csv")
    arguments = ["-X", "importtime", "-m", "danetune", "predict", run / "models/danet", table]
    with (
        (tmp_path / "err").open("w") as err,
        subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=err) as child,
    ):
        assert child.stdout.readline().startswith(b'"prediction"')
        assert child.stdout.readline().startswith((b'"churned"', b'"stayed"'))
    lines = (tmp_path / "err").read_text().splitlines()
    assert [line for line in lines if not line.startswith("import time:")] == []
    imported = {line.split("|")[-1].strip() for line in lines}
    assert imported & {"numpy", "onnx", "onnxruntime", "ray", "torch"} == {"numpy"}
