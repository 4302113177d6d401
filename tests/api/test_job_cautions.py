"""A job's own run.json has its tables' cautions for as long as it runs."""

import time

from danetune.api.clock import Clock
from danetune.api.family_choice import choose_families
from danetune.api.prepare import prepare_table
from danetune.api.recorder import Recorder
from danetune.report.terminal import Terminal
from danetune.runs.folder import claim
from danetune.runs.journal import read_info
from danetune.settings import make_settings
from danetune.storage import Folder
from support.runs import mixed_frame


def test_a_change_of_status_keeps_them(tmp_path):
    frames = {"north": mixed_frame(), "south": mixed_frame(200)}
    given = [{"name": name, "table": frame} for name, frame in frames.items()]
    settings = make_settings({"tables": given, "target": "label", "families": "lightgbm"})
    tables = [prepare_table(own, settings, choose_families(settings)) for own in settings.tables]
    with claim(Folder.at(tmp_path / "run"), resume=False) as job:
        job.open(settings, [(table.dataset, "auc") for table in tables])
        Recorder(job, [[], []], Clock(time.monotonic(), None), Terminal())
        job.note(1.0, "stopped")
    info = read_info(job.folder)
    assert info.status == "stopped"
    assert [(own.code, own.message[:6]) for own in info.cautions] == [("small_test", "south:")]
