"""Which of a run's models may enter `models/`, and what they may store."""

from dataclasses import dataclass
from typing import Self

from danetune.families import all_families
from danetune.runs.records import FORMAT_VERSION
from danetune.settings import Settings


@dataclass(frozen=True)
class Shipping:
    """teacher_only: the families whose models teach the student, and stay in the store.

    keep_training_data: whether a model that ships may store rare levels.
    keep_untrained: whether a fit counts although it was cut off before it learned anything.
    """

    teacher_only: frozenset[str] = frozenset()
    keep_training_data: bool = False
    keep_untrained: bool = False

    @classmethod
    def of(cls, settings: Settings, format_version: int = FORMAT_VERSION) -> Self:
        """A run of format 1 shipped every model, and keeps its members."""
        if format_version == 1:
            return cls(keep_training_data=True, keep_untrained=True)
        if settings.keep_training_data or "all" in settings.families:
            return cls(keep_training_data=settings.keep_training_data)
        holders = (name for name, family in all_families().items() if family.holds_training_rows)
        return cls(frozenset(holders).difference(settings.families))

    def ships(self, family: str) -> bool:
        return family not in self.teacher_only

    def keeps_rare_levels(self, family: str) -> bool:
        return self.keep_training_data or not self.ships(family)
