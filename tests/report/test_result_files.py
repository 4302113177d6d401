import json
import shutil

import pandas as pd
import pytest
import safetensors

import danetune
from danetune.api.publisher import Publisher
from danetune.report.reporter import Reporter
from danetune.report.results import ranking_sheet
from danetune.runs.journal import Journal
from danetune.runs.locks import sole_writer
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder
from support.commands import rows_of
from support.runs import MARKUP, command, make_run, mixed_frame


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("made") / "run", mixed_frame(), families="all")


@pytest.fixture
def run(made, tmp_path):
    return shutil.copytree(made, tmp_path / "run")


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def fail(journal, family):
    for fit in list(journal.fits.values()):
        if fit.family == family:
            journal.fits[fit.number] = fit.ended_as("failed", "=BOOM() <b>\x1b[2J")
    return journal


def test_the_tables_start_with_their_fixed_columns(made):
    trials, board = ((made / name).read_text() for name in ("trials.csv", "leaderboard.csv"))
    assert trials.startswith("trial,family,status,cause,valid,seconds,node,gpus,device,")
    assert board.startswith("model,family,metric,valid,test,fit_seconds,rows_per_second,bytes,")


def test_nothing_is_a_pickle(made):
    for path, content in contents(made).items():
        if path.suffix == ".safetensors":
            assert safetensors.deserialize(content)
        elif path.suffix == ".json":
            assert json.loads(content)
        else:
            # A pickle opens with its protocol, and torch and NumPy keep theirs in a zip.
            assert not content.startswith((b"\x80", b"PK", b"\x93NUMPY")), path


def test_report_rebuilds_deleted_and_damaged_files(made, run, capfd):
    shutil.rmtree(run / "models/best")
    for name in ("trials.csv", "leaderboard.md", "report.html", "models/lightgbm/manifest.json"):
        (run / name).unlink()
    danet = "models/danet/weights.safetensors", "models/danet/model.onnx"
    for name in ("leaderboard.csv", "scored.parquet", *danet):
        (run / name).write_text("damaged")
    result = command(capfd, "report", run)
    assert (result.status, result.err) == (0, "")
    assert "constant" in result.out
    assert contents(run) == contents(made)


def test_report_keeps_a_copy_that_the_user_made(run, capfd):
    shutil.copytree(run / "models/best", run / "models/deployed")
    assert command(capfd, "report", run).status == 0
    assert contents(run / "models/deployed") == contents(run / "models/best")


def test_a_truncated_store_does_not_replace_a_good_bundle(made, run, capfd):
    for weights in run.glob("store/*/weights.safetensors"):
        weights.write_bytes(weights.read_bytes()[:100])
    result = command(capfd, "report", run)
    assert result.status == 2
    assert "is damaged" in result.err
    assert contents(run / "models") == contents(made / "models")


def test_report_writes_only_the_page_while_the_run_is_active(run, capfd):
    (run / "trials.csv").unlink()
    Journal(Folder.at(run)).note(status="running")
    with sole_writer(Folder.at(run)):
        result = command(capfd, "report", run)
    assert "still going" in result.out
    assert not (run / "trials.csv").exists()
    assert "<h1>So far, " in (run / "report.html").read_text()


def test_report_does_not_overwrite_a_runs_final_page_with_a_stale_one(run, capfd, monkeypatch):
    journal, write = Journal(Folder.at(run)), Reporter.write
    journal.note(status="running")

    def as_the_run_ends(reporter, **keys):
        journal.note(status="finished")
        write(reporter, **keys)

    monkeypatch.setattr(Reporter, "write", as_the_run_ends)
    with sole_writer(Folder.at(run)):
        assert command(capfd, "report", run).status == 0
    assert "<h1>Ship " in (run / "report.html").read_text()


def test_report_refuses_what_is_not_a_run(tmp_path, capfd):
    result = command(capfd, "report", tmp_path)
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert "is not a run folder" in result.err


def test_a_failed_fit_loses_its_model_and_its_cause_stays_text(run):
    Publisher(Folder.at(run), [fail(Journal(Folder.at(run)), "xgboost")]).publish()
    assert not (run / "models/xgboost").exists()
    assert "xgboost.prediction" not in pd.read_parquet(run / "scored.parquet")
    (row,) = (row for row in rows_of(run / "trials.csv") if row["family"] == "xgboost")
    assert (row["status"], row["cause"], row["valid"]) == ("failed", r"'=BOOM() <b>\x1b[2J", "")
    assert r"1 xgboost trial failed: =BOOM() \<b\>\\x1b\[2J" in (run / "leaderboard.md").read_text()


def test_names_stay_text_in_markdown_and_on_the_terminal(tmp_path, capfd):
    name = "[red]<i>\x1b[2J:smile:"
    run = make_run(
        tmp_path / "run", mixed_frame().rename(columns={"label": name}), name, name="*t*"
    )
    title = r"# \*t\*: auc for \[red\]\<i\>\\x1b\[2J:smile: (higher is better)"
    assert (run / "leaderboard.md").read_text().startswith(title)
    assert r"*t*: auc for [red]<i>\x1b[2J:smile: (higher" in command(capfd, "report", run).out


def test_the_ranking_follows_each_tables_validation_scores(job):
    ranking = pd.read_csv(job / "ranking.csv", index_col="family")
    for table, ascending in (("binary", False), ("regression", True)):
        valid = pd.read_csv(job / table / "leaderboard.csv", index_col="model").valid
        ranks = valid[["lightgbm", "xgboost"]].rank(ascending=ascending)
        assert ranking[f"rank_{table}"].to_dict() == ranks.to_dict()
    assert ranking.mean_rank.tolist() == sorted(ranking.filter(like="rank_").mean(axis=1))


def test_a_family_with_no_model_on_a_table_is_last_there(job):
    one, other = (Journal(Folder.at(job / name)) for name in ("binary", "regression"))
    boards = [Leaderboard(fail(one, "lightgbm")), Leaderboard(fail(other, "xgboost"))]
    rows = [
        (row["family"], row["rank_binary"], row["mean_rank"]) for row in ranking_sheet(boards).rows
    ]
    assert rows == [("lightgbm", 2, 1.5), ("xgboost", 1, 1.5)]


def test_a_job_of_several_tables_is_loaded_by_table(job):
    with pytest.raises(danetune.InputError, match=r"several tables.*binary"):
        danetune.load(job)
    assert danetune.Run(job).tables["binary"].load().classes_.tolist() == [
        MARKUP["label"],
        "stayed",
    ]
