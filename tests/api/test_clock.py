import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import danetune
from danetune.api.clock import Clock
from danetune.errors import AbandonedError, InputError


def test_work_that_outlasts_the_budget_is_abandoned(monkeypatch):
    monkeypatch.setattr("danetune.api.clock._EXIT_SECONDS", 0.0)
    never, spent = threading.Event(), Clock(time.monotonic() - 30, budget=30)
    with pytest.raises(AbandonedError, match=r"still reading.*--budget of at least 8\ds"):
        spent.within("reading", never.wait)
    never.set()


def test_work_within_the_budget_gives_its_result_or_its_error():
    def refuse():
        raise InputError("no such column")

    clock = Clock(time.monotonic(), budget=600)
    assert clock.within("reading", lambda: "rows") == "rows"
    with pytest.raises(InputError, match="no such column"):
        clock.within("reading", refuse)


def test_something_else_is_started_while_work_is_slow_but_not_if_it_fails_at_once():
    clock, started = Clock(time.monotonic(), budget=600), threading.Event()
    with pytest.raises(ZeroDivisionError):
        clock.within("reading", lambda: 1 / 0, meanwhile=started.set)
    assert not started.is_set()
    assert clock.within("reading", lambda: started.wait(300), meanwhile=started.set)


def test_blas_has_one_thread_while_ray_may_fork_beside_the_reading(line, tmp_path, monkeypatch):
    seen = []

    def read(*_, **__):
        seen.extend(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")
        raise InputError("enough")

    monkeypatch.setattr("danetune.api.flow.prepare_table", read)
    monkeypatch.setattr("danetune.api.flow._connect", lambda _: None)
    with threadpool_limits(2, "blas"), pytest.raises(InputError, match="enough"):
        danetune.tune(line, target="y", budget="1m", out=tmp_path / "run", quiet=True)
    assert set(seen) == {1}
