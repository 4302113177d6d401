"""Which cautions a run gets, and that they lead wherever its result is shown."""

import json
import re
import tarfile
from html import unescape

import numpy as np
import pandas as pd
import pytest

from danetune.report.cautions import casts_doubt, find_cautions
from danetune.report.chapters.subject import Subject
from danetune.report.chapters.verdict import headline
from danetune.selection.leaderboard import Leaderboard
from danetune.tables.cautions import Caution
from support.make_fixture import FIXTURES
from support.records import journal_of, page_of
from support.runs import command, make_run, mixed_frame


def codes_of(journal):
    return [caution.code for caution in find_cautions(Leaderboard(journal))]


def stored(run):
    return json.loads((run / "run.json").read_text())["cautions"]


def with_table(journal, **changes):
    journal.table = journal.table.model_copy(update=changes)
    return journal


def test_a_sound_run_has_none_and_says_ship(copied, capfd):
    assert "\n\n**Ship the " in (copied / "leaderboard.md").read_text()
    printed = command(capfd, "report", copied).out
    assert stored(copied) == []
    assert printed.strip().startswith("Ship the ")
    assert "<h1>Ship the " in (copied / "report.html").read_text()


def test_a_doubt_leads_the_terminal_the_markdown_and_the_page(tmp_path, capfd):
    run = make_run(tmp_path / "run", mixed_frame(300), test=mixed_frame(25, seed=1))
    printed = command(capfd, "report", run).out.strip().splitlines()
    (caution,) = stored(run)
    assert caution["code"] == "small_test"
    assert "25 test rows" in (message := caution["message"])
    verdict = "Check the cautions before you use the LightGBM model"
    assert printed[:2] == [f"{verdict}.", f"Caution: {message}"]
    assert printed[-2] == f"{verdict}. {message}"
    paragraphs = (run / "leaderboard.md").read_text().split("\n\n")
    assert paragraphs[1:3] == [f"**{verdict}.**", f"**Caution:** {message}"]
    page = unescape((run / "report.html").read_text().partition("</main>")[0])
    assert page.index(f"<h1>{verdict}") < page.index(message) < page.index('class="lead"')
    assert not re.search("Ship|Recommended", page + "".join(printed))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("seed", range(2))
def test_shuffled_labels_have_no_signal(tmp_path, task, seed):
    frame = mixed_frame(600, task, seed)
    frame["label"] = np.random.default_rng(seed).permutation(frame.label)
    journal = journal_of(make_run(tmp_path / "run", frame))
    assert codes_of(journal)[0] == "no_signal"
    assert page_of(journal).answer.headline.startswith("Do not ship")


def test_a_lead_that_the_test_rows_do_not_confirm_is_no_signal(tmp_path):
    test = mixed_frame(200, seed=1)
    test["label"] = np.random.default_rng(0).permutation(test.label)
    board = Leaderboard(journal_of(make_run(tmp_path / "run", mixed_frame(), test=test)))
    assert find_cautions(board)[0].code == "no_signal"
    assert "test rows" in find_cautions(board)[0].message


@pytest.mark.parametrize("slip", [-1e5, 1e5])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_wild_test_row_does_not_decide_whether_there_is_signal(tmp_path, slip, shuffled):
    rows, test = mixed_frame(600, "regression"), mixed_frame(200, "regression", seed=1)
    test.loc[0, "label"] *= slip
    if shuffled:
        rows["label"] = np.random.default_rng(0).permutation(rows.label)
    journal = journal_of(make_run(tmp_path / "run", rows, test=test))
    assert codes_of(journal) == ["no_signal"] * shuffled + ["outliers"]


def _few_churned():
    rows = mixed_frame(400, seed=1)
    return pd.concat([rows[rows.label == "stayed"], rows[rows.label == "churned"][:4]])


@pytest.mark.parametrize(
    ("rows", "keys", "shortage"),
    [
        (600, {"test": _few_churned().assign(w=1)}, "4 test rows of the class 'churned'"),
        (
            600,
            {"test": mixed_frame(200, seed=1).assign(w=[1] * 12 + [0] * 188), "weight": "w"},
            "12 test rows,",
        ),
        (100, {"holdout": 0}, "validation rows"),
    ],
    ids=["rare class", "weights of 0", "no test rows"],
)
def test_a_score_that_rests_on_few_rows_is_doubted(tmp_path, rows, keys, shortage):
    run = make_run(tmp_path / "run", mixed_frame(rows).assign(w=1), **keys)
    found = {own.code: own.message for own in find_cautions(Leaderboard(journal_of(run)))}
    assert shortage in found["small_test"]


@pytest.mark.parametrize(
    ("code", "doubt"),
    [("shift", True), ("duplicates", True), ("outliers", False), ("a later code", True)],
)
def test_the_tables_cautions_are_shown_and_some_cast_doubt(binary, code, doubt):
    journal = with_table(journal_of(binary), cautions=(Caution(code=code, message="Why."),))
    answer = page_of(journal).answer
    assert answer.cautions == ["Why."]
    assert answer.headline.startswith("Ship") != doubt


@pytest.mark.parametrize(
    ("column", "code"),
    [
        (lambda f: {"refund": f.label == "churned"}, "leak"),
        (lambda f: {"customer_id": [f"c{n % 50}" for n in f.index]}, "groups"),
        (
            lambda f: {"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(f.index % 9, "D")},
            "dates",
        ),
    ],
)
def test_each_data_check_has_its_code(tmp_path, column, code):
    frame = mixed_frame()
    journal = journal_of(make_run(tmp_path / "run", frame.assign(**column(frame))))
    assert codes_of(journal) == [code]
    assert headline(Subject(Leaderboard(journal))).startswith("Ship") == (code == "dates")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"families": "neighbours"}, "with their labels, in models/best and models/neighbours."),
        ({"keep_training_data": True}, "With --keep-training-data"),
    ],
)
def test_training_data_in_the_models_is_told_and_casts_no_doubt(tmp_path, keys, expected):
    run = make_run(tmp_path / "run", mixed_frame(), **keys)
    (caution,) = find_cautions(Leaderboard(journal_of(run)))
    assert (caution.code, casts_doubt(caution)) == ("training_data", False)
    assert expected in caution.message


def test_report_gives_a_run_of_format_1_its_cautions(tmp_path, capfd):
    with tarfile.open(FIXTURES / "run1-bundle1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run = tmp_path / "run"
    assert command(capfd, "report", run).status == 0
    found = {caution["code"]: caution["message"] for caution in stored(run)}
    assert found.keys() == {"dates", "training_data"}
    assert "64 real rows" in found["training_data"]
    assert journal_of(run).info.format_version == 1


def test_a_job_names_its_tables_cautions_and_its_index_leads_with_them(tmp_path, capfd):
    tables = [
        {"name": "north", "table": mixed_frame()},
        {"name": "south", "table": mixed_frame(), "test": mixed_frame(25, seed=1)},
    ]
    run = make_run(tmp_path / "run", None, tables=tables)
    printed = command(capfd, "report", run).out
    (own,) = stored(run / "south")
    assert stored(run / "north") == []
    assert stored(run) == [own | {"message": f"south: {own['message']}"}]
    assert re.match(r"\s*north: Ship the .*\s*south: Check the cautions", printed)
    index = re.sub("<[^>]*>", "", (run / "report.html").read_text().partition("<main>")[2])
    order = ["1 of 2 tables has a model to ship", "south: Check", own["message"], "north: Ship"]
    assert sorted(order, key=index.index) == order


def test_a_table_still_ships_if_its_job_failed_on_another(job):
    journal = journal_of(job / "regression")
    journal.info = journal.info.model_copy(update={"status": "failed"})
    assert page_of(journal).answer.headline.startswith("Ship the ")


def test_a_failed_run_is_not_recommended(binary):
    journal = journal_of(binary)
    journal.info = journal.info.model_copy(update={"status": "failed"})
    assert page_of(journal).answer.headline.startswith("The run failed. Until then, the ")


def test_a_test_file_with_far_more_positives_leads_the_first_screen(tmp_path, capfd):
    rows = mixed_frame(1500)
    rare = pd.concat([rows[rows.label == "stayed"], rows[rows.label == "churned"][:56]])
    run = make_run(tmp_path / "run", rare, test=mixed_frame(300, seed=1))
    (caution,) = stored(run)
    verdict, doubt, *_ = command(capfd, "report", run).out.strip().splitlines()
    assert caution["code"] == "shift"
    assert verdict.startswith("Check the cautions")
    assert doubt == f"Caution: {caution['message']}"


def test_so_does_leaving_out_the_only_useful_column(tmp_path, capfd):
    rows = mixed_frame()
    mail = [f"{label}{n % 30}@example.com" for n, label in enumerate(rows.label)]
    run = make_run(tmp_path / "run", rows[["noise", "label"]].assign(mail=mail))
    verdict, _, cause, *_ = command(capfd, "report", run).out.strip().splitlines()
    assert verdict.startswith("Do not ship")
    assert cause.startswith("Caution: The model cannot learn from 'mail'")
