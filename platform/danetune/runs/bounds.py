"""What it takes to serve a model, and the user's bounds on that."""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, Context
from typing import Any, Self

import numpy as np

from danetune.frozen import Frozen
from danetune.settings import Settings, validated
from danetune.settings.values import Latency, Size, written_latency, written_size

_THREE_DIGITS_UP = Context(prec=3, rounding=ROUND_CEILING)


class Footprint(Frozen):
    """The bytes in a bundle's folder, and its latency for one row, if that was timed."""

    bytes: int = 0
    seconds: float | None = None

    @classmethod
    def sum(cls, footprints: Iterable["Footprint"]) -> Self:
        sizes, times = zip(*((own.bytes, own.seconds) for own in footprints), strict=True)
        return cls(bytes=sum(sizes), seconds=None if None in times else sum(times))

    def is_at_most(self, other: "Footprint") -> bool:
        own, others = (math.inf if f.seconds is None else f.seconds for f in (self, other))
        return self.bytes <= other.bytes and own <= others

    @property
    def size(self) -> str:
        """Rounded up, so that a bound of this figure admits it."""
        return written_size(_rounded_up(self.bytes))

    @property
    def latency(self) -> str:
        return "" if self.seconds is None else written_latency(_rounded_up(self.seconds))

    def __str__(self) -> str:
        return " and ".join(filter(None, [self.size, self.latency]))


class Serving(Frozen):
    """A model's footprint as a bundle `alone`, and what it adds to an ensemble as a `member`.

    `shared` is the part of an ensemble's footprint that does not grow with its members.
    """

    alone: Footprint
    member: Footprint
    shared: Footprint


class Bounds(Frozen):
    """False if there is neither."""

    max_size: Size = None
    max_latency: Latency = None

    @classmethod
    def of(cls, settings: Settings, **changes: Any) -> Self:
        return validated(cls, settings.model_dump(include=set(cls.model_fields)) | changes)

    def __bool__(self) -> bool:
        return bool(self.max_size or self.max_latency)

    def __str__(self) -> str:
        return " and ".join(self._flags().values())

    def shares(self, footprint: Footprint) -> np.ndarray:
        """Its size and its latency as fractions of their bounds. 0 where there is no bound."""
        size = footprint.bytes / (self.max_size or math.inf)
        return np.array([size, (footprint.seconds or 0) / (self.max_latency or math.inf)])

    def admit(self, footprint: Footprint) -> bool:
        return not self or bool(self.shares(footprint).max() <= 1)

    def can_judge(self, footprint: Footprint) -> bool:
        """Whether it has every figure that is bounded."""
        return not (self.max_latency and footprint.seconds is None)

    def excess(self, footprint: Footprint) -> str:
        """Each figure that is over its bound, as a phrase. Empty if there is none."""
        flags, over = self._flags(), self.over(footprint)
        return ", and ".join(f"{figure}, over {flags[name]}" for name, figure in over.items())

    def admitting(self, footprint: Footprint) -> str:
        """The flags that would loosen the bounds just enough."""
        return " ".join(_flag(*pair) for pair in self.over(footprint).items())

    def lifting(self, footprint: Footprint) -> str:
        """The flags that would remove the bounds that it is over."""
        return " ".join(_flag(name, "none") for name in self.over(footprint))

    def over(self, footprint: Footprint) -> dict[str, str]:
        """Each figure that is over its bound, by that setting's name."""
        figures = {"max_size": footprint.size, "max_latency": footprint.latency}
        pairs = zip(figures.items(), self.shares(footprint), strict=True)
        return {name: figure for (name, figure), share in pairs if share > 1}

    def _flags(self) -> dict[str, str]:
        return {name: _flag(name, bound) for name, bound in self.model_dump().items() if bound}


def _flag(name: str, value: str) -> str:
    return f"--{name.replace('_', '-')} {value}"


def _rounded_up(value: float) -> float:
    return float(_THREE_DIGITS_UP.create_decimal(str(value)))
