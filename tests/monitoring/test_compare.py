"""`danetune compare` on real bundles."""

import tarfile

import numpy as np
import pytest
from sklearn import metrics

import danetune
from support.make_fixture import FIXTURES
from support.runs import command, make_run, mixed_frame, saved

ROWS = mixed_frame(1500, seed=1)


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    return lambda rows, **keys: make_run(tmp_path_factory.mktemp("made") / "run", rows, **keys)


@pytest.fixture(scope="module")
def large(make):
    return make(mixed_frame(1500), positive="churned")


@pytest.fixture(scope="module")
def small(make):
    return make(mixed_frame(150), positive="churned")


def test_a_model_of_a_tenth_of_the_rows_is_worse(large, small, tmp_path, capfd):
    table = saved(ROWS, tmp_path / "rows.csv")
    said = command(capfd, "compare", large, small, table, "--csv")
    found = said.frame().set_index("metric")
    assert list(found) == ["rows", "first", "second", "difference", "low", "high", "better"]
    assert list(found.index) == ["auc", "log_loss", "brier", "accuracy"]
    assert set(found.better) == {"first"}
    assert said.err.startswith("The first model is better by auc on 1,500 rows")
    auc = found.loc["auc"].drop("better").astype(float)
    for name, run in {"first": large, "second": small}.items():
        chances = danetune.load(run).predict_proba(ROWS)[:, 0]
        assert auc[name] == pytest.approx(metrics.roc_auc_score(ROWS.label == "churned", chances))
    assert auc.low < auc.difference == pytest.approx(auc.second - auc["first"])
    assert auc.difference < auc.high < 0
    assert "The second model is better" in command(capfd, "compare", small, large, table).out


@pytest.mark.parametrize("rows", [1, 3, 30, 1500])
def test_no_model_is_worse_than_itself(large, rows):
    found = danetune.compare(large, danetune.load(large), ROWS[:rows])
    assert {own.better for own in found.differences} == {"neither"}
    assert "the same predictions" in found.message


def test_few_rows_or_one_class_cannot_tell(large, small):
    assert "6 rows cannot tell" in danetune.compare(large, small, ROWS[:6]).message
    found = danetune.compare(large, small, ROWS[ROWS.label == "stayed"])
    assert found.better == "neither"
    assert found.message.endswith("by auc: every row has the same label.")


def test_each_keeps_its_threshold_whatever_its_positive_class_features_and_metric(large, make):
    rows = mixed_frame(600).drop(columns="y")
    other = make(rows, metric="f1", positive="stayed")
    found = danetune.compare(large, other, ROWS)
    assert [own.metric for own in found.differences[:2]] == ["auc", "f1"]
    assert "selected by auc and by f1. Here auc decides" in found.notices[-1]
    assert "the first one's, 'churned'" in found.notices[-2]
    for label in ("churned", "stayed"):
        own = danetune.compare(large, other, ROWS, metric="f1", positive=label).differences[0]
        called = (danetune.load(run).predict(ROWS) for run in (large, other))
        scores = [metrics.f1_score(ROWS.label, classes, pos_label=label) for classes in called]
        assert [own.first, own.second] == pytest.approx(scores)


def test_a_users_own_metric_and_costs_decide_in_the_right_direction(large, small):
    def mistakes(y_true, y_pred):
        return float(np.mean(y_true != y_pred))

    for keys in ({"metric": mistakes}, {"metric": "cost", "costs": "fn=2,fp=1"}):
        own = danetune.compare(small, large, ROWS, **keys).differences[0]
        assert (own.better, own.high < 0) == ("second", True)


def test_one_models_weights_and_groups_hold_for_both(large, make):
    def with_roles(rows):
        return rows.assign(w=np.arange(len(rows)) % 3, customer=np.arange(len(rows)))

    other = make(with_roles(mixed_frame(300)), weight="w", group="customer")
    rows = with_roles(ROWS[:300])
    found = danetune.compare(large, other, rows)
    own, chances = found.differences[0], danetune.load(large).predict_proba(rows)[:, 0]
    expected = metrics.roc_auc_score(rows.label == "churned", chances, sample_weight=rows.w)
    assert (own.rows, own.first) == (200, pytest.approx(expected))
    assert "Left out 100 rows that only one model can score." in found.notices
    # Copies of a customer's row tell no more than the row.
    copied = danetune.compare(large, other, rows.loc[rows.index.repeat(9)]).differences[0]
    assert copied.high - copied.low == pytest.approx(own.high - own.low, rel=0.1)


def test_classes_are_matched_by_name(make):
    def coded(rows, seed, extra=None):
        """As numbers 2 is before 10, and as text it is after."""
        frame = mixed_frame(rows, "multiclass", seed)
        frame["label"] = frame.label.map({"stayed": "2", "churned": "10", "paused": "7"})
        return frame.assign(label=frame.label.mask(frame.noise > 1.5, extra or frame.label))

    numbers = make(coded(500, 0).astype({"label": int}), task="multiclass")
    words, rows = make(coded(500, 0, "other")), coded(400, 1, "other")
    known = rows[rows.label != "other"]
    expected = []
    for model in map(danetune.load, (numbers, words)):
        true = known.label.to_numpy()[:, None] == model.classes_.astype(str)
        expected.append(-np.log(model.predict_proba(known)[true]).mean())
    for step in (1, -1):
        own = danetune.compare(*[numbers, words][::step], rows).differences[0]
        assert (own.metric, own.rows) == ("log_loss", len(known))
        assert [own.first, own.second] == pytest.approx(expected[::step])


def test_only_shared_quantiles_are_scored_and_other_targets_are_refused(large, make):
    rows, new = mixed_frame(400, "regression"), mixed_frame(300, "regression", 1)
    wide, narrow = (make(rows, quantiles=levels) for levels in ("0.1,0.5,0.9", "0.25,0.9"))
    own = danetune.compare(wide, narrow, new, metric="pinball").differences[0]
    tops = (danetune.load(run).predict_quantiles(new)[:, -1] for run in (wide, narrow))
    expected = [metrics.mean_pinball_loss(new.label, top, alpha=0.9) for top in tops]
    assert [own.first, own.second] == pytest.approx(expected)
    found = danetune.compare(wide, make(rows), new)
    assert [own.metric for own in found.differences] == ["rmse", "mae", "r2"]
    with pytest.raises(danetune.InputError, match="as regression and the second as binary"):
        danetune.compare(wide, large, new)
    with pytest.raises(danetune.InputError, match="predicts 'label' and the second 'x'"):
        danetune.compare(wide, make(rows, target="x"), new)


def test_other_classes_are_refused(large, make):
    other = make(mixed_frame(150).replace({"churned": "left"}))
    with pytest.raises(danetune.InputError, match="at least two in common"):
        danetune.compare(large, other, ROWS)


def test_bundles_of_both_formats_are_compared(tmp_path):
    for n in (1, 2):
        with tarfile.open(FIXTURES / f"run{n}-bundle{n}.tar.xz") as archive:
            archive.extractall(tmp_path / str(n), filter="data")
    old, new = (tmp_path / f"{n}/run/models/lightgbm" for n in (1, 2))
    assert danetune.compare(old, new, tmp_path / "2/rows.csv").differences[0].rows > 1
