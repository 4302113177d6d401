"""Quick stand-ins for TPE and for Tune's ASHA, which take milliseconds a trial."""

from bisect import insort
from collections import defaultdict
from functools import cache

from danetune.families.contract import RUNGS, Params
from danetune.metrics import Metric
from danetune.runs.records import Fit
from danetune.search.spaces import Space
from danetune.search.tpe import TPESampler

_CONFIGURATIONS = 64


class RandomSampler:
    """Repeats some random configurations. Simulated errors have nothing for TPE to learn from."""

    def __init__(self, space: Space, metric: Metric) -> None:
        # TPE draws at random until it has been told of some trials.
        tpe = TPESampler(space, metric)
        self._draw = cache(lambda index: tpe.ask(index, seed=index))

    def ask(self, number: int, seed: int) -> Params:
        return self._draw(seed % _CONFIGURATIONS)

    def tell(self, fit: Fit) -> None:
        """It does not learn."""


class Asha:
    def __init__(self) -> None:
        self._losses: dict[tuple[object, int], list[float]] = defaultdict(list)

    def passes(self, rivals: object, rung: int, loss: float) -> bool:
        """Whether the loss is within the best third of the earlier ones at this rung."""
        earlier, cutoff = self._losses[rivals, rung], loss
        if earlier:
            index, fraction = divmod((len(earlier) - 1) * RUNGS[0] / RUNGS[1], 1)
            below, above = earlier[int(index)], earlier[min(int(index) + 1, len(earlier) - 1)]
            cutoff = below + fraction * (above - below)
        insort(earlier, loss)
        return loss <= cutoff
