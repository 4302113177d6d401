"""Where a request's work runs, so that the event loop stays free and the model has one caller."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")

# A body of up to this many bytes is small: some dozens of rows.
_SMALL = 16_384
# Work that is this quick stays on the event loop, where it has twice the rate of a thread.
_QUICK_SECONDS = 0.002
# The weight of the latest small request in their mean time.
_LATEST = 0.05


class Dispatcher:
    """Work comes as steps: an iterator that yields None until it has the result.

    No two steps ever run at once, so the model need not be thread-safe. The steps of a large
    request take turns with small requests. Large ones wait for each other, to bound the memory.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "danetune-model")
        self._model, self._large = asyncio.Lock(), asyncio.Lock()
        self._mean_seconds = _QUICK_SECONDS

    async def run(self, steps: Iterator[_Result | None], size: int) -> _Result:
        """`size` is that of the request's body."""
        if size > _SMALL:
            async with self._large:
                return await self._run_in_thread(steps)
        if self._mean_seconds >= _QUICK_SECONDS:
            return await self._run_in_thread(self._timed(steps))
        async with self._model:
            return next(self._timed(steps))

    async def _run_in_thread(self, steps: Iterator[_Result | None]) -> _Result:
        loop = asyncio.get_running_loop()
        while True:
            async with self._model:
                if (result := await loop.run_in_executor(self._thread, next, steps)) is not None:
                    return result

    def _timed(self, steps: Iterator[_Result | None]) -> Iterator[_Result]:
        """All the steps as one. The thread's own clock leaves out any wait for Python's lock."""
        began = time.thread_time()
        result = next(result for result in steps if result is not None)
        self._mean_seconds += _LATEST * (time.thread_time() - began - self._mean_seconds)
        yield result
