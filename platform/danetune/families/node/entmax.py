"""1.5-entmax (Peters et al., 2019) without a sort, which would take most of a deep NODE's time."""

from typing import Any, cast

import torch
from torch import Tensor

from danetune.danet.stack import sorted_entmax

_MAX_ITERATIONS, _TOLERANCE = 30, 1e-5


def entmax(logits: Tensor) -> Tensor:
    """[choices, n] to the same, with columns that sum to 1."""
    if not logits.is_cpu:
        # A GPU sorts quickly, and its host must not wait to see whether an iteration has converged.
        return sorted_entmax(logits, 0)
    return cast(Tensor, _Entmax.apply(logits))  # type: ignore[no-untyped-call]


def entmoid(t: Tensor) -> Tensor:
    """The first of entmax([t, 0]). It is exactly 0 up to -2, and 1 from 2."""
    t = torch.nn.functional.hardtanh(t, -2, 2)
    slope = torch.addcmul(t.new_full((), 1 / 8), t, t, value=-1 / 64).sqrt()
    return torch.addcmul(t.new_full((), 0.5), t, slope)


class _Entmax(torch.autograd.Function):
    """p = relu(logits / 2 - tau)^2, with the tau at which the norm of the roots is 1."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        # The norm is convex in tau, so Newton's method never overshoots from below. One start is
        # close for a peaked column, and the other for a flat one.
        tau = torch.maximum(logits.amax(0) / 2 - 1, logits.mean(0) / 2 - len(logits) ** -0.5)
        roots = torch.add(-tau, logits, alpha=0.5).relu_()
        squares = torch.empty_like(roots)
        for _ in range(_MAX_ITERATIONS):
            total = torch.square(roots, out=squares).sum(0)
            if not total.max() > 1 + _TOLERANCE:
                break
            # A converged column can sum to just under 1. A negative step would lift all its zeros.
            roots.sub_((total - total.sqrt()).relu_() / roots.sum(0)).relu_()
        ctx.save_for_backward(roots)
        return squares.div_(total)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (roots,) = ctx.saved_tensors
        scaled: Tensor = gradient * roots
        return scaled.addcmul_(roots, scaled.sum(0) / roots.sum(0), value=-1)
