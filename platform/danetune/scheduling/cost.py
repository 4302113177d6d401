"""A fit's expected seconds and memory: a prior, corrected by the run's own fits."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from danetune.families.contract import Family, Params
from danetune.runs.records import Fit
from danetune.scheduling.config import CostPrior
from danetune.scheduling.placement import Request
from danetune.search.spaces import Space
from danetune.selection.bags import model_of
from danetune.tables.dataset import TableInfo


def whole_seconds(fit: Fit) -> float:
    """What the fit took, or would have taken if ASHA had not stopped it."""
    return fit.seconds / (fit.curve[-1].progress if fit.cause == "asha" else 1)


def training_seconds(fit: Fit) -> float:
    """The same without what came before its first step, such as encoding."""
    first, last = fit.curve[0], fit.curve[-1]
    if last.work == first.work:
        return whole_seconds(fit)
    rate = (last.seconds - first.seconds) / (last.work - first.work)
    return rate * last.work * whole_seconds(fit) / fit.seconds


def refit_work(parent: Fit, table: TableInfo) -> float:
    """The parent's best number of batches or trees, grown by the validation rows' share."""
    return (1 + table.valid_rows / table.train_rows) * float(model_of(parent).facts["best_work"])


def refit_seconds(parent: Fit, table: TableInfo) -> float:
    return parent.seconds * refit_work(parent, table) / parent.curve[-1].work


def row_seconds(fit: Fit) -> float:
    """To predict one row."""
    return 1 / model_of(fit).rows_per_second


@dataclass
class _Correction:
    """The geometric mean of measured / prior. The prior counts as a fraction of one measurement."""

    log_sum: float = 0.0
    count: int = 0

    def add(self, ratio: float) -> None:
        self.log_sum, self.count = self.log_sum + math.log(max(ratio, 1e-3)), self.count + 1

    def factor(self, prior_weight: float) -> float:
        return math.exp(self.log_sum / (self.count + prior_weight))


class CostModel:
    """One table's costs, with a correction for each quantity, family and kind of device.

    `rows` is a number of training rows, or None for all.
    """

    def __init__(self, table: TableInfo, prior: CostPrior) -> None:
        self._table, self._prior, self._width = table, prior, table.features.width
        self._sizes: dict[tuple[object, frozenset[tuple[str, object]]], float] = {}
        self._corrections = defaultdict[tuple[str, str, bool], _Correction](_Correction)
        # By family and rows, the slowest. Later fits find those rows encoded already.
        self._setups = defaultdict[str, dict[int | None, float]](dict)

    def learn(self, space: Space, fit: Fit) -> None:
        """From a direct fit of fold 0 that has ended."""
        family, request, prior = space.family, Request.of(fit), self._prior
        gpu = bool(fit.gpus)
        # A GPU fit's host memory is mostly its libraries', and says nothing of a CPU fit's.
        if peak := fit.peak_gpu_bytes if gpu else fit.peak_bytes:
            estimate = self._prior_bytes(family, fit.params, fit.rows, gpu=gpu)
            ratio = (peak + prior.base_bytes) / (estimate + prior.base_bytes)
            self._corrections["memory", family.name, gpu].add(ratio)
        if len(fit.curve) < 2 or fit.status == "failed" or not fit.seconds:
            return
        first, last, seconds = fit.curve[0], fit.curve[-1], training_seconds(fit)
        setups, setup = self._setups[family.name], fit.seconds * (1 - seconds / whole_seconds(fit))
        setups[fit.rows] = max(min(setup, first.seconds), setups.get(fit.rows, 0))
        if fit.cause == "budget" or (family.net and fit.cause == "asha"):
            # The first step came before the clock had cut the plan. Trees seldom use all of theirs.
            whole = last.work / (last.progress if fit.cause == "asha" else 1)
            cut = max(first.work / first.progress / whole, 1)
            seconds *= cut if family.net else min(cut, prior.cut_tree_factor)
        if family.cost or fit.params in space.portfolio:
            ratio = seconds / self._prior_training(space, fit.params, fit.rows, request)
            self._corrections["training", family.name, gpu].add(ratio)

    def training_seconds(
        self, space: Space, params: Params, rows: int | None, request: Request
    ) -> float:
        """For its whole plan."""
        factor = self._factor("training", space.family, gpu=bool(request.gpus))
        return factor * self._prior_training(space, params, rows, request)

    def setup_seconds(self, family: Family, rows: int | None) -> float:
        """To encode rows that no fit has encoded yet."""
        correction, start = _Correction(), self._prior.start_seconds
        for encoded, seconds in self._setups.get(family.name, {}).items():
            correction.add((seconds + start) / (self._prior_setup(encoded) + start))
        return correction.factor(self._prior.weight) * self._prior_setup(rows)

    def memory_bytes(self, family: Family, params: Params, rows: int | None, *, gpu: bool) -> int:
        factor, base = self._factor("memory", family, gpu=gpu), self._prior.base_bytes
        estimate = self._prior_bytes(family, params, rows, gpu=gpu)
        # A reused worker may not have to grow, so on the host a low measurement proves nothing.
        return round(max(max(factor, not gpu) * (estimate + base) - base, 0))

    def weight_bytes(self, family: Family, params: Params) -> float:
        return self._size(family.weight_bytes, params)

    def speed(self, request: Request) -> float:
        """The prior's, as a multiple of one core's."""
        return self._prior.speeds.of(*request, self._table.train_rows)

    def _factor(self, quantity: str, family: Family, *, gpu: bool) -> float:
        correction = self._corrections.get((quantity, family.name, gpu))
        if quantity == "training":
            # Until both kinds of device are measured, the prior decides which is the faster.
            correction = correction or self._corrections.get((quantity, family.name, not gpu))
        return correction.factor(self._prior.weight) if correction else 1.0

    def _prior_training(
        self, space: Space, params: Params, rows: int | None, request: Request
    ) -> float:
        table, prior, cost = self._table, self._prior, space.family.cost
        outputs = math.sqrt(max(len(table.target.counts) - 1, 1))
        cells = prior.row_overhead_cells + self._width * outputs
        size = self._size(cost, params) / self._size(cost, space.portfolio[0]) if cost else 1
        rate = prior.learned_cells_per_second * self.speed(request)
        return size * cells * (rows or table.train_rows) / rate

    def _size(self, measure: Callable[[Params, TableInfo], float], params: Params) -> float:
        """Cached, since each decision asks many times, and an answer scans the table's columns."""
        if (key := (measure, frozenset(params.items()))) not in self._sizes:
            self._sizes[key] = measure(params, self._table)
        return self._sizes[key]

    def _prior_setup(self, rows: int | None) -> float:
        table, prior = self._table, self._prior
        cells = (prior.row_overhead_cells + self._width) * (rows or table.train_rows)
        return cells / prior.encoded_cells_per_second

    def _prior_bytes(self, family: Family, params: Params, rows: int | None, *, gpu: bool) -> int:
        table = self._table.model_copy(update={"train_rows": rows}) if rows else self._table
        return family.memory_bytes(params, table, gpu=gpu)
