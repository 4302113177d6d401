"""How much host memory a fit adds to its worker's."""

import psutil


def _private_bytes() -> int:
    """Without mapped files and the object store, which all of a node's fits share."""
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


class PeakMemory:
    def __init__(self) -> None:
        self._before, self.bytes = _private_bytes(), 0

    def sample(self) -> None:
        self.bytes = max(self.bytes, _private_bytes() - self._before)
