"""What a sweep ships, how it is widened, and what counts when its budget runs out."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import danetune
from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.bundles.onnx_file import run as run_onnx
from danetune.report.sweeps import sweep_sentences
from danetune.runs.folder import claim, resumed_settings
from danetune.runs.journal import Journal
from danetune.selection.leaderboard import Leaderboard
from danetune.settings import make_settings
from danetune.storage import Folder
from support.records import block, journal_of, page_of
from support.runs import command, mixed_frame, saved
from support.scheduled_runs import scheduled_run

GRID = {"depth": "2,4", "width": "1,2", "seeds": 2}
RECIPE = {"families": "danet", "trials": None, "set": {"danet.epochs": 2, "danet.features": 16}}


def swept(out, table, **keys):
    return scheduled_run(out, table, sweep=True, resume=True, **RECIPE | GRID | keys)


def fitted(board):
    fits = board.journal.fits.values()
    return [(fit.seed, fit.params["depth"], fit.params["width"]) for fit in fits]


def cell_in(bundle):
    params = json.loads((bundle / "manifest.json").read_text())["members"][0]["params"]
    return params["depth"], params["width"]


def valid_auc(bundle, run, table):
    rows = pd.read_parquet(run / "scored.parquet").query("split == 'valid'").row
    valid = pd.read_csv(table).iloc[rows]
    return roc_auc_score(valid.label == "stayed", danetune.load(bundle).predict_proba(valid)[:, 1])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return saved(mixed_frame()[["x", "shop", "label"]], tmp_path_factory.mktemp("t") / "t.csv")


@pytest.fixture(scope="module")
def original(table):
    swept(table.parent / "run", table).journal.note(status="finished")
    return table.parent / "run"


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def test_the_named_cells_are_in_the_two_bundles(run, table):
    rows, board = pd.read_csv(run / "sweep.csv"), Leaderboard(journal_of(run))
    means = rows.groupby(["depth", "width"]).valid.mean()
    close = means[means >= means.max() - board.sweep().noise].index
    cheapest = rows.groupby(["depth", "width"]).flops.mean()[close].idxmin()
    text = (run / "leaderboard.md").read_text()
    assert (
        "The best cell by mean validation score is depth {}, width {},".format(*means.idxmax())
        in text
    )
    marked = [
        [item.text for item in row] for row in block(page_of(board.journal), "Every cell").rows
    ]
    for name, cell in {"danet": means.idxmax(), "danet_cheapest": cheapest}.items():
        bundle = run / "models" / name
        assert cell_in(bundle) == cell
        assert (bundle / "model.onnx").exists()
        best_seed = rows.set_index(["depth", "width"]).sort_index().valid[cell].max()
        assert valid_auc(bundle, run, table) == pytest.approx(best_seed, abs=1e-3)
        (row,) = (row for row in marked if f"models/{name}" in row[-1].split(", "))
        assert tuple(map(int, row[:2])) == cell


def test_the_best_mean_ships_although_other_cells_have_the_best_single_fits(
    table, tmp_path, monkeypatch
):
    scores = {
        (4, 2): [0.99, 0.93],
        (2, 2): [0.98, 0.93],
        (2, 1): [0.985, 0.5],
        (4, 1): [0.97, 0.97],
    }
    run, commit = tmp_path / "run", Journal.commit

    def rescored(own, fit, files):
        if fit.model:
            valid = scores[fit.params["depth"], fit.params["width"]][fit.seed]
            fit = fit.replace(valid=valid, model=fit.model.model_copy(update={"valid": valid}))
        commit(own, fit, files)

    monkeypatch.setattr(Journal, "commit", rescored)
    swept(run, table)
    assert cell_in(run / "models/danet") == cell_in(run / "models/best") == (4, 1)
    assert cell_in(run / "models/danet_cheapest") == (2, 1)


def test_the_worst_cell_is_exported_with_its_onnx_file(run, table, tmp_path, capfd):
    rows = pd.read_csv(run / "sweep.csv")
    worst = rows.groupby(["depth", "width"]).valid.mean().idxmin()
    seeds = rows[(rows.depth == worst[0]) & (rows.width == worst[1])]
    refitted = []
    for fit in seeds.itertuples():
        said = command(capfd, "export", run, "--trial", fit.trial, "--out", out := tmp_path / "out")
        refitted.append("fitted again" in said.out)
        assert cell_in(out) == worst
        assert valid_auc(out, run, table) == pytest.approx(fit.valid, abs=1e-3)
        inputs = {"x": np.array([[0.5], [-1]]), "shop": np.array([["s1"], ["s2"]], object)}
        expected = danetune.load(out).predict_proba(
            pd.DataFrame({k: v[:, 0] for k, v in inputs.items()})
        )
        outputs = run_onnx((out / "model.onnx").read_bytes(), inputs)
        np.testing.assert_allclose(outputs[-1], expected, atol=1e-4)
    assert sorted(refitted) == [False, True]


def test_a_wider_grid_and_more_seeds_repeat_nothing(run, table):
    before = journal_of(run).fits
    settings = resumed_settings(str(run), {"depth": "4,6", "seeds": 3})
    assert (settings.grid.depth, settings.grid.width) == ((2, 4, 6), (1, 2))
    with claim(Folder.at(run), resume=True) as job:
        assert not job.has_finished(settings)
    board = swept(run, table, depth="2,4,6", width="1", seeds=3, set={"danet.epochs": 1})
    assert sorted(fitted(board)[8:]) == [(0, 6, 1), (1, 6, 1), (2, 2, 1), (2, 4, 1), (2, 6, 1)]
    assert all(board.journal.fits[number] == fit for number, fit in before.items())
    # The new cells have the recipe of the old ones, whatever the defaults are now.
    assert {fit.params["epochs"] for fit in board.journal.fits.values()} == {2}


def test_an_axis_that_was_left_out_keeps_the_value_that_it_had(run):
    assert resumed_settings(str(run), {"shortcut": "none"}).grid.shortcut == ("raw", "none")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"depth": "2,4,6", "shortcut": "none,raw", "seeds": 3}, None),
        ({"depth": "2,6"}, "must keep every cell"),
        ({"shortcut": "none"}, "must keep every cell"),
        ({"width": None}, "must keep every cell"),
        ({"seeds": 1}, "2 seeds. --seeds is the total"),
    ],
)
def test_a_resumed_sweep_keeps_every_cell(run, table, changes, message):
    keys = {"table": table, "target": "label", "folds": 3} | RECIPE | GRID | changes
    settings = make_settings(keys, sweep=True)
    prepared = prepare_table(settings.tables[0], settings, choose_families(settings))
    with claim(Folder.at(run), resume=True) as job:
        if message is None:
            job.verify(settings, [(prepared.dataset, "auc")])
        else:
            with pytest.raises(danetune.InputError, match=message):
                job.verify(settings, [(prepared.dataset, "auc")])


def test_a_budget_is_kept_until_the_sweep_is_extended(run):
    journal = journal_of(run)
    journal.note(settings=journal.info.settings.model_copy(update={"budget": 30.0}), seconds=29.0)
    assert resumed_settings(str(run), {}).seconds == 30
    assert resumed_settings(str(run), {"seeds": 3}).seconds is None
    assert resumed_settings(str(run), {"seeds": 3, "budget": "1m"}).seconds == 89


def cut_short(journal, number):
    fit = journal.fits[number]
    model = fit.model.model_copy(update={"valid": 1.0})
    journal.commit(fit.replace(valid=1.0, model=model).ended_as("stopped", "budget"), {})
    journal.note(status="finished")
    return Leaderboard(journal)


def test_under_a_budget_whole_seeds_come_first_and_a_cut_fit_counts_for_nothing(table, tmp_path):
    keys = {"depth": 2, "seeds": 3, "budget": "1h"}
    board = swept(run := tmp_path / "run", table, fits=4, **keys)
    assert fitted(board) == [(0, 2, 1), (0, 2, 2), (1, 2, 1), (1, 2, 2)]
    board = cut_short(board.journal, 3)
    assert {cell.axes[1]: cell.seeds for cell in board.sweep().cells} == {1: 2, 2: 1}
    assert 3 not in [entry.fit.number for entry in board.models().values()]
    missing = "missing 3 of 6 fits: seed 1 of (depth 2, width 2); seed 2 of every cell."
    assert missing in page_of(board.journal).answer.lead[-1]

    board = swept(run, table, **keys)
    assert fitted(board)[4:] == [(1, 2, 2), (2, 2, 1), (2, 2, 2)]
    assert list(pd.read_csv(run / "sweep.csv").status) == ["complete"] * 6
    assert "missing" not in " ".join(sweep_sentences(board))


def test_with_no_complete_cell_the_best_unfinished_fit_ships(table, tmp_path, capfd):
    cut_short(swept(tmp_path / "run", table, fits=1, budget="1h").journal, 0)
    said = command(capfd, "report", tmp_path / "run").out
    assert "No cell is complete" in said
    assert "missing 8 of 8 fits: seeds 0 and 1 of every cell." in said
    assert {path.name for path in (tmp_path / "run/models").iterdir()} == {"best", "danet"}


def test_a_sweep_of_format_1_ships_its_best_single_fit_and_ignores_its_budget(run):
    journal = journal_of(run)
    settings = journal.info.settings.model_copy(update={"budget": 1.0})
    journal.note(format_version=1, status="stopped", settings=settings)
    journal.tidy()
    models = Leaderboard(journal).models()
    assert set(models) == {"best", "danet"}
    assert models["danet"].fit.valid == max(fit.valid for fit in journal.fits.values())
    assert resumed_settings(str(run), {}).seconds is None
