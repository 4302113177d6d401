"""`danetune retrain` on Ray."""

import shutil

import pytest

from support.commands import DANETUNE, rows_of, run, start, status_of, wait_until
from support.runs import make_run, mixed_frame, saved

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def test_it_resumes_after_an_interrupt_with_the_old_run_gone(tmp_path, environment):
    old, new = make_run(tmp_path / "old", mixed_frame(), refined=True), tmp_path / "new"
    table = saved(mixed_frame(seed=1), tmp_path / "new.csv")
    with start([*DANETUNE, "retrain", old, table, "--out", new], environment) as process:
        wait_until((new / "run.json").exists, process)
        process.terminate()
        process.communicate()
    assert status_of(new) == "stopped"
    shutil.rmtree(old)
    said = run([*DANETUNE, "resume", new, "--budget", "4m"], environment).stdout
    assert f"Retraining the configurations of {old} for at most" in said
    assert status_of(new) == "finished"
    assert [trial["family"] for trial in rows_of(new / "trials.csv")] == ["lightgbm"]
    assert float(rows_of(new / "leaderboard.csv")[0]["test"]) > 0.85
    assert "This run was retrained" in (new / "report.html").read_text()
