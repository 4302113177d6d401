"""What the report, the summary and the terminal say of ensembles, students and refits."""

import re
from types import SimpleNamespace

import pandas as pd
import pytest

import danetune
from danetune.metrics import find_metric
from danetune.report.chapters.formatting import error_sentence
from danetune.report.provenance import describe_bagging
from danetune.report.summary import failures, table_sections, tally
from danetune.report.terminal import Terminal
from danetune.selection.leaderboard import Leaderboard
from support.records import block, chapter, journal_of, made_fit, modelled_fit, page_of

DANET, LIGHTGBM = 0, 4


@pytest.fixture
def journal(refined):
    return journal_of(refined)


def cells(table, heading):
    return [row[table.columns.index(heading)] for row in table.rows]


def summary_of(journal):
    return table_sections(Leaderboard(journal))[0]


def with_a_second_danet(journal, kind, worse):
    """It is still running, so that the store need not have its files."""
    valid = journal.fits[DANET].valid + worse
    journal.fits[20] = modelled_fit(20, valid, family="danet", kind=kind, status="running")
    return valid


def test_the_members_and_their_weights_are_those_of_the_bundle(refined, journal):
    members = pd.DataFrame(
        pd.read_json(refined / "models/best/manifest.json", typ="series").members
    )
    weights = members.groupby("predictor").weight.sum().to_dict()
    page = page_of(journal)
    (table,) = chapter(page, "Ensemble").blocks
    shown = zip(cells(table, "Member"), cells(table, "Weight"), strict=True)
    assert {name.text.lower(): weight.bar for name, weight in shown} == pytest.approx(weights)
    assert {cell.text for cell in cells(table, "Trained on")} == {"3 folds"}
    assert page.answer.headline == "Ship the ensemble"
    assert page.answer.cards[0].remark.startswith("In models/best, for Python. ")
    markdown = (refined / "leaderboard.md").read_text()
    listed = re.findall(r"\| (\w+) \| (\S+) \|", markdown.partition("members")[2].split("##")[-1])
    listed = {name: float(weight) for name, weight in listed if name in weights}
    assert listed == pytest.approx(weights, abs=1e-3)


def test_the_danets_error_is_compared_with_the_ensembles(journal):
    read, delivered = journal.predictions, Leaderboard(journal).models()["danet"].model
    journal.predictions = lambda m: {"test": read(m)["test"] + 50} if m == delivered else read(m)
    board = pd.DataFrame(summary_of(journal).sheet.rows).set_index("model")
    excess = board.test.danet / board.test.ensemble - 1
    size = board.bytes.ensemble / board.bytes.danet
    error = f"It has {excess:.0%} more error than the ensemble (RMSE on the test rows)."
    assert page_of(journal).answer.lead[1].endswith(error)
    pattern = rf"Compared with the ensemble, danet is .*{size:.1f}. smaller\. {re.escape(error)}"
    assert re.search(pattern, " ".join(summary_of(journal).sentences))


@pytest.mark.parametrize(
    ("metric", "score", "ensemble", "expected"),
    [
        ("auc", 0.885, 0.9, "15% more error than the ensemble (1 - AUC"),
        ("r2", -0.5, 0.5, "200% more error than the ensemble (1 - R²"),
        ("log_loss", 0.39, 0.4, "2.5% less error than the ensemble (log loss"),
        ("rmse", 2.0001, 2.0, "about the same error as the ensemble (RMSE"),
        ("accuracy", 0.9, 1.0, None),
        ("auc", float("nan"), 0.9, None),
        ("auc", 0.9, float("nan"), None),
    ],
)
def test_error_is_one_minus_the_score_where_higher_is_better(metric, score, ensemble, expected):
    entries = (SimpleNamespace(scores={"valid": value}) for value in (score, ensemble))
    sentence = error_sentence(find_metric(metric), *entries, "valid")
    assert sentence == (f"It has {expected} on the validation rows)." if expected else "")


@pytest.mark.parametrize(
    ("folds", "repeats", "expected"),
    [
        (1, 1, "ensembled without bagging."),
        (5, 1, "5-fold cross-validation, as far as time allows."),
        (5, 2, "5-fold cross-validation, repeated twice."),
        (5, 3, "5-fold cross-validation, repeated 3 times."),
    ],
)
def test_the_cross_validation_is_described(folds, repeats, expected):
    given = {
        "folds": folds,
        "repeats": repeats,
        "target": SimpleNamespace(classes=(0, 1), costs=None),
    }
    usual, tiny = (
        describe_bagging(SimpleNamespace(**given, tiny_holdout=t)) for t in (False, True)
    )
    assert expected in usual
    assert tiny == usual + " Each family's best is chosen by its log loss over the folds." * (
        folds > 1
    )


def test_a_refit_is_marked_wherever_its_validation_score_is(refined, journal):
    board = danetune.Run(refined).leaderboard.set_index("model")
    assert set(board.index[board.refitted]) == {"danet", "lightgbm"}
    assert board.valid["danet"] == pytest.approx(journal.fits[DANET].valid)
    assert [row["kind"] for row in summary_of(journal).sheet.rows] == ["", "refit", "refit", ""]
    table = chapter(page_of(journal), "Models").blocks[0]
    assert [cell.footnote for cell in cells(table, "Validation")] == ["", "*", "*", ""]
    assert table.caption.startswith("* Refitted")


def test_a_student_that_wins_is_named_and_has_no_trial(journal):
    direct = with_a_second_danet(journal, "search", 1)
    journal.fits[DANET] = journal.fits[DANET].replace(kind="student")
    summary, page = summary_of(journal), page_of(journal)
    (row,) = (row for row in summary.sheet.rows if row["model"] == "danet")
    assert (row["kind"], row["trial"]) == ("student refit", None)
    (sentence,) = (text for text in summary.sentences if text.startswith("danet is a student"))
    assert sentence.endswith(f"against {direct:.5g} for the best fit without distillation.")
    assert block(page, "About these models").sentences[0].startswith("DANet is a student")
    assert "distilled from the ensemble" in page.answer.lead[1]
    assert block(page, "Which columns DANet's masks group")


def test_a_student_that_loses_has_its_score_reported(journal):
    student = with_a_second_danet(journal, "student", 1)
    pattern = rf"danet is a direct fit, .* against {student:.5g} for a student distilled from the"
    assert re.search(pattern, " ".join(summary_of(journal).sentences))


def test_a_model_trained_on_a_sample_is_flagged(journal):
    journal.fits = {n: journal.fits[n].replace(rows=120) for n in (DANET, LIGHTGBM)}
    (sentence,) = (text for text in summary_of(journal).sentences if "sample" in text)
    assert re.fullmatch(r"\w+ and \w+ trained only on a sample of about 120 rows\.", sentence)
    assert "danet trained only on a sample" in " ".join(page_of(journal).answer.notes)


def test_importances_name_the_fit_that_they_come_from(journal):
    lead = " ".join(chapter(page_of(journal), "Columns").lead)
    assert (
        "Importances are not measured for the ensemble as a whole. "
        "LightGBM's importances are from a member"
    ) in lead
    assert "DANet's importances are from the fit before its refit." in lead


def test_follow_up_fits_are_counted_and_timed_apart_from_trials(journal):
    failed = {"status": "failed", "cause": "its worker died"}
    journal.fits[8] = made_fit(8, kind="fold", fold=3, parent=LIGHTGBM, seconds=500, **failed)
    assert tally(journal) == [
        "2 trials ended: 2 complete.",
        "7 follow-up fits ended: 5 folds and 2 refits. Of those, 1 gave no model.",
    ]
    assert failures(journal) == ["1 lightgbm fold failed: its worker died"]
    page = page_of(journal)
    assert any(fact.startswith("2 trials and 7 follow-up fits in") for fact in page.facts)
    table = chapter(page, "Search").blocks[0]
    place = [cell.text for cell in cells(table, "Family")].index("LightGBM")
    assert [cells(table, name)[place].order for name in ("Trials", "Follow-up fits")] == [1, 4]
    assert cells(table, "Time")[place].order > 500
    bars = [
        text for trace in block(page, "Where the fits ran").traces for text in trace["hovertext"]
    ]
    assert any(text.startswith("Fold 3 of trial 4: failed") for text in bars)


def test_the_terminal_says_once_that_the_search_is_on_a_sample(journal, capfd, monkeypatch):
    monkeypatch.setattr("danetune.report.terminal._PLAIN_SECONDS", 0)
    terminal = Terminal()
    terminal.progress([journal], None)
    assert capfd.readouterr().out.startswith("2 trials and 6 follow-up fits ended, 0 running.")
    journal.fits[8] = made_fit(8, rows=120)
    for _ in range(2):
        terminal.progress([journal], None)
    assert capfd.readouterr().out.count("trials use a sample of about 120") == 1
