"""What a simulated run did with its cluster."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from danetune.runs.records import Fit
from danetune.scheduling.simulator.nodes import SimulatedNode

KINDS = ("trial", "fold", "full", "labels", "student", "refit")
START_UP, LOST = "start-up", "lost"
_PERIODS = 10


class Span(NamedTuple):
    """Resources held for a time. `use` is one of KINDS, START_UP or LOST."""

    use: str
    gpus: float
    cpus: int
    start: float
    end: float


def kind_of(fit: Fit) -> str:
    return fit.kind if fit.kind in KINDS else "trial"


def time_shares(fits: Iterable[Fit]) -> dict[str, float]:
    """Each kind's share of the fits' seconds, in a real run or a simulated one."""
    seconds = dict.fromkeys(KINDS, 0.0)
    for fit in fits:
        seconds[kind_of(fit)] += fit.seconds
    return {kind: spent / (sum(seconds.values()) or 1) for kind, spent in seconds.items()}


@dataclass(frozen=True)
class Simulation:
    """`fits` is by table, and `spans` has a row for each Span.

    `seconds` is the budget or, without one, the time of the last fit's end.
    """

    fits: Sequence[Sequence[Fit]]
    spans: pd.DataFrame
    nodes: Sequence[SimulatedNode]
    seconds: float

    def usage(
        self, resource: str, start: float = 0.0, end: float | None = None
    ) -> dict[str, float]:
        """Each use's share of the `cpus` or `gpus` of the nodes that were up."""
        end = self.seconds if end is None else end
        offered = sum(
            getattr(node.node, resource)
            * max(min(node.dies_at, end) - max(node.joins_at, start), 0)
            for node in self.nodes
        )
        spans = self.spans
        seconds = (spans["end"].clip(upper=end) - spans["start"].clip(lower=start)).clip(lower=0)
        held = (seconds * spans[resource]).groupby(spans["use"]).sum()
        shares = {use: float(held.get(use, 0) / (offered or 1)) for use in (*KINDS, START_UP, LOST)}
        return shares | {"idle": 1 - sum(shares.values())}

    def busy(self, resource: str, start: float = 0.0, end: float | None = None) -> float:
        usage = self.usage(resource, start, end)
        return sum(usage[kind] for kind in KINDS)

    def __str__(self) -> str:
        fits = [fit for table in self.fits for fit in table]
        counts = Counter(map(kind_of, fits))
        samples = sorted({f"{fit.rows:,}" for fit in fits if fit.is_trial and fit.rows})
        lines = [
            f"{self.seconds:,.0f} simulated seconds. Fits: "
            + ", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS)
            + f". Trials ran on {' or '.join(samples) or 'all'} rows."
        ]
        period = self.seconds / _PERIODS
        for name, resource in (("CPUs", "cpus"), ("GPUs", "gpus")):
            if any(getattr(node.node, resource) for node in self.nodes):
                uses = ", ".join(
                    f"{use} {share:.1%}" for use, share in self.usage(resource).items()
                )
                busy = (self.busy(resource, n * period, (n + 1) * period) for n in range(_PERIODS))
                lines += [
                    f"{name}: {self.busy(resource):.1%} busy. {uses}.",
                    f"  busy in each tenth of the run: {' '.join(f'{b:.0%}' for b in busy)}",
                ]
        return "\n".join(lines)
