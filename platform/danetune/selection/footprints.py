"""The footprint of whatever a run could deliver, from its records."""

from danetune.runs.bounds import Bounds, Footprint
from danetune.runs.journal import Journal
from danetune.runs.records import Fit
from danetune.selection.bags import model_of
from danetune.selection.entries import members_key

Members = list[tuple[Fit, float]]


class Footprints:
    """A bundle's own measurement, once it has one. Until then, its models' figures stand in."""

    def __init__(self, journal: Journal, bounds: Bounds) -> None:
        self._journal, self.bounds = journal, bounds

    def measured(self, members: Members) -> Footprint | None:
        found = self._journal.footprints.get(members_key(members))
        return found if found and self.bounds.can_judge(found) else None

    def of(self, members: Members) -> Footprint:
        served = [model_of(fit).served for fit, _ in members]
        parts = [served[0].shared, *(own.member for own in served)]
        return self.measured(members) or (Footprint.sum(parts) if served[1:] else served[0].alone)

    def excess(self, members: Members) -> str:
        """Why they may not ship. Empty if they are within the bounds."""
        return self.bounds.excess(self.of(members)) if self.bounds else ""

    def share(self, fit: Fit) -> float:
        """How much of the tighter bound its model takes, as a bundle of its own."""
        return float(self.bounds.shares(self.of([(fit, 1.0)])).max()) if self.bounds else 0.0

    def admits(self, fit: Fit) -> bool:
        return self.share(fit) <= 1

    @property
    def refusals(self) -> int:
        """How many bundles were measured as over the bounds. Each may change the selection."""
        measured = self._journal.footprints.values() if self.bounds else ()
        return sum(not self.bounds.admit(footprint) for footprint in measured)
