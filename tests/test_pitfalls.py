"""Inputs that trip other tabular tools, from a file through a fit of each family to `predict`."""

import shutil
from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import danetune
from danetune.bundles.manifest import read_bundle
from danetune.families import find_family
from danetune.runs.journal import read_info
from danetune.storage import Folder
from support.commands import rows_of
from support.runs import FAMILIES, command, make_run, mixed_frame, saved

REGRESSORS = [name for name in FAMILIES if "regression" in find_family(name).tasks]
each_family = pytest.mark.parametrize("family", REGRESSORS)
ENOUGH = {"danet.epochs": 10}

# The export's label is the sum of what its cells are worth.
WORTH = {
    "a,b": {"None": 0, "NA": 8, "Minor": 16},
    "code": {"007": 0, "07": 8, "7": 16},
    "branch": {"10": 0, "20": 8},
    "fee[eur]": {"1.5": 0, "9.5": 8},
    "fee:eur": {"-2.5": 0, "2.5": 8},
    "seen": {"2020-03-01 12:00:00": 0, "2024-03-01T14:00:00+02:00": 8},
}
BASE = {name: next(iter(levels)) for name, levels in WORTH.items()}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """A run on a CSV with a padded title, odd names, odd cells and three blank labels."""
    folder, rng = tmp_path_factory.mktemp("export"), np.random.default_rng(0)
    # Each combination several times, since a forest cannot add up one that it never saw.
    cells = rng.permutation(list(product(*WORTH.values())) * 4)
    frame = pd.DataFrame(cells, columns=list(WORTH))
    frame["label"] = sum(frame[name].map(levels) for name, levels in WORTH.items()).astype(str)
    frame.loc[:2, "label"] = ""
    frame.loc[3:8, "fee[eur]"] = ["NA", "?", "null", "", "inf", "1e300"]
    frame.loc[9:10, "seen"] = ["", "9999-12-31"]
    frame.insert(0, "ticket", [f"T-{n:04}" for n in frame.index])
    table = folder / "export.csv"
    table.write_text("Fees by branch,,,,,,,\n" + frame.to_csv(index=False))
    # Masks are sparse, so a few of them may all pass over one column.
    sizes = ENOUGH | {"danet.width": 5, "tabnet.epochs": 40}
    keys = {"task": "regression", "categorical": "branch", "set": sizes}
    return make_run(folder / "run", table, families="all", **keys)


@pytest.fixture
def scored(export, family, tmp_path, capfd):
    """The predictions and notices for rows that differ from BASE in the cells given."""

    def score(*changes):
        table = saved(pd.DataFrame([BASE | change for change in changes]), tmp_path / "new.csv")
        result = command(capfd, "predict", export / "models" / family, table)
        return result.frame().prediction.astype(float).to_numpy(), result.err

    return score


def alike(predictions):
    return np.isfinite(predictions).all() and np.ptp(predictions) < 1e-3


def predicted(capfd, run, family, table):
    return command(capfd, "predict", run / "models" / family, table).frame()


def test_a_title_an_id_blank_labels_and_huge_cells_get_notices_at_fit(export):
    notices = " ".join(read_info(Folder.at(export)).table.notices)
    assert "Skipped the line 'Fees by branch'" in notices
    assert "Left out 'ticket' (an id" in notices
    assert "Left out 3 rows" in notices
    assert "out of range, and taken as missing: 2 in 'fee[eur]' and 1 in 'seen'" in notices


@each_family
def test_words_codes_dates_and_odd_names_are_each_learned(scored):
    for name, levels in WORTH.items():
        predictions, notices = scored(*({name: level} for level in levels))
        assert (np.diff(predictions) > 2).all(), name
        assert not notices


@each_family
def test_gaps_in_numbers_are_missing_and_huge_values_counted_too(scored):
    cells = ["", "NA", "?", "null", "inf", "-inf", "1e300"]
    predictions, notices = scored(*({"fee[eur]": cell} for cell in cells))
    assert alike(predictions)
    assert (
        notices
        == "3 cells found infinite or out of range, and taken as missing: 3 in 'fee[eur]'.\n"
    )


@each_family
def test_dates_follow_one_rule(scored):
    moments = ["2024-03-01T14:00:00+02:00", "2024-03-01 12:00", "13/03/2024", "2024-03-13"]
    predictions, _ = scored(*({"seen": cell} for cell in [*moments, "", "9999-12-31"]))
    assert all(map(alike, predictions.reshape(3, 2)))


@each_family
def test_whole_codes_written_as_decimals_are_the_same_levels(scored):
    predictions, notices = scored(*({"branch": code} for code in ("10", "10.0", "20", "20.0")))
    assert all(map(alike, predictions.reshape(2, 2)))
    assert not notices


@each_family
def test_a_row_scores_the_same_alone_and_unseen_levels_are_counted(scored):
    rows = [{}, {"code": "7"}, {"code": "0007"}, {"a,b": "Major", "code": "8"}]
    together, notices = scored(*rows)
    assert notices.startswith(
        "3 cells held a level that was unseen or rare in training: 2 in 'code' (such as "
    )
    assert " and 1 in 'a,b' (such as " in notices
    np.testing.assert_allclose([scored(row)[0][0] for row in rows], together, atol=1e-3)


@each_family
def test_columns_are_matched_by_name(export, family):
    model, rows = danetune.load(export / "models" / family), pd.DataFrame([BASE])
    shuffled = rows.assign(extra=[[1, 2]], label="?").iloc[:, ::-1]
    assert model.predict(shuffled) == model.predict(rows)
    with pytest.raises(danetune.InputError, match=r"no columns 'a,b' and 'fee\[eur\]'"):
        model.predict(rows.drop(columns=["fee[eur]", "a,b"]))
    with pytest.warns(UserWarning, match="Read 'A,B' as 'a,b', "):
        assert model.predict(rows.rename(columns=str.upper)) == model.predict(rows)
    assert model.predict([BASE]) == model.predict(BASE) == model.predict(rows)


@each_family
def test_a_moved_and_renamed_bundle_loads(export, family, tmp_path):
    moved = shutil.copytree(export / "models" / family, tmp_path / "Modèle [v2]")
    rows = pd.DataFrame([BASE])
    assert danetune.load(moved).predict(rows) == danetune.Run(export).load(family).predict(rows)
    assert not any(str(export.parent).encode() in file.read_bytes() for file in moved.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",1.5,", ",", "Line 2 of new.csv"),
        ("fee:eur", "code", "more than one column named 'code'"),
        ("2020-03-01 12:00:00", "01/02/2024", "Give --day-first or --month-first"),
    ],
)
def test_a_short_row_equal_names_and_an_ambiguous_date_are_refused(
    export, tmp_path, capfd, old, new, message
):
    table = tmp_path / "new.csv"
    table.write_text(pd.DataFrame([BASE] * 3).to_csv(index=False).replace(old, new, 1))
    result = command(capfd, "predict", export, table)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_parquet_and_its_csv_twin_give_the_same_models(tmp_path, capfd):
    frame = mixed_frame(200)
    table = pa.table(
        {
            "price": [Decimal(f"{x:.2f}") for x in frame.x],
            "visits": pa.array(np.arange(200) % 9, mask=frame.y.isna().to_numpy()),
            "shop": pa.array(frame.shop).dictionary_encode(),
            "zip": pa.array(["101", "202", "303", "404"] * 50).dictionary_encode(),
            "member": pa.array(frame.y > 0, mask=frame.noise.to_numpy() > 1),
            "label": frame.label,
        }
    )
    parquet.write_table(table, typed := tmp_path / "twin.parquet")
    text = saved(table.to_pandas(), tmp_path / "twin.csv")
    from_typed = make_run(tmp_path / "typed", typed, families="all")
    from_text = make_run(tmp_path / "text", text, families="all", categorical="zip")
    for family in FAMILIES:
        wanted = predicted(capfd, from_typed, family, typed)
        assert wanted.p_stayed.nunique() > 1
        for run, rows in ((from_typed, text), (from_text, text)):
            assert predicted(capfd, run, family, rows).equals(wanted), family


def test_an_accent_stored_apart_from_its_letter_is_the_same_level_and_class(tmp_path):
    joined, apart = "K\u00f6ln", "Ko\u0308ln"
    cities = [apart, "Oslo", joined, "Oslo"] * 50
    table = saved(pd.DataFrame({"from": cities, "label": cities}), tmp_path / "table.csv")
    model = danetune.load(make_run(tmp_path / "run", table))
    assert model.predict(table).tolist() == [apart, "Oslo"] * 100


def test_libsvm_with_fewer_indices_or_written_zeros(tmp_path, capfd):
    values = np.random.default_rng(0).random((200, 3)).round(3)
    lines = [f"{'+1' if b > 0.5 else '-1'} 1:{a} 2:{b} 5:{c}\n" for a, b, c in values]
    (train := tmp_path / "train.svm").write_text("".join(lines))
    (short := tmp_path / "short.svm").write_text("0 2:0.95\n0 2:0.05\n")
    (whole := tmp_path / "whole.svm").write_text("0 1:0 2:0.95 3:0 5:0\n0 1:0 2:0.05 3:0 5:0\n")
    run = make_run(tmp_path / "run", train, families="all", metric="log_loss", set=ENOUGH)
    for family in FAMILIES:
        frame = predicted(capfd, run, family, short)
        assert frame.equals(predicted(capfd, run, family, whole))
        assert list(frame) == ["prediction", "p_-1", "p_1"]
        assert frame.prediction.tolist() == ["1", "-1"], family


def test_a_class_of_one_row_keeps_its_column_and_words_stay_classes(tmp_path, capfd):
    labels = ["None"] * 200 + ["NA"] * 200 + ["Minor"]
    # Whole numbers, so that a family that bins by quantiles has no bin that spans two classes.
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(np.arange(401) // 200 * 9).round()})
    table = saved(frame.assign(label=labels), tmp_path / "table.csv")
    run = make_run(tmp_path / "run", table, families="all")
    assert "'Minor'" in " ".join(read_info(Folder.at(run)).table.notices)
    for family in FAMILIES:
        frame = predicted(capfd, run, family, table)
        assert list(frame) == ["prediction", "p_Minor", "p_NA", "p_None"]
        assert (frame.prediction == labels).mean() > 0.95, family
        np.testing.assert_allclose(frame.filter(like="p_").astype(float).sum(axis=1), 1)


@pytest.mark.parametrize(("no", "yes"), [(False, True), (-1, 1)])
def test_a_boolean_or_signed_target_comes_back_the_same(tmp_path, capfd, no, yes):
    frame = mixed_frame(300)[["x", "noise"]]
    frame["label"] = np.where(frame.x > 0, yes, no)
    csv.write_csv(pa.table(frame), table := tmp_path / "table.csv")
    written = [row["label"] for row in rows_of(table)]
    run = make_run(tmp_path / "run", table, families="all", metric="log_loss", set=ENOUGH)
    for family in FAMILIES:
        predictions = danetune.Run(run).load(family).predict(table)
        assert {(type(value), value) for value in predictions.tolist()} == {
            (type(no), no),
            (type(yes), yes),
        }
        assert (predicted(capfd, run, family, table).prediction == written).mean() > 0.9, family


@pytest.mark.parametrize(
    ("flags", "task"),
    [
        ([], "multiclass"),
        (["--task", "regression"], "regression"),
        (["--metric", "mae"], "regression"),
    ],
)
def test_the_task_for_ratings_is_printed_with_its_reason(tmp_path, capfd, flags, task):
    table = saved(mixed_frame(200).assign(label=[1, 2, 3, 4, 5] * 40), tmp_path / "table.csv")
    assert (
        f"The task is {task}: " in command(capfd, "inspect", table, "--target", "label", *flags).out
    )


@pytest.mark.parametrize(("given", "positive"), [(None, "churned"), ("stayed", "stayed")])
def test_the_positive_class_is_printed_and_saved(tmp_path, capfd, given, positive):
    frame = mixed_frame()
    frame["label"] = np.where(frame.x > frame.x.quantile(0.97), "churned", "stayed")
    table = saved(frame, tmp_path / "table.csv")
    flags = ["--positive", given] if given else []
    result = command(capfd, "inspect", table, "--target", "label", *flags)
    assert f"The positive class is '{positive}'" in result.out
    run = make_run(tmp_path / "run", table, positive=given)
    target = read_bundle(Folder.at(run / "models/best"))[0].target
    assert target.classes[target.positive] == positive
    assert rows_of(run / "leaderboard.csv")[0]["metric"] == "auc"


def test_with_a_group_no_family_is_credited_for_remembering_customers(tmp_path):
    rng, customer = np.random.default_rng(0), np.repeat(np.arange(200), 12)
    traits = {
        "phone": np.char.add("p", np.arange(200).astype(str)),
        "label": rng.integers(2, size=200),
    }
    frame = pd.DataFrame(traits).loc[customer].assign(customer=customer, x=rng.normal(size=2400))
    table = saved(frame, tmp_path / "table.csv")
    run = make_run(tmp_path / "run", table, families="all", group="customer")
    rows = pd.read_parquet(run / "scored.parquet")
    assert set(rows.groupby([customer[rows.row], "split"]).size()) == {12}
    assert pd.read_csv(run / "leaderboard.csv")[["valid", "test"]].max(axis=None) < 0.65


@pytest.mark.parametrize(("rows", "batch"), [(257, 256), (300, 8192)])
def test_a_net_trains_with_a_remainder_of_one_row_or_a_batch_beyond_the_table(
    tmp_path, rows, batch
):
    sizes = {"danet.batch_size": batch, "danet.min_batches": 1, "danet.epochs": 15}
    keys = {"valid": mixed_frame(200, seed=1), "holdout": 0, "families": "danet", "set": sizes}
    run = make_run(tmp_path / "run", mixed_frame(rows), **keys)
    assert read_info(Folder.at(run)).table.train_rows == rows
    assert float(rows_of(run / "leaderboard.csv")[0]["valid"]) > 0.8
