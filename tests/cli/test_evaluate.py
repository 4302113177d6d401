import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import danetune
from support.runs import command, make_run, mixed_frame, saved


def labelled(rows, task="binary", seed=1):
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 9, rows) / 2
    return mixed_frame(rows, task, seed).assign(w=weights, customer=np.arange(rows) // 6)


ROWS = labelled(120)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Chosen by F1, so that it has a threshold."""
    roles = {"weight": "w", "group": "customer", "metric": "f1", "positive": "churned"}
    return make_run(tmp_path_factory.mktemp("made") / "run", labelled(600, seed=0), **roles)


@pytest.fixture
def evaluate(tmp_path, capfd):
    def evaluated(model, rows, *flags):
        table = saved(rows, tmp_path / "rows.csv") if isinstance(rows, pd.DataFrame) else rows
        result = command(capfd, "evaluate", model, table, "--csv", *flags)
        return result.frame().set_index("slice").replace("", "nan").astype(float), result.err

    return evaluated


def test_scores_are_scikit_learns_with_the_runs_weights_and_threshold(run, evaluate):
    scores, notices = evaluate(run, ROWS, "--by", "colour")
    scores = scores.loc[:, :"accuracy"]
    assert list(scores) == ["rows", "f1", "low", "high", "auc", "log_loss", "brier", "accuracy"]
    parts = {"all": ROWS, **{f"colour = {c}": ROWS[ROWS.colour == c] for c in ("None", "red")}}
    parts["colour is blank"] = ROWS[ROWS.colour == ""]
    assert (list(scores.index), notices) == (list(parts), "")
    model = danetune.load(run)
    predicted, probabilities = model.predict(ROWS), model.predict_proba(ROWS)
    for title, rows in parts.items():
        true, called = rows.label == "churned", predicted[rows.index] == "churned"
        chances, weights = probabilities[rows.index, 0], {"sample_weight": rows.w}
        found = scores.loc[title]
        assert found.drop(["low", "high"]).tolist() == pytest.approx(
            [
                len(rows),
                metrics.f1_score(true, called, **weights),
                metrics.roc_auc_score(true, chances, **weights),
                metrics.log_loss(true, chances, **weights),
                metrics.brier_score_loss(true, chances, **weights),
                metrics.accuracy_score(true, called, **weights),
            ]
        )
        assert found.low < found.f1 <= found.high


def test_the_runs_test_rows_get_the_leaderboards_score_and_interval(run, evaluate):
    tested = pd.read_parquet(run / "scored.parquet").query("split == 'test'").row
    found = evaluate(run, labelled(600, seed=0).iloc[tested])[0].loc["all"]
    listed = pd.read_csv(run / "leaderboard.csv").set_index("model").loc["lightgbm"]
    assert [found.f1, found.low, found.high] == pytest.approx(
        [listed.test, listed.test_low, listed.test_high]
    )


def test_without_the_runs_weights_and_groups_it_says_so(run, evaluate):
    scores, notices = evaluate(run, ROWS.drop(columns=["w", "customer"]))
    assert scores.accuracy["all"] == pytest.approx(
        np.mean(danetune.load(run).predict(ROWS) == ROWS.label)
    )
    assert "weighted its rows by 'w', which rows.csv lacks" in notices
    assert "grouped its rows by 'customer', which rows.csv lacks" in notices


def test_a_spreadsheets_export_scores_the_same(run, evaluate, tmp_path):
    typed = ROWS.assign(label=ROWS.label.replace({"churned": " Churned", "stayed": "STAYED "}))
    text = typed.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (table := tmp_path / "export.csv").write_text(f"March;;\r\n{text}", "utf-8-sig", newline="")
    assert evaluate(run, table)[0].equals(evaluate(run, ROWS)[0])


def test_blank_and_unknown_labels_are_left_out_and_named(run, evaluate):
    rows = ROWS.copy()
    rows.loc[117:, ["label", "w"]] = [["", 1], ["paused", np.nan], ["NA", 1]]
    scores, notices = evaluate(run, rows, "--by", "colour")
    assert scores.equals(evaluate(run, ROWS[:117], "--by", "colour")[0])
    assert notices == (
        "Left out 3 rows of rows.csv with no label, or with one that training never saw: "
        "'paused'.\n"
    )


def test_what_a_slice_cannot_show_is_blank_with_the_reason(run, evaluate):
    scores, notices = evaluate(run, ROWS.assign(part=ROWS.label), "--by", "part")
    assert scores.auc.isna().tolist() == [False, True, True]
    assert scores.log_loss.notna().all()
    assert "no auc for 'part = churned' and 'part = stayed': every row has the same" in notices


def test_rows_of_weight_0_shape_nothing(run, evaluate):
    idle = labelled(60, seed=2).assign(w=0, colour="mauve", x="unknown", customer=range(99, 39, -1))
    idle.loc[::2, "label"] = "-9999"
    mixed = pd.concat([idle[:30], ROWS[:50], idle[30:], ROWS[50:]])
    scores, notices = evaluate(run, mixed, "--by", "colour")
    assert scores.equals(evaluate(run, ROWS, "--by", "colour")[0])
    assert notices == "Left out 60 rows of rows.csv with weight 0.\n"


def test_a_perfect_score_on_a_small_slice_has_a_wide_interval(run, evaluate):
    right = ROWS[danetune.load(run).predict(ROWS) == ROWS.label].drop_duplicates("customer")
    four = right.groupby("label").head(2).index
    scores, _ = evaluate(run, ROWS.assign(few=ROWS.index.isin(four).astype(int)), "--by", "few")
    found = scores.loc["few = 1"]
    assert (found.rows, found.f1, found.high) == (4, 1, 1)
    assert found.low < 0.5


def test_numbers_make_slices_in_their_order(run, evaluate):
    scores, _ = evaluate(run, ROWS.assign(n=["10", "9", "NA", "10.0", "-1", ""] * 20), "--by", "n")
    expected = {"all": 120, "n = -1": 20, "n = 9": 20, "n = 10": 40, "n is blank": 40}
    assert list(scores.rows.items()) == list(expected.items())


def test_users_text_stays_text(run, tmp_path, capfd):
    table = saved(ROWS.assign(**{"=A1": "[bold]a\x1b[2J"}), tmp_path / "rows.csv")
    shown = command(capfd, "evaluate", run, table, "--by", "=A1")
    assert shown.out.splitlines()[-1].startswith("=A1 = [bold]a\\x1b[2J ")
    written = command(capfd, "evaluate", run, table, "--by", "=A1", "--csv").frame()
    assert written.slice[1] == "'=A1 = [bold]a\\x1b[2J"


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (ROWS.rename(columns={"label": "Lable"}), [], "no column 'label'. Did you mean 'Lable'?"),
        (ROWS, ["--by", "color"], "rows.csv has no column 'color'. Did you mean 'colour'?"),
        (ROWS.assign(label=1), [], "never saw: '1'. The classes are 'churned' and 'stayed'."),
        (ROWS.assign(w=-1), [], "Weights must be finite numbers and not negative"),
        (ROWS.assign(w=0), [], "Every weight in column 'w' of rows.csv is 0."),
        (ROWS[:0], [], "rows.csv has no rows."),
        (labelled(1001), ["--by", "id"], "would make 1,001 slices"),
    ],
)
def test_bad_input_gets_one_message(run, tmp_path, capfd, rows, flags, message):
    result = command(capfd, "evaluate", run, saved(rows, tmp_path / "rows.csv"), *flags)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize(
    ("classes", "written"),
    [((False, True), ("FALSE", "yes")), ((0, 1), ("0.0", "1.0")), (("a", "A"), ("a", "A"))],
)
def test_labels_of_each_type_are_found_as_other_programs_write_them(
    tmp_path, evaluate, classes, written
):
    def relabelled(rows, labels):
        return rows.assign(label=np.where(rows.label == "stayed", *labels))

    run = make_run(tmp_path / "run", relabelled(mixed_frame(300), classes))
    right = danetune.load(run).predict(ROWS) == relabelled(ROWS, classes).label
    scores, notices = evaluate(run, relabelled(ROWS, written))
    assert (scores.accuracy["all"], notices) == (pytest.approx(right.mean()), "")


def test_a_class_may_be_absent(tmp_path, evaluate):
    run = make_run(tmp_path / "run", mixed_frame(300, "multiclass"))
    rows, model = mixed_frame(60, "multiclass", 1).query("label != 'paused'"), danetune.load(run)
    expected = metrics.log_loss(rows.label, model.predict_proba(rows), labels=model.classes_)
    assert evaluate(run, rows)[0].log_loss["all"] == pytest.approx(expected)


def test_a_ranking_is_scored_by_group_and_amounts_are_read_as_written(tmp_path, evaluate, capfd):
    def graded(rows):
        return rows.assign(label=((rows.label - 800) // 150).clip(0))

    table, rows = graded(labelled(300, "regression", 0)), graded(labelled(60, "regression"))
    run = make_run(tmp_path / "run", table, metric="ndcg@3", group="customer", ignore="w,shop")
    values = danetune.load(run).predict(rows)
    gains = (2 ** rows.label.to_numpy() - 1).reshape(10, 6)
    found = evaluate(run, rows.assign(label=rows.label.map("${:.2f}".format)))[0].loc["all"]
    assert found["ndcg@3"] == pytest.approx(metrics.ndcg_score(gains, values.reshape(10, 6), k=3))
    assert found.rmse == pytest.approx(metrics.root_mean_squared_error(rows.label, values))
    result = command(
        capfd, "evaluate", run, saved(rows.drop(columns="customer"), tmp_path / "a.csv")
    )
    assert (result.status, "ndcg@3 cannot be scored without it" in result.err) == (2, True)


def test_names_in_other_capitals_give_the_same_scores(run, evaluate):
    scores, notices = evaluate(run, ROWS.rename(columns=str.upper), "--by", "colour")
    pd.testing.assert_frame_equal(scores, evaluate(run, ROWS, "--by", "colour")[0])
    assert "'LABEL' as 'label'" in notices
