"""`danetune drift` on real bundles."""

import gzip
import json
import pickle
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.monitoring.predictions import check_predictions
from danetune.monitoring.shares import Test as ShareTest
from danetune.tables.dataset import LABEL
from danetune.tables.summaries.predictions import summarise_predictions
from danetune.tables.target import Target
from support.make_fixture import FIXTURES, every_kind
from support.runs import command, make_run, mixed_frame, saved
from support.scheduled_runs import scheduled_retrain
from support.tables import typed

SUMMARIES = "summaries.json.gz"
ROWS = mixed_frame(2000, seed=1).drop(columns="label")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("made") / "run", mixed_frame(2000), refined=True)


@pytest.fixture
def drift(run, tmp_path, capfd):
    def said(rows, *flags, model=run):
        return command(capfd, "drift", model, saved(rows, tmp_path / "rows.csv"), *flags)

    return said


@pytest.mark.parametrize("model", ["best", "lightgbm"])
def test_fresh_rows_are_ok_for_a_bag_and_for_a_refit(run, drift, model):
    said = drift(ROWS, "--csv", "--check", model=run / "models" / model)
    found = said.frame()
    assert list(found) == ["column", "distance", "status", "importance", "cause"]
    assert list(found.column[[0, 4, 5]]) == ["x", "noise", "(predictions)"]
    assert (set(found.status), said.err) == ({"ok"}, "No drift in 2,000 rows.\n")
    assert found.importance[:5].astype(float).sum() == pytest.approx(1, abs=1e-3)


def test_the_verdict_weighs_the_columns_and_only_check_changes_the_status(drift):
    minor, major = (ROWS.assign(**{name: ROWS[name] + 3}) for name in ("noise", "x"))
    said = drift(minor, "--check")
    assert said.status == 0
    assert "Minor drift in 2,000 rows: 'noise', with 0" in said.out
    assert drift(major, "--check").status == 3
    said = drift(major.assign(noise=np.nan), "--csv")
    drifted = said.frame().query("status == 'drifted'").set_index("column").cause
    assert list(drifted.index) == ["x", "noise", "(predictions)"]
    assert drifted["noise"].startswith("100% of cells are blank")
    assert said.err.endswith("of the model's importance. The predictions have moved too.\n")


def test_predictions_show_a_change_that_no_single_column_does(run):
    rows = ROWS.sort_values("x", ignore_index=True)
    rows["y"] = np.sort(ROWS.y)[::-1][np.r_[rows.y.isna().sum() : len(rows), : rows.y.isna().sum()]]
    rows["colour"] = ROWS.colour.sort_values(
        key=lambda c: c.map({"None": 0, "": 1, "red": 2})
    ).array
    rows["shop"] = ROWS.shop.sort_values(key=lambda s: -(s.str[1:].astype(int) % 2)).array
    found = danetune.drift(run, rows)
    assert (found.drifted, found.predictions.status, found.verdict) == ([], "drifted", "drifted")


@pytest.mark.parametrize(("rows", "verdict"), [(1, "unknown"), (30, "unknown"), (150, "ok")])
def test_it_says_when_the_rows_are_too_few(run, rows, verdict):
    found = danetune.drift(danetune.load(run), ROWS[:rows])
    assert (found.verdict, found.drifted, found.rows) == (verdict, [], rows)
    assert "too few rows" in found.message


def test_a_table_with_no_rows_or_a_missing_column_gets_one_message(drift):
    for rows, message in [(ROWS[:0], "no rows"), (ROWS.drop(columns="x"), "has no column 'x'")]:
        said = drift(rows)
        assert (said.status, said.out, said.err.count("\n")) == (2, "", 1)
        assert message in said.err


def test_a_file_as_people_save_it_gives_the_same_rows(run, drift, tmp_path, capfd):
    rows = ROWS.assign(x=ROWS.x * 100)
    path = tmp_path / "export.csv"
    rows.rename(columns=str.upper).to_csv(path, sep=";", decimal=",", encoding="utf-8-sig")
    assert command(capfd, "drift", run, path, "--csv").out == drift(rows, "--csv").out


def test_every_way_to_write_a_bundle_keeps_the_summaries(run, tmp_path, capfd):
    written = (run / "models/best" / SUMMARIES).read_bytes()
    assert len(written) < 3000
    pickle.loads(pickle.dumps(danetune.load(run))).save(tmp_path / "saved")
    shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("models"))
    assert command(capfd, "report", tmp_path / "run").status == 0
    for folder in ("saved", "run/models/best"):
        assert (tmp_path / folder / SUMMARIES).read_bytes() == written
    assert command(capfd, "export", run, "--trial", 0, "--out", tmp_path / "trial").status == 0
    for model in (tmp_path / "trial", danetune.Run(run).refit(0, table=mixed_frame(2000))):
        found = danetune.drift(model, ROWS.assign(x=np.nan))
        assert (found.drifted, found.columns[0].importance > 0.3) == (["x"], True)


@pytest.mark.parametrize("fraction", [0.2, 0])
def test_an_estimators_bundle_has_them_too(tmp_path, fraction):
    rows = mixed_frame(400).drop(columns="id")
    keys = {"depth": 2, "width": 2, "epochs": 2, "validation_fraction": fraction}
    estimator = danetune.DANetClassifier(**keys, random_state=0)
    estimator.fit(rows.drop(columns="label"), rows.label).save(tmp_path)
    found = danetune.drift(tmp_path, ROWS)
    assert (found.verdict, bool(found.predictions)) == ("ok", bool(fraction))
    assert danetune.drift(tmp_path, ROWS.assign(colour="pink")).drifted == ["colour"]


def test_a_bundle_without_them_predicts_and_says_what_to_do(run, drift, tmp_path):
    bundle = shutil.copytree(run / "models/lightgbm", tmp_path / "bundle")
    (bundle / SUMMARIES).write_bytes(gzip.compress(b"{}"))
    assert f"{SUMMARIES} is not the file that was saved" in drift(ROWS, model=bundle).err
    (bundle / SUMMARIES).unlink()
    assert "danetune report RUN" in drift(ROWS, model=bundle).err
    danetune.load(bundle).save(tmp_path / "again")
    assert json.loads((tmp_path / "again/manifest.json").read_text())["summaries_sha256"] is None


def test_a_bundle_of_format_1_says_what_is_missing_and_retrain_gives_it(tmp_path, capfd):
    with tarfile.open(FIXTURES / "run1-bundle1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    said = command(capfd, "drift", tmp_path / "run/models/danet", tmp_path / "rows.csv")
    assert (said.status, said.out, said.err.count("\n")) == (2, "", 1)
    assert f"has no {SUMMARIES}" in said.err
    assert "danetune retrain RUN TABLE --out NEW_RUN" in said.err
    scheduled_retrain(tmp_path / "run", every_kind(400, 0), tmp_path / "new", fits=2)
    found = danetune.drift(tmp_path / "new", every_kind(400, 1).assign(x=np.nan))
    assert found.drifted == ["x"]


def test_several_classes_are_watched_by_their_mean_probability(tmp_path):
    run = make_run(tmp_path / "run", mixed_frame(1000, "multiclass"))
    assert danetune.drift(run, ROWS).verdict == "ok"
    found = danetune.drift(run, ROWS.assign(x=ROWS.x + 1.5))
    assert found.predictions.cause.startswith("the mean probability of 'paused' is")


def claims(rows, start, seed):
    rng = np.random.default_rng(seed)
    day, x, years = start + np.sort(rng.random(rows)) * 300, *rng.uniform(0.2, 1, (2, rows))
    when = pd.Timestamp("2020") + pd.to_timedelta(day.round(), "D")
    label = rng.poisson(years * (1 + 10 * x + day / 10))
    return pd.DataFrame({"when": when, "x": x, "years": years, "label": label})


def test_a_trend_with_quantiles_and_an_exposure(tmp_path):
    keys = {"time": "when", "exposure": "years", "quantiles": "0.1,0.9"}
    run, later = make_run(tmp_path / "run", claims(1500, 0, 0), **keys), claims(1500, 900, 1)
    for rows in (later, claims(1500, 0, 2)):
        assert danetune.drift(run, rows).verdict == "ok"
    assert "is no drift: 'when'" in danetune.drift(run, later).notices[-1]
    found = danetune.drift(run, later.assign(years=later.years * 365))
    assert (found.drifted, found.verdict) == (["years"], "drifted")
    found = danetune.drift(run, later.assign(years=np.nan))
    assert (found.drifted, found.verdict, found.predictions) == (["years"], "drifted", None)


def test_a_bag_that_is_less_spread_than_its_folds_is_quiet():
    rng, target = np.random.default_rng(0), Target(name="y", task="regression")
    signal, fold_noise, label_noise, new_signal = rng.normal(size=(4, 20_000))
    roles = typed({LABEL: 0.1 * signal + label_noise})
    summary = summarise_predictions(0.1 * signal + 0.1 * fold_noise, roles, target)
    quiet, moved = (
        check_predictions(summary, 0.1 * new_signal + shift, target, ShareTest(1))
        for shift in (0.03, 0.3)
    )
    assert quiet.distance > 0.1
    assert (bool(quiet.cause), bool(moved.cause)) == (False, True)


def test_a_table_or_a_model_in_place_of_a_path_is_refused(run):
    with pytest.raises(danetune.InputError, match="of a model or a run, not this DataFrame"):
        danetune.drift(ROWS, run)
    with pytest.raises(danetune.InputError, match="of a run, not this Model"):
        danetune.retrain(danetune.load(run), ROWS)


def test_python_values_of_several_types_are_read_as_predict_reads_them(tmp_path):
    frame = mixed_frame(300).assign(weight=2.0, firm=np.arange(300) // 2)
    run = make_run(tmp_path / "run", frame, weight="weight", group="firm")
    frame.loc[0, ["x", "weight"]] = 1.0, 0.0
    rows = frame.to_dict("records")
    rows[0] |= {"x": 1, "weight": 0}
    rows[2] |= {"x": str(rows[2]["x"]), "firm": "1"}
    found = danetune.drift(run, rows)
    assert (found, found.rows) == (danetune.drift(run, frame), 299)
    rows[150:] = [row | {"x": "soon"} for row in rows[150:]]
    assert "cannot be read, such as 'soon'" in danetune.drift(run, rows).columns[0].cause
