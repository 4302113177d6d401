"""What the search is given: the user's options, and each table without its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from danetune.metrics import Metric
from danetune.runs.origin import PlannedFit
from danetune.runs.records import FitSpec
from danetune.search.spaces import Space
from danetune.selection.shipping import Shipping
from danetune.tables.dataset import TableInfo
from danetune.user_code import Source


@dataclass(frozen=True)
class SearchOptions:
    """The settings that the scheduler reads. `seeds` counts a method's best trial too."""

    seed: int = 0
    trials: int | None = None
    trials_per_family: int | dict[str, int] | None = None
    seeds: int = 1
    asha: bool = True
    follow_ups: bool = True
    families_named: bool = False
    max_concurrent: int | None = None
    gpus_per_trial: float | Mapping[str, float] | None = None
    cpus_per_trial: int | None = None
    shipping: Shipping = field(default_factory=Shipping)

    def gpu_share(self, family: str) -> float | None:
        """That which the user has asked for."""
        asked = self.gpus_per_trial
        return asked.get(family) if isinstance(asked, Mapping) else asked


@dataclass(frozen=True)
class Problem:
    """`fixed` has each family's fixed trials or sweep cells. A family that has any is not searched.

    held_out: the labels and folds of the validation and test rows.
    valid_given, time_ordered: whether the user gave `--valid`, and `--time`.
    gpu_spaces: what replaces the space of a searched family whose trials get a GPU.
    metric_source: the function of a user's own metric, for the workers.
    plan: the fits of `retrain`, which take the place of the search and of its follow-up fits.
    """

    table: TableInfo
    held_out: pa.Table
    metric: Metric
    spaces: Sequence[Space]
    fixed: Mapping[str, Sequence[FitSpec]]
    valid_given: bool = False
    time_ordered: bool = False
    gpu_spaces: Mapping[str, Space] = field(default_factory=dict)
    metric_source: Source | None = None
    plan: Sequence[PlannedFit] = ()

    @property
    def holds_out_valid(self) -> bool:
        """Whether no model may be refitted on the validation rows. They calibrate any quantiles."""
        return self.valid_given or bool(self.table.target.objective.quantiles)
