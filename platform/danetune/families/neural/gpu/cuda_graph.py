"""Capture work as a CUDA graph, and replay it with one launch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch

# The host waits every so many replays for the replays before those. Otherwise it would run far
# ahead of the GPU, and the clock that plans the fit would time only the launches.
_LEAD = 8


@cache
def _stream(device: int) -> torch.cuda.Stream:
    """One for the process, since cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream(device)


@contextmanager
def side_stream() -> Iterator[None]:
    """A capture needs a stream of its own, on which the same work has run once."""
    main, side = torch.cuda.current_stream(), _stream(torch.cuda.current_device())
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        main.wait_stream(side)


class Graph:
    """Make it within `side_stream`. That only records `work`, and a call then does it."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._graph, self._replays = torch.cuda.CUDAGraph(), 0
        self._events = [torch.cuda.Event(blocking=True) for _ in range(2)]
        # The graph has a memory pool of its own, which cannot take the blocks that others cached.
        torch.cuda.empty_cache()
        device, pool = torch.cuda.current_device(), torch.cuda.graph_pool_handle()
        generator = torch.cuda.default_generators[device]
        spare = generator.clone_state()
        self._graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            work()
            self._graph.capture_end()
        except BaseException:
            with suppress(Exception):
                self._graph.capture_end()
            # If CUDA has refused the capture, torch leaves its allocator and generator in it.
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(device, pool)
                torch._C._cuda_releasePool(device, pool)
            generator.graphsafe_set_state(spare)
            raise

    def __call__(self) -> None:
        self._graph.replay()
        self._replays += 1
        if self._replays % _LEAD == 0:
            self._events.reverse()
            self._events[0].record()
            self._events[1].synchronize()
