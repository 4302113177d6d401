"""How abstract layers are wired into blocks, once for every form of the network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, Self, TypeVar

from danetune.danet.architecture import Architecture, Role


class Features(Protocol):
    """All that the wiring asks of a torch tensor or a NumPy array."""

    def __add__(self, other: Self, /) -> Self: ...

    def __truediv__(self, other: int, /) -> Self: ...


_Features = TypeVar("_Features", bound=Features)


def run_blocks(
    architecture: Architecture,
    layers: Mapping[Role, Sequence[Callable[[_Features], _Features]]],
    x: _Features,
) -> _Features:
    """Take the raw features through every block (Eq. 7), in whatever layout the layers use.

    A block's closing leaky ReLU is left out, exactly: its argument is a sum of ReLUs.
    """
    features = layers["widen"][0](layers["entry"][0](x))
    if architecture.shortcut != "none":
        # The raw features have their own size, so every shortcut starts with a layer.
        earlier = layers["shortcut"][0](x)
        features = features + earlier
    for block in range(1, architecture.blocks):
        main = layers["widen"][block](layers["narrow"][block - 1](features))
        match architecture.shortcut:
            case "raw":
                features = main + layers["shortcut"][block](x)
            case "residual":
                features = main + features
            case "dense":
                # A mean, because a sum of all earlier outputs would double at every block.
                earlier = earlier + features
                features = main + earlier / (block + 1)
            case "none":
                features = main
    return features
