"""--max-size and --max-latency on real models, checked on the bundles that are written."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import danetune
from danetune.errors import InputError
from danetune.report.chapters.formatting import size
from danetune.runs.bounds import Bounds
from danetune.settings import Settings, make_settings
from danetune.worker import footprints, latency
from support.records import journal_of, page_of
from support.runs import command, make_run, mixed_frame, saved
from support.scheduled_runs import scheduled_run
from support.tables import reviews


def sizes(run):
    return {
        bundle.name: sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
        for bundle in run.glob("models/*")
    }


def manifests(run):
    return {path.parent.name: path.read_bytes() for path in run.glob("models/*/manifest.json")}


def listed(run):
    return pd.read_csv(run / "leaderboard.csv").set_index("model")


def settings(**keys):
    return make_settings({"table": "t", "target": "y"} | keys)


@pytest.mark.parametrize(
    ("name", "given", "amount"),
    [
        ("max_size", "5MB", 5_000_000),
        ("max_size", " 1.1 gb", 1_100_000_000),
        ("max_size", "2MiB", 2 * 2**20),
        ("max_size", "none", None),
        ("max_latency", "5ms", 0.005),
        ("max_latency", "70us", 0.00007),
    ],
)
def test_a_bound_is_read_with_its_unit_and_survives_the_records(name, given, amount):
    read = settings(**{name: given})
    again = Settings.model_validate_json(read.model_dump_json())
    assert [getattr(own, name) for own in (read, again, Bounds.of(read))] == [amount] * 3


@pytest.mark.parametrize("name", ["max_size", "max_latency"])
@pytest.mark.parametrize("given", [5, "5", 0.5, "5m", "5,5MB", "-1ms", "0MB", "0ms", True])
def test_a_bare_or_unclear_bound_is_refused(name, given):
    with pytest.raises(InputError, match=f"{name} cannot be .*: give "):
        settings(**{name: given})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """It had no bounds."""
    folder = tmp_path_factory.mktemp("bounds")
    table = saved(mixed_frame(500), folder / "t.csv")
    return make_run(folder / "run", table, families="danet,lightgbm", refined=True, folds=3)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_with_no_bounds_measures_nothing(finished):
    assert not any(fit.model.serving for fit in journal_of(finished).fits.values())
    assert not (finished / "records/footprints.json").exists()
    assert "bundle_bytes" not in listed(finished)


def test_a_resume_sets_a_bound_that_holds_to_the_byte_and_can_lift_it(run, capfd):
    before, bound = manifests(run), sizes(run)["danet"] - 1
    said = command(capfd, "resume", run, "--max-size", f"{bound}B")
    assert said.status == 0, said.err
    assert max(sizes(run).values()) <= bound
    board = listed(run)
    assert board.bundle_bytes.iloc[0] == sizes(run)["best"]
    assert board.bundle_bytes["lightgbm"] == sizes(run)["lightgbm"]
    assert "over a bound" in (run / "report.html").read_text()
    card = page_of(journal_of(run)).answer.cards[0]
    assert card.figures[-1].value == size(sizes(run)["best"])
    assert "--max-size" in repr(page_of(journal_of(run)).chapters[-1])

    assert command(capfd, "resume", run, "--max-size", "none").status == 0
    assert manifests(run) == before


def test_an_impossible_bound_fails_with_the_command_that_delivers_the_nearest(run, capfd):
    # So that the failed run has no time left to search.
    journal = journal_of(run)
    journal.note(seconds=journal.info.settings.seconds)
    said = command(capfd, "resume", run, "--max-size", "1kB", "--max-latency", "1us")
    assert (said.status, sizes(run)) == (1, {})
    assert "No model keeps --max-size 1kB and --max-latency 0.001ms. The nearest, a " in said.err
    assert "No model is within the bounds" in (run / "report.html").read_text()
    with pytest.raises(InputError, match="has no model that keeps --max-size 1kB"):
        danetune.load(run)

    advice = shlex.split(said.err.split("`")[1])[1:]
    assert command(capfd, *advice).status == 0
    assert 0 < sizes(run)["best"] <= journal_of(run).info.settings.max_size


def test_the_advice_for_a_table_that_was_given_in_python_can_be_followed(tmp_path):
    frame, keys = mixed_frame(200), {"families": "lightgbm", "budget": 60}
    journal_of(make_run(tmp_path / "run", frame, **keys)).note(seconds=60)
    keys |= {"out": tmp_path / "run", "resume": True, "quiet": True}
    with pytest.raises(danetune.RunError, match="Call again with max_size='") as raised:
        danetune.tune(frame, "label", max_size="1kB", **keys)
    danetune.tune(frame, "label", max_size=str(raised.value).split("'")[1], **keys)
    assert "best" in sizes(tmp_path / "run")


def test_a_report_rebuilds_the_same_models_without_timing_them_again(run, capfd, monkeypatch):
    danetune.resume(run, max_latency="1s", quiet=True)
    before, board = manifests(run), listed(run)
    assert (board.latency_ms[board.ships] > 0).all()
    shutil.rmtree(run / "models")
    monkeypatch.delattr(footprints, "latencies")
    assert command(capfd, "report", run).status == 0
    assert manifests(run) == before
    pd.testing.assert_frame_equal(listed(run), board)


def test_a_bundle_that_proves_slower_than_its_members_said_is_not_written(run, monkeypatch):
    def slow_if_blended(table, *bundles):
        """A worker's figures come from two bundles, and the driver's from one."""
        return [0.01, 0.02] if bundles[1:] else [0.6 * len(bundles[0][0].members)]

    assert len(json.loads(manifests(run)["best"])["members"]) > 1
    monkeypatch.setattr(footprints, "latencies", slow_if_blended)
    danetune.resume(run, max_latency="1s", quiet=True)
    assert len(json.loads(manifests(run)["best"])["members"]) == 1


def test_a_model_that_is_over_a_bound_is_not_loaded_by_its_absent_folder(run):
    danetune.resume(run, max_size=f"{sizes(run)['lightgbm'] + 100}B", quiet=True)
    with pytest.raises(InputError, match="has no danet model within its bounds: the best takes"):
        danetune.load(run / "models/danet")
    assert len(danetune.Run(run).load("danet").classes_) == 2


def test_export_keeps_the_runs_bounds_unless_it_is_given_others(run, tmp_path, capfd):
    danetune.resume(run, max_size=f"{sizes(run)['lightgbm'] + 100}B", quiet=True)
    arguments = "export", run, "--trial", 0, "--out", (out := tmp_path / "out")
    said = command(capfd, *arguments)
    assert (said.status, out.exists()) == (2, False)
    assert said.err.endswith("To export it all the same, give --max-size none\n")
    assert command(capfd, *arguments, "--max-size", "none").status == 0
    assert (out / "model.onnx").exists()


def test_the_student_is_narrowed_to_a_bound_that_no_trial_of_its_family_keeps(tmp_path):
    keys = {"max_size": "150kB", "set": {"danet.epochs": 2, "lightgbm.rounds": 20}, "folds": 1}
    board = scheduled_run(tmp_path, mixed_frame(500, "regression"), **keys)
    student = board.models()["danet"].fit
    assert board.journal.fits[0].model.serving.alone.bytes > 150_000
    assert student.params["head_first"] < student.narrowed_from["head_first"]
    assert 75_000 < sizes(tmp_path)["danet"] <= max(sizes(tmp_path).values()) <= 150_000


def test_a_sweep_delivers_the_cells_that_are_within_the_bounds(tmp_path):
    table = saved(mixed_frame(300), tmp_path / "t.csv")
    grid = {"depth": "2,8", "width": 2, "set": {"danet.epochs": 1}}
    run = make_run(tmp_path / "run", table, families="danet", sweep=True, max_size="1GB", **grid)
    small, large = sorted(fit.model.serving.alone.bytes for fit in journal_of(run).fits.values())
    danetune.resume(run, max_size=f"{(small + large) // 2}B", quiet=True)
    assert set(sizes(run)) == {"best", "danet", "danet_cheapest"}
    assert max(sizes(run).values()) <= (small + large) // 2
    assert "The bounds rule out 1 cell of 2." in (run / "leaderboard.md").read_text()


def test_the_timed_rows_are_read_cleanly_and_have_texts_of_the_tables_length(tmp_path):
    texts = np.char.multiply(reviews(400)[0], 5)
    days = pd.date_range("2024-01-01", periods=400, freq="7h")
    frame = mixed_frame(400, "regression").assign(
        review=texts,
        day=days.normalize(),
        stamp=days[::-1],
        zoned=days.tz_localize("Asia/Tokyo"),
        flag=np.arange(400) % 3 == 0,
        years=np.linspace(0.5, 2, 400),
    )
    goals = {"quantiles": "0.1,0.9", "exposure": "years", "text": "review"}
    run = make_run(tmp_path / "run", frame, max_latency="1s", **goals)
    rows = latency._rows(journal_of(run).table, danetune.api.run.find_bundle(str(run)))
    assert {len(row["review"]) for row in rows} == {round(np.median(np.char.str_len(texts)))}
    assert np.isfinite(danetune.load(run).predict_quantiles(rows)).all()
    assert listed(run).latency_ms.iloc[0] > 0
