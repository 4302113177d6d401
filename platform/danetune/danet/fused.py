"""A DANet on a CPU: one autograd function over the kernels, threaded across ghost batches."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from danetune.danet.architecture import MOMENTUM, Architecture
from danetune.danet.blocks import wiring
from danetune.danet.ghost import ghosts
from danetune.danet.kernels.backward import backward
from danetune.danet.kernels.forward import MEANS_AT_ONCE, evaluate, forward
from danetune.danet.kernels.head import linear_backward, run_head
from danetune.danet.kernels.masks import pack, unpack
from danetune.danet.kernels.plan import (
    Ghost,
    Gradients,
    Group,
    Linear,
    LinearGradients,
    Lines,
    Masks,
    Parameters,
    Rows,
)
from danetune.danet.kernels.tiles import Tiling, floats, span_and_stride, tiling
from danetune.danet.stack import Stack
from danetune.danet.threads import in_shares, in_tiles

# Dropout's factors are drawn once a call, and each input of each layer takes a random stretch.
_NOISE = 2**13
# A net that diverges gives NaN, with no warning.
_as_torch_does = partial(np.errstate, all="ignore")


def run_fused(stack: Stack, head: Sequence[Tensor], x: Tensor) -> Tensor:
    """float32 of [rows, inputs] to [rows, outputs]. Evaluation gives no gradients.

    head: each layer's weight and bias in turn.
    """
    if x.shape[1:] != (stack.architecture.inputs,):
        raise ValueError(f"Expected [rows, {stack.architecture.inputs}], not {list(x.shape)}.")
    parameters = stack.mask_logits, stack.weight
    if not stack.training:
        return _Packed(stack.architecture, *parameters, *stack.trained_norm(), *head).evaluate(x)
    tensors = x, *parameters, stack.gain, stack.bias, *head
    outputs: Tensor = _Fused.apply(stack, *tensors)  # type: ignore[no-untyped-call]
    return outputs


def draw_dropout(plan: Tiling, count: int, span: int) -> tuple[np.ndarray, np.ndarray]:
    """The factors, and the start of each stretch in them: [count of ghost batches, inputs]."""
    architecture, starts = plan.architecture, np.zeros((count, plan.inputs), np.int32)
    if not (rate := architecture.shortcut_dropout):
        return np.ones(span, np.float32), starts
    for wire, layer in zip(wiring(architecture).layers, plan.layers, strict=False):
        if wire.role == "shortcut":
            drawn = torch.randint(span, span + _NOISE, (count, layer.inputs))
            starts[:, layer.first_input : layer.first_input + layer.inputs] = drawn.numpy()
    noise = _factors(rate, 2 * span + _NOISE)
    noise[:span] = 1
    return noise, starts


def draw_head_dropout(architecture: Architecture, count: int, span: int) -> np.ndarray:
    """The factors of the head's inputs: [count of ghost batches, features, span]."""
    stretches = sliding_window_view(_factors(architecture.head_dropout, span + _NOISE), span)
    return np.asarray(stretches[torch.randint(_NOISE, (count, architecture.features)).numpy()])


def _factors(rate: float, count: int) -> np.ndarray:
    return _array(torch.rand(count, dtype=torch.float32).ge_(rate).div_(1 - rate))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy()


class _Packed:
    """The live weights as they are now. Inputs die and come back, so each step packs anew."""

    def __init__(self, architecture: Architecture, *parameters: Tensor) -> None:
        logits, weight, gain, bias, *head = (np.ascontiguousarray(_array(p)) for p in parameters)
        self.plan = plan = tiling(architecture)
        self.parameters = Parameters(logits, weight)
        self.masks = Masks(floats(len(logits)), np.zeros(plan.features.stop, np.int32))
        packed = floats(len(weight) + 2 * len(logits) + MEANS_AT_ONCE)
        self.net = plan.network(np.empty(len(logits), np.int32), packed, gain, bias)
        pack(self.net, self.parameters, self.masks)
        self.head: list[Linear[Any, Any, int]] = [
            Linear(head[i].shape[1], len(head[i]), head[i], head[i + 1], int(i + 2 < len(head)))
            for i in range(0, len(head), 2)
        ]

    def evaluate(self, x: Tensor) -> Tensor:
        def tile(rows: np.ndarray) -> np.ndarray:
            evaluate(self.net, work := self.plan.rows(rows))
            *_, last = run_head(self.head, work, self.plan.features.start)
            return last.values[:, : len(rows)].T

        outputs = self.plan.architecture.outputs
        return torch.from_numpy(in_tiles(tile, _array(x), outputs, torch.get_num_threads()))


class _Kept(NamedTuple):
    """What a ghost batch keeps until its gradients are due."""

    work: Rows[Any, Any, int]
    ghost: Ghost[Any, Any, int]
    head: list[Lines[Any, Any, int]]


class _Step(_Packed):
    """One batch."""

    def __init__(self, stack: Stack, parameters: Sequence[Tensor], rows: int) -> None:
        super().__init__(stack.architecture, *parameters)
        self._stack, self._parts = stack, ghosts(rows, stack.architecture.ghost_batch)
        self._kept: dict[int, _Kept] = {}
        self._head_factors: np.ndarray | None = None

    def forward(self, x: np.ndarray) -> np.ndarray:
        plan, parts, architecture = self.plan, self._parts, self.plan.architecture
        sizes = [part.stop - part.start for part in parts]
        span = span_and_stride(max(sizes))[0]
        noise, starts = draw_dropout(plan, len(parts), span)
        if architecture.head_dropout:
            self._head_factors = draw_head_dropout(architecture, len(parts), span)
        means, variances = np.empty((2, len(parts), len(self.net.gain)), np.float32)
        outputs = np.empty((len(x), architecture.outputs), np.float32)

        def run(numbers: range) -> None:
            work = None
            for g in numbers:
                work = plan.rows(x[parts[g]], after=work)
                real = np.zeros(work.span, np.float32)
                real[: sizes[g]] = 1
                statistics = floats(plan.widest), means[g], variances[g]
                ghost = Ghost(sizes[g], real, noise, starts[g], *statistics)
                forward(self.net, work, ghost)
                self._drop(work.tile[plan.features], g, work.span)
                sides = run_head(self.head, work, plan.features.start)
                outputs[parts[g]] = sides[-1].values[:, : sizes[g]].T
                self._kept[g] = _Kept(work, ghost, sides)

        in_shares(run, range(len(parts)), torch.get_num_threads())
        running_mean, running_var = map(_array, (self._stack.running_mean, self._stack.running_var))
        for size, mean, variance in zip(sizes, means, variances, strict=True):
            running_mean += MOMENTUM * (mean - running_mean)
            running_var += MOMENTUM * (size / (size - 1) * variance - running_var)
        return outputs

    def _drop(self, features: np.ndarray, g: int, span: int) -> None:
        if self._head_factors is not None:
            with _as_torch_does():
                features[:, :span] *= self._head_factors[g, :, :span]

    def backward(self, d_outputs: np.ndarray, to_raw: bool) -> list[np.ndarray | None]:
        """The gradients of the rows and of the parameters."""
        d_x = np.empty((len(d_outputs), self.plan.raw), np.float32) if to_raw else None
        run = partial(self._backward, d_outputs, d_x)
        summed, *others = in_shares(run, range(len(self._parts)), torch.get_num_threads())
        for other in others:
            for into, part in zip(summed, other, strict=True):
                into += part
        weight, gain, bias, *head = summed
        blocks = Parameters(*(np.zeros(len(flat), np.float32) for flat in self.parameters))
        unpack(self.net._replace(weight=weight), self.parameters, self.masks, blocks)
        head[::2] = (d[:, : layer.inputs] for d, layer in zip(head[::2], self.head, strict=True))
        return [d_x, *blocks, gain, bias, *head]

    def _backward(
        self, d_outputs: np.ndarray, d_x: np.ndarray | None, numbers: range
    ) -> list[np.ndarray]:
        plan, last = self.plan, Group(*self.net.groups[-1].tolist())
        sizes = last.weight + last.inputs * last.pitch, len(self.net.gain), len(self.net.bias)
        sums = [np.zeros(size, np.float32) for size in sizes]
        shapes = [(layer.outputs, -(-layer.inputs // 4) * 4) for layer in self.head]
        head = [(np.zeros(shape, np.float32), np.zeros(shape[0], np.float32)) for shape in shapes]
        to_raw = (self._stack.learned_inputs & (d_x is not None)).astype(np.int32)
        wanted = np.empty(plan.widest, np.int32)
        stride = 0
        for g in numbers:
            work, ghost, sides = self._kept[g]
            if work.stride != stride:
                stride = work.stride
                d_tile, d_inputs = floats(*work.tile.shape), floats(*work.x.shape)
                d_lines = [d_tile[plan.features], *(floats(*s.values.shape) for s in sides[1:])]
            d_tile[: plan.features.start] = 0
            d_lines[-1][:, : ghost.rows] = d_outputs[self._parts[g]].T
            d_lines[-1][:, ghost.rows :] = 0
            for i, (weight, bias) in reversed(list(enumerate(head))):
                d = LinearGradients(d_lines[i + 1], d_lines[i], weight.shape[1], weight, bias)
                linear_backward(self.head[i], sides[i], sides[i + 1], d)
            self._drop(d_lines[0], g, work.span)
            backward(self.net, work, ghost, Gradients(to_raw, wanted, d_tile, d_inputs, *sums))
            if d_x is not None:
                d_x[self._parts[g]] = d_tile[: plan.raw, : ghost.rows].T
        return [*sums, *(gradient for pair in head for gradient in pair)]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, stack: Stack, x: Tensor, *parameters: Tensor) -> Tensor:
        context.step = _Step(stack, parameters, len(x))
        context.save_for_backward(*parameters)
        with _as_torch_does():
            return torch.from_numpy(context.step.forward(_array(x)))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        # Asking for these raises if a parameter has changed since.
        _ = context.saved_tensors
        step, context.step = context.step, None
        if step is None:
            raise RuntimeError("The fused DANet frees its tiles, and so goes backward only once.")
        with _as_torch_does():
            gradients = step.backward(_array(d_outputs), context.needs_input_grad[1])
        return None, *(None if each is None else torch.from_numpy(each) for each in gradients)
