"""Log the records of real fits to real local stores. No Ray is started."""

import os
import shutil
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pyarrow import fs

from danetune.cluster.tracking import check_trackers, tracking
from danetune.cluster.tracking.feed import Feed
from danetune.errors import InputError
from danetune.runs.journal import Journal
from danetune.storage import Folder
from danetune.worker.fit import FitUpdate
from support.runs import command, make_run, mixed_frame
from support.tracker_logs import IGNORE_MLFLOW_WARNING, in_mlflow, in_tensorboard


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("made") / "run", mixed_frame(), name="a/b")


@pytest.fixture
def job(finished_run, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    folder = Folder.at(shutil.copytree(finished_run, tmp_path / "my run?"))
    return SimpleNamespace(folder=folder, journals=[Journal(folder)])


def log(names, job, ends_at=None):
    """Log one fit halfway and at its end, one that failed, and one that never ended."""
    fit, notices = job.journals[0].fits[0], []
    begun = fit.replace(status="running", curve=fit.curve[:2])
    failed = fit.spec.numbered(1).ended_as("failed", "MemoryError")
    with tracking(names, job, lambda: ends_at, notices.append) as track:
        track([FitUpdate(0, begun), FitUpdate(0, failed), FitUpdate(0, begun.replace(number=2))])
        track([FitUpdate(0, fit)])
    return fit, notices


def test_tensorboard_gets_curves_parameters_and_scores(job, tmp_path):
    fit, notices = log(["tensorboard"], job)
    assert notices == []
    logged = [in_tensorboard(tmp_path / f"my run?/tensorboard/a_b-lightgbm-{n}") for n in range(3)]
    params, scalars = logged[0]
    assert scalars["curve"] == [(p.work, pytest.approx(p.score)) for p in fit.curve]
    assert scalars["test"] == [(fit.curve[-1].work, pytest.approx(fit.model.test))]
    assert params.items() >= (fit.params | {"table": "a/b", "metric": "auc"}).items()
    assert [params["status"] for params, _ in logged] == ["complete", "failed", "interrupted"]


def test_events_reach_a_folder_that_is_not_on_local_disk(job, tmp_path):
    (tmp_path / "bucket/run/tensorboard/a_b-lightgbm-0").mkdir(parents=True)
    store = fs.SubTreeFileSystem(str(tmp_path / "bucket"), fs.LocalFileSystem())
    job.folder = job.journals[0].folder = replace(job.folder, system=store, path="run")
    fit = job.journals[0].fits[0]
    with tracking(["tensorboard"], job, lambda: None, pytest.fail) as track:
        track([FitUpdate(0, fit)])
    _, scalars = in_tensorboard(tmp_path / "bucket/run/tensorboard/a_b-lightgbm-0")
    assert len(scalars["curve"]) == len(fit.curve)
    with pytest.raises(InputError, match="Set MLFLOW_TRACKING_URI"):
        check_trackers(["mlflow"], job.folder)


@IGNORE_MLFLOW_WARNING
def test_mlflow_logs_to_the_run_folder_or_to_the_users_store(job, tmp_path, monkeypatch, capfd):
    before = dict(os.environ)
    fit, notices = log(["mlflow"], job)
    assert (notices, capfd.readouterr()) == ([], ("", ""))
    assert os.environ == before | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    assert [path.name for path in tmp_path.iterdir()] == ["my run?"]
    client, runs = in_mlflow(tmp_path / "my run?/mlflow.db")
    done, failed, cut = (runs[f"a_b-lightgbm-{n}"] for n in range(3))
    curve = client.get_metric_history(done.info.run_id, "curve")
    assert [(m.step, m.value) for m in curve] == [(p.work, p.score) for p in fit.curve]
    assert (done.data.metrics["valid"], done.data.metrics["test"]) == (fit.valid, fit.model.test)
    assert done.data.params.items() >= {k: str(v) for k, v in fit.params.items()}.items()
    assert [run.info.status for run in (done, failed, cut)] == ["FINISHED", "FAILED", "FAILED"]
    assert (failed.data.params["cause"], cut.data.params["status"]) == (
        "MemoryError",
        "interrupted",
    )

    shared = shutil.copy(tmp_path / "my run?/mlflow.db", tmp_path / "shared.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shared}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    check_trackers(["mlflow"], job.folder)
    assert log(["mlflow"], job)[1] == []
    assert in_mlflow(shared, "mine")[1].keys() == runs.keys()
    assert done.data.tags["trial_name"] == "a_b-lightgbm-0"
    assert done.data.tags["run_folder"] == job.folder.path

    # An experiment's id takes precedence over its name, unless no experiment has that id.
    client = in_mlflow(shared)[0]
    for experiment_id, name in ((client.create_experiment("by id"), "by id"), ("999", "by name")):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", experiment_id)
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "by name")
        assert log(["mlflow"], job)[1] == []
        assert in_mlflow(shared, name)[1].keys() == runs.keys()


def test_a_store_that_breaks_or_hangs_costs_only_a_notice(job, tmp_path, monkeypatch):
    (tmp_path / "my run?/tensorboard").write_text("in the way")
    (notice,) = log(["tensorboard"], job)[1]
    assert notice.startswith("Logging to tensorboard stopped early: NotADirectoryError")
    released = threading.Event()
    monkeypatch.setattr(Feed, "send", lambda *_: released.wait())
    (notice,) = log(["tensorboard"], job, ends_at=0.0)[1]
    released.set()
    assert "before tensorboard had received all" in notice


@pytest.mark.parametrize(
    ("name", "absent", "message"),
    [
        ("wandb", None, "log_to cannot be 'wandb': input should be 'tensorboard' or 'mlflow'"),
        ("mlflow", "mlflow", "as danetune[mlflow]"),
        ("tensorboard", "tensorboardX", "as danetune[tensorboard]"),
        ("mlflow", None, "Cannot use the store that MLFLOW_TRACKING_URI names"),
    ],
)
def test_an_unusable_tracker_is_refused_before_the_table_is_read(
    name, absent, message, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nothing://known")
    if absent:
        monkeypatch.setitem(sys.modules, absent, None)
    flags = ["--target", "y", "--out", tmp_path / "run", "--log-to", name]
    result = command(capfd, "tune", tmp_path / "unread.csv", *flags)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert not (tmp_path / "run").exists()
