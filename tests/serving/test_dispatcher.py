import asyncio
import threading

import pytest

from danetune.serving.dispatcher import Dispatcher

LARGE, SMALL = 10**6, 100


def test_a_small_request_takes_its_turn_within_a_large_one_and_the_loop_stays_free():
    done, began, release = [], threading.Event(), threading.Event()

    def large(name):
        began.set()
        assert release.wait(60)
        done.append(f"{name} begun")
        yield None
        done.append(f"{name} ended")
        yield name

    def small():
        done.append("small")
        yield "small"

    async def main():
        dispatcher = Dispatcher()
        for _ in range(50):
            await dispatcher.run(iter(["quick"]), SMALL)
        work = (large("a"), LARGE), (large("b"), LARGE), (small(), SMALL)
        results = asyncio.gather(*(dispatcher.run(*request) for request in work))
        await asyncio.to_thread(began.wait)
        assert done == []
        release.set()
        return await results

    assert asyncio.run(main()) == ["a", "b", "small"]
    assert done == ["a begun", "small", "a ended", "b begun", "b ended"]


@pytest.mark.parametrize(("seconds", "on_loop"), [(0.0005, True), (0.05, False)])
def test_only_a_quick_model_runs_on_the_event_loop(seconds, on_loop, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.thread_time", lambda: clock[0])

    def steps():
        clock[0] += seconds
        yield threading.current_thread()

    async def main():
        dispatcher = Dispatcher()
        return [await dispatcher.run(steps(), SMALL) for _ in range(5)]

    assert (asyncio.run(main())[-1] is threading.current_thread()) == on_loop
