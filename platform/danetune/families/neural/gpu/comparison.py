"""Check a fast step against the plain one, by what each does to the state of training."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from danetune.families.neural.batches import Batch
from danetune.families.neural.step import StateKey, TrainingStep

# As shares of the plain step's change. Moments follow the gradient, where rounding may flip a few
# ReLUs. Adam scales a gradient that is all rounding up to a whole step, so weights agree less.
_TOLERANCE, _WEIGHT_TOLERANCE = 0.1, 0.3
# A tensor that changes by less than this share of its kind's change is judged against that share.
_FLOOR = 0.01
# A change below this share of a tensor is its rounding.
_ROUNDING = 1e-5

State = Mapping[StateKey, Tensor]


class DifferenceError(ArithmeticError):
    """Its argument names the tensor."""


def _copy_of(state: State) -> State:
    return {key: tensor.clone() for key, tensor in state.items()}


def _load(state: State, saved: State) -> None:
    """In place, because a graph holds the tensors' addresses."""
    for key, tensor in state.items():
        tensor.copy_(saved[key])


@contextmanager
def undone(step: TrainingStep) -> Iterator[None]:
    """Steps that are taken within it leave no trace, also on the random generators."""
    state, device = step.state(), step.device
    saved = _copy_of(state)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        step.model.zero_grad()
        _load(state, saved)


def compare(
    plain: TrainingStep, fast: Callable[[Batch, float], None], batches: Sequence[Batch], rate: float
) -> None:
    """Both start each step from the same state, so that rounding does not build up.

    The rate changes, so that a graph that has kept its first one fails too.
    """
    state = plain.state()
    with undone(plain):
        for number, batch in enumerate(batches):
            before = _copy_of(state)
            torch.manual_seed(number)
            plain(batch, rate / 2**number)
            expected = _copy_of(state)
            _load(state, before)
            torch.manual_seed(number)
            fast(batch, rate / 2**number)
            for name, excess in differences(before, expected, state).items():
                if not excess <= 1:
                    raise DifferenceError(name)


def differences(before: State, expected: State, found: State) -> dict[str, float]:
    """Each tensor's error, as a multiple of what it is allowed."""
    keys = [key for key, tensor in before.items() if tensor.is_floating_point()]
    triples = ((found[k] - expected[k], expected[k] - before[k], expected[k]) for k in keys)
    norms = torch.stack([each.norm() for triple in triples for each in triple]).view(-1, 3).tolist()
    largest = defaultdict[str, float](float)
    for (kind, _), (_, change, _) in zip(keys, norms, strict=True):
        largest[kind] = max(largest[kind], change)
    excesses = {}
    for (kind, name), (error, change, size) in zip(keys, norms, strict=True):
        if kind == "weight":
            allowed = _WEIGHT_TOLERANCE * max(change, 10 * _FLOOR * largest[kind])
        else:
            allowed = _TOLERANCE * max(change, _FLOOR * largest[kind])
        excesses[f"{kind} {name}"] = error and error / (allowed + _ROUNDING * size + 1e-30)
    return excesses
