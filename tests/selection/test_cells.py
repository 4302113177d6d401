import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

from danetune.runs.journal import Journal
from danetune.selection.leaderboard import Leaderboard
from danetune.storage import Folder
from support.runs import make_run, mixed_frame


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    keys = {"depth": 2, "width": "1,2,3", "seeds": 2, "set": "danet.epochs=1", "families": "danet"}
    return make_run(tmp_path_factory.mktemp("sweep") / "run", mixed_frame(), sweep=True, **keys)


def summary(sweep, scores):
    """The sweep as if each width's seeds had these scores, and the other fits had failed."""
    journal = Journal(Folder.at(sweep))
    for number, fit in journal.fits.items():
        remaining = scores.get(fit.params["width"], [])[fit.seed :]
        journal.fits[number] = (
            fit.replace(model=fit.model.model_copy(update={"valid": remaining[0]}))
            if remaining
            else fit.ended_as("failed")
        )
    return Leaderboard(journal).sweep()


def test_sweep_csv_has_each_fit_and_the_markdown_their_means(sweep):
    rows = pd.read_csv(sweep / "sweep.csv")
    assert (
        ",".join(rows)
        == "depth,width,shortcut,seed,status,epochs,best_epoch,valid,test,seconds,flops,trial"
    )
    assert sorted(zip(rows.width, rows.seed, strict=True)) == [
        (w, s) for w in (1, 2, 3) for s in (0, 1)
    ]
    assert rows.notna().all(axis=None)
    text = (sweep / "leaderboard.md").read_text()
    for width, seeds in rows.groupby("width"):
        assert (
            f"| 2 | {width} | raw | 2 | {seeds.valid.mean():.5g} | {seeds.valid.std():.5g} |"
            in text
        )
    assert "The cheapest cell within noise" in text


@pytest.mark.parametrize(("middle", "width"), [(0.88, 2), (0.80, 3)])
def test_the_cheapest_cell_within_noise_of_the_best(sweep, middle, width):
    means = {1: 0.7, 2: middle, 3: 0.9}
    result = summary(sweep, {w: [mean - 0.01, mean + 0.01] for w, mean in means.items()})
    assert [cell.axes[1] for cell in result.cells] == [3, 2, 1]
    assert result.noise == pytest.approx(t.ppf(0.975, 3) * 0.01 * np.sqrt(2))
    assert result.cheapest.axes == (2, width, "raw")


def test_with_one_seed_the_validation_rows_give_the_noise(sweep):
    result = summary(sweep, {1: [0.7], 2: [0.899], 3: [0.9]})
    assert 0.01 < result.noise < 0.1
    assert (result.cheapest.axes[1], result.cheapest.spread) == (2, None)


def test_a_few_repeats_do_not_make_every_cell_pass_for_the_best(sweep):
    assert summary(sweep, {1: [0.7], 2: [0.8], 3: [0.88, 0.92]}).cheapest.axes[1] == 3


def test_failed_cells_are_skipped(sweep):
    assert [cell.axes[1] for cell in summary(sweep, {2: [0.8, 0.9]}).cells] == [2]
    assert summary(sweep, {}) is None
