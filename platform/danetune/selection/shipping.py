"""Which of a run's models may enter `models/`, and what they may store."""

from dataclasses import dataclass, field
from typing import Self

from danetune.families import all_families, find_family
from danetune.families.outside import TEACHER
from danetune.runs.bounds import Bounds
from danetune.runs.records import FORMAT_VERSION, Fit
from danetune.settings import Settings


@dataclass(frozen=True)
class Shipping:
    """teacher_only: the families whose models teach the student, and stay in the store.

    keep_training_data: whether a model that ships may store rare levels.
    keep_untrained: whether a fit counts although it was cut off before it learned anything.
    bounds: those on the size and the latency of every bundle.
    """

    teacher_only: frozenset[str] = frozenset()
    keep_training_data: bool = False
    keep_untrained: bool = False
    bounds: Bounds = field(default_factory=Bounds)

    @classmethod
    def of(cls, settings: Settings, format_version: int = FORMAT_VERSION) -> Self:
        """A run of format 1 shipped every model, and keeps its members."""
        bounds = Bounds.of(settings)
        if format_version == 1:
            return cls(keep_training_data=True, keep_untrained=True, bounds=bounds)
        if settings.keep_training_data or "all" in settings.families:
            return cls(keep_training_data=settings.keep_training_data, bounds=bounds)
        holders = (name for name, family in all_families().items() if family.holds_training_rows)
        return cls(frozenset(holders).difference(settings.families), bounds=bounds)

    def ships(self, family: str) -> bool:
        return family not in self.teacher_only and family != TEACHER.name

    def delivers(self, fit: Fit) -> bool:
        """Whether its family ships, and its worker found no model of it to be over the bounds."""
        over = self.bounds and fit.model and not self.bounds.admit(fit.model.served.alone)
        return self.ships(fit.family) and not over

    def refusal(self, family: str) -> str | None:
        """Why a model of this family may not be saved, if it may not."""
        if family == TEACHER.name:
            return (
                "A model of --teacher only teaches, and is never saved. Ship the DANet it taught."
            )
        if self.ships(family):
            return None
        return (
            f"A {family} model holds training rows, so it only teaches and is not saved. A run "
            "with --keep-training-data lets it be."
        )

    def disclosure(self, family: str) -> str | None:
        """What a bundle of this family holds of the table, beyond what every bundle does."""
        if find_family(family).holds_training_rows:
            return "The bundle holds training rows, with their labels."
        if self.keep_training_data:
            return "This run lets its bundles hold training data, such as rare levels' labels."
        return None

    def keeps_rare_levels(self, family: str) -> bool:
        return self.keep_training_data or not self.ships(family)
