"""The report's command gives the run's own settings back."""

import shlex

import pytest

from danetune.report.chapters.reproduce import commands
from danetune.settings import make_settings
from support.runs import command, mixed_frame

ONE = {"table": "/data/my rows.csv", "target": "it's $x"}
TWO = [{"table": "/a.csv", "target": "a", "set": {"danet.depth": 4}}, {**ONE, "name": "b"}]


@pytest.mark.parametrize(
    "keys",
    [
        ONE,
        ONE | {"budget": "90m", "families": "danet,xgboost", "asha": False, "gpus_per_trial": 0.25},
        ONE | {"refine": False, "folds": 3},
        ONE | {"categorical": ["a,b", "-c"], "day_first": False, "separator": ";", "holdout": 0},
        ONE
        | {"set": {"danet.learning_rate": 1e-5, "danet.depth": [2, 4], "danet.shortcut": "none"}},
        ONE | {"depth": "2,8", "shortcut": "raw,none", "seeds": 3},
        ONE | {"trials_per_family": {"danet": 3}, "fixed": {"xgboost": {"plain": {"rounds": 5}}}},
        {"tables": TWO, "trials": 7, "seed": 3},
    ],
)
def test_the_command_repeats_the_settings(keys, capfd, monkeypatch, tmp_path):
    settings, repeated = make_settings(keys, sweep="depth" in keys), []
    line, *files = commands(settings)
    monkeypatch.chdir(tmp_path)
    for file in files:
        (tmp_path / file.title).write_text("\n".join(file.lines))
    monkeypatch.setattr(
        "danetune.api.flow.run_job", lambda parsed, *_, **__: repeated.append(parsed)
    )
    result = command(capfd, *shlex.split(line.lines[0])[1:])
    assert (result.status, result.err) == (0, "")
    before, after = (parsed.model_dump() for parsed in (settings, *repeated))
    assert after == before


def test_it_holds_no_secret_and_no_place_to_write():
    keys = {"table": "s3://key:se/cret@bucket/a.csv", "target": "y", "out": "/runs/a"}
    (line,) = commands(make_settings(keys | {"address": "head:6379"}))
    assert line.lines == ["danetune tune s3://bucket/a.csv --target y"]


def test_rows_given_in_python_make_it_a_call():
    (call,) = commands(make_settings({"table": mixed_frame(10), "target": "label", "trials": 3}))
    assert (
        "".join(call.lines).replace(" ", "") == "danetune.tune(table=...,target='label',trials=3,)"
    )
