"""The report inside a run: when it is written, and that it cannot cost the run its models."""

import time

import pytest

from danetune.api.clock import Clock
from danetune.api.recorder import Recorder
from danetune.errors import RunError
from danetune.report.reporter import Reporter
from danetune.report.terminal import Terminal
from danetune.runs.folder import claim
from danetune.runs.journal import Journal, read_info
from danetune.runs.records import Fit
from danetune.storage import Folder
from danetune.worker.fit import FitUpdate
from support.records import journal_of
from support.runs import make_run, mixed_frame


@pytest.fixture
def job(tmp_path):
    run = make_run(tmp_path / "run", mixed_frame(200))
    (run / "report.html").unlink()
    with claim(Folder.at(run), resume=True) as job:
        job.journals.append(journal_of(run))
        job.note(0.0)
        yield job


def recorder_of(job, budget=None):
    return Recorder(job, [[]], Clock(time.monotonic(), budget), Terminal())


def test_it_is_written_with_the_first_model_then_rests_and_is_written_last(job, capfd):
    recorder = recorder_of(job)
    recorder.record([])
    assert b"So far, " in job.folder.read("report.html")
    job.folder.remove("report.html")
    recorder.record([])
    assert not job.folder.has("report.html")
    recorder.report(stopped=True)
    assert b"The run was stopped early" in job.folder.read("report.html")
    assert f"The report is {job.folder.location}/report.html" in capfd.readouterr().out


def test_a_fallback_to_the_plain_path_is_said_once_and_recorded_with_each_fit(job, capfd):
    recorder, (journal,) = recorder_of(job), job.journals
    first = max(journal.fits) + 1
    causes = {first + n: f"the fast step differed (in tensor {n})" for n in range(3)}
    for number, cause in causes.items():
        fit = Fit(number=number, family="danet", params={}, seed=0, fallback=cause)
        recorder.record([FitUpdate(0, fit.ended_as("complete"))])
    assert "".join(capfd.readouterr()).count("plain path") == 1
    assert {n: f.fallback for n, f in Journal(job.folder).fits.items() if n >= first} == causes


def test_fits_end_early_enough_for_it_and_near_the_end_it_waits(job, monkeypatch):
    monkeypatch.setattr("danetune.report.reporter._FIRST_PAGE_SECONDS", 400)
    recorder = recorder_of(job, budget=600)
    assert recorder.fits_end_at() < time.time() + 200
    recorder.record([])
    assert not job.folder.has("report.html")


def test_a_fault_in_it_is_told_and_the_run_ends_well(job, capfd, monkeypatch):
    monkeypatch.setattr(Reporter, "write", lambda _: 1 / 0)
    recorder = recorder_of(job)
    recorder.record([])
    recorder.report(stopped=False)
    assert job.journals[0].info.status == "finished"
    assert "The report was not written. ZeroDivisionError" in capfd.readouterr().out


def test_after_an_error_it_says_that_the_run_failed(job, tmp_path):
    (log := tmp_path / "ray.log").touch()
    with pytest.raises(ZeroDivisionError), recorder_of(job).copying_log(log):
        raise ZeroDivisionError
    assert b"<h1>The run failed" in job.folder.read("report.html")


def test_the_cautions_follow_the_models_as_the_run_goes(job):
    journal = job.journals[0]
    fits, journal.fits = journal.fits, {}
    recorder = recorder_of(job)
    assert [caution.code for caution in read_info(job.folder).cautions] == ["small_test"]
    read = journal.predictions
    journal.fits = fits
    journal.predictions = lambda model: {split: p[:, ::-1] for split, p in read(model).items()}
    recorder.record([])
    assert read_info(job.folder).cautions[0].code == "no_signal"
    journal.fits = {}
    with pytest.raises(RunError):
        recorder.report(stopped=True)
    assert [caution.code for caution in read_info(job.folder).cautions] == ["small_test"]
