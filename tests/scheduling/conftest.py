from types import SimpleNamespace

import pytest

from danetune.metrics import find_metric
from danetune.scheduling import planner
from danetune.scheduling.arms import Problem
from danetune.search.spaces import load_space
from danetune.settings import make_settings
from support.scheduling import ONE_CPU
from support.tables import mixed_fold
from support.with_toys import TOYS


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(planner, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def plan(tmp_path, toys, clock):
    """Planners of a search alone, since these fits have no predictions to blend."""
    table = mixed_fold(tmp_path, "regression").info
    dataset = SimpleNamespace(info=table, held_out=None)

    def make(families="toy", room=ONE_CPU, tables=1, sweep=False, **keys):
        keys = {"table": "t", "target": "y", "search_spaces": TOYS, "families": families, **keys}
        settings = make_settings(keys | {"refine": False}, sweep=sweep)
        spaces = [load_space(toys[name], settings, table) for name in settings.families]
        problem = Problem.of(settings.tables[0], dataset, find_metric("rmse"), spaces, settings)
        problems = [problem] * tables
        ends_at = settings.seconds and clock.now + settings.seconds
        return planner.Planner(problems, settings, room, ends_at, lambda _, s: {"key": s.key})

    return make
