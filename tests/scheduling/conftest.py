from types import SimpleNamespace

import pytest

from danetune.api.prepare import search_options
from danetune.scheduling.artifact_cache import ArtifactCache
from danetune.scheduling.config import PolicyConfig
from danetune.scheduling.scheduler import Scheduler
from danetune.settings import make_settings
from support.scheduling import ONE_CPU, made_problem
from support.tables import mixed_fold
from support.with_toys import TOYS


@pytest.fixture
def clock():
    return SimpleNamespace(now=1000.0)


@pytest.fixture
def schedule(tmp_path, toys, clock):
    """Schedulers of a search alone, since these fits have no predictions to blend."""
    table = mixed_fold(tmp_path, "regression").info

    def make(families="toy", capacity=ONE_CPU, tables=1, sweep=False, **keys):
        keys = {"table": "t", "target": "y", "search_spaces": TOYS, "families": families, **keys}
        settings = make_settings(keys | {"refine": False}, sweep=sweep)
        problem = made_problem(settings, table, [toys[name] for name in settings.families])
        return Scheduler(
            [problem] * tables,
            search_options(settings),
            capacity,
            settings.seconds and clock.now + settings.seconds,
            ArtifactCache(lambda _, stored: {"key": stored.key}),
            PolicyConfig(),
            clock=lambda: clock.now,
        )

    return make
