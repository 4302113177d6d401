"""What the report, the summary and the terminal say of ensembles, students and refits."""

import re

import pandas as pd
import pytest

import danetune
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


def with_a_rival_danet(journal, kind, worse):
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


def test_what_the_danet_keeps_of_the_ensemble_is_said(journal):
    read, delivered = journal.predictions, Leaderboard(journal).models()["danet"].model
    journal.predictions = lambda m: {"test": read(m)["test"] + 50} if m == delivered else read(m)
    board = pd.DataFrame(summary_of(journal).sheet.rows).set_index("model")
    gains = board.test["constant"] - board.test
    kept, size = gains.danet / gains.ensemble, board.bytes.ensemble / board.bytes.danet
    assert f"It keeps {kept:.1%} of the ensemble's gain" in page_of(journal).answer.lead[1]
    wanted = (
        rf"Beside the ensemble, danet is .*{size:.1f}. smaller, and keeps {kept:.1%} of its gain"
    )
    assert re.search(wanted, " ".join(summary_of(journal).sentences))


def test_a_refit_is_marked_wherever_its_validation_score_is(refined, journal):
    board = danetune.Run(refined).leaderboard.set_index("model")
    assert set(board.index[board.refitted]) == {"danet", "lightgbm"}
    assert board.valid["danet"] == pytest.approx(journal.fits[DANET].valid)
    assert [row["kind"] for row in summary_of(journal).sheet.rows] == ["", "refit", "refit", ""]
    table = chapter(page_of(journal), "Models").blocks[0]
    assert [cell.footnote for cell in cells(table, "Validation")] == ["", "*", "*", ""]
    assert table.caption.startswith("* Refitted")


def test_a_student_that_wins_is_named_and_has_no_trial(journal):
    direct = with_a_rival_danet(journal, "search", 1)
    journal.fits[DANET] = journal.fits[DANET].replace(kind="student")
    summary, page = summary_of(journal), page_of(journal)
    (row,) = (row for row in summary.sheet.rows if row["model"] == "danet")
    assert (row["kind"], row["trial"]) == ("student refit", None)
    (said,) = (own for own in summary.sentences if own.startswith("danet is a student"))
    assert said.endswith(f"the best direct fit {direct:.5g}.")
    assert block(page, "About these models").sentences[0].startswith("DANet is a student")
    assert "distilled from the ensemble" in page.answer.lead[1]
    assert block(page, "Which columns DANet's masks group")


def test_a_student_that_loses_is_said_to(journal):
    student = with_a_rival_danet(journal, "student", 1)
    wanted = rf"danet is a direct fit\..* a student of the ensemble {student:.5g}\."
    assert re.search(wanted, " ".join(summary_of(journal).sentences))


def test_a_model_of_a_sample_is_said_to_be_one(journal):
    journal.fits = {n: journal.fits[n].replace(rows=120) for n in (DANET, LIGHTGBM)}
    (said,) = (own for own in summary_of(journal).sentences if "sample" in own)
    assert re.fullmatch(r"\w+ and \w+ trained only on a sample of about 120 rows\.", said)
    assert "danet trained only on a sample" in " ".join(page_of(journal).answer.cautions)


def test_importances_say_whose_they_are(journal):
    lead = " ".join(chapter(page_of(journal), "Columns").lead)
    assert "The ensemble is not measured as a whole. LightGBM's figures are from a member" in lead
    assert "DANet's figures are from the fit that its refit repeats." in lead


def test_further_fits_are_counted_and_timed_apart_from_trials(journal):
    failed = {"status": "failed", "cause": "its worker died"}
    journal.fits[8] = made_fit(8, kind="fold", fold=3, parent=LIGHTGBM, seconds=500, **failed)
    assert tally(journal) == [
        "2 trials ended: 2 complete.",
        "7 further fits ended: 5 folds and 2 refits. Of those, 1 gave no model.",
    ]
    assert failures(journal) == ["1 lightgbm fold failed: its worker died"]
    page = page_of(journal)
    assert any(fact.startswith("2 trials and 7 further fits in") for fact in page.facts)
    table = chapter(page, "Search").blocks[0]
    place = [cell.text for cell in cells(table, "Family")].index("LightGBM")
    assert [cells(table, name)[place].order for name in ("Trials", "Further fits")] == [1, 4]
    assert cells(table, "Time")[place].order > 500
    bars = [text for own in block(page, "Where the fits ran").traces for text in own["hovertext"]]
    assert any(text.startswith("Fold 3 of trial 4: failed") for text in bars)


def test_the_terminal_says_once_that_the_search_is_on_a_sample(journal, capfd, monkeypatch):
    monkeypatch.setattr("danetune.report.terminal._PLAIN_SECONDS", 0)
    terminal = Terminal()
    terminal.progress([journal], None)
    assert capfd.readouterr().out.startswith("2 trials and 6 further fits ended, 0 running.")
    journal.fits[8] = made_fit(8, rows=120)
    for _ in range(2):
        terminal.progress([journal], None)
    assert capfd.readouterr().out.count("trials use a sample of about 120") == 1
