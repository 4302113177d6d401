"""A run folder, opened again from Python."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from danetune import InputError, Run
from danetune.runs.journal import Journal
from danetune.storage import Folder
from support.runs import make_run, mixed_frame

MARKUP = "<img src=x onerror=alert(1)> $a & b$"


@pytest.fixture(scope="module")
def frame():
    return mixed_frame().rename(columns={"label": MARKUP})


@pytest.fixture(scope="module")
def folder(tmp_path_factory, frame):
    fixed = {"lightgbm": {f"={rounds}": {"rounds": rounds} for rounds in (1, 3, 9, 27)}}
    out = make_run(tmp_path_factory.mktemp("run") / "<b>", frame, MARKUP, fixed=fixed)
    Journal(Folder.at(out)).tidy()
    return out


def test_the_frames_are_the_csv_files_but_need_only_the_records(folder):
    run = Run(folder)
    written = {name: pd.read_csv(folder / f"{name}.csv") for name in ("leaderboard", "trials")}
    (folder / "leaderboard.csv").unlink()
    board = run.leaderboard.astype(written["leaderboard"].dtypes.to_dict())
    pd.testing.assert_frame_equal(board, written["leaderboard"])
    assert list(run.trials) == [*written["trials"], "kept"]
    np.testing.assert_allclose(run.trials["valid"], written["trials"]["valid"])
    # Only a spreadsheet needs such a name to be marked as text.
    assert list(run.trials["name"]) == ["=1", "=3", "=9", "=27"]


def test_each_kept_model_loads_and_gives_its_listed_score(folder, frame):
    run = Run(folder)
    valid = frame.iloc[pd.read_parquet(folder / "scored.parquet").query("split == 'valid'").row]
    trials = run.trials.sort_values("valid", ascending=False)
    assert list(trials["kept"]) == [True, True, True, False]
    for trial in trials[:3].itertuples():
        stayed = run.load(trial.trial).predict_proba(valid)[:, 1]
        assert roc_auc_score(valid[MARKUP] == "stayed", stayed) == pytest.approx(trial.valid)
    leader = run.load(run.leaderboard["trial"][0])
    np.testing.assert_array_equal(leader.predict_proba(valid), run.load().predict_proba(valid))
    with pytest.raises(InputError, match=r"keeps no model of a trial \d, only .*`refit`"):
        run.load(trials["trial"].iloc[-1])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.text += f"{text}\n"


def test_a_notebook_shows_the_result_with_markup_as_text(folder):
    page = Page(Run(folder)._repr_html_())
    assert page.tags == {"div", "p", "h4", "table", "thead", "tbody", "tr", "th", "td"}
    assert f"{folder}: finished" in page.text
    assert f"auc for {MARKUP}" in page.text
    assert f"\n{Run(folder).leaderboard['valid'][0]:.5g}\n" in page.text


def test_a_job_of_several_tables_names_each(tmp_path):
    tasks = ("binary", "regression")
    tables = [{"table": mixed_frame(200, task), "name": task} for task in tasks]
    run = Run(make_run(tmp_path / "run", tables=tables))
    assert list(run.trials["table"]) == list(tasks)
    own = run.leaderboard.query("table == 'regression'")
    assert list(own["valid"]) == list(run.tables["regression"].leaderboard["valid"])
    assert "Ranking across 2 tables" in Page(run._repr_html_()).text
    with pytest.raises(InputError, match="has several tables"):
        run.load(0)
