"""A net's loss on each row. It reads no value on the host."""

import torch
from torch import Tensor
from torch.nn import functional

from danetune.features.link import LogLink
from danetune.objective import Objective

# For labels whose usual size is 1.
_SMALLEST_LABEL, _SMALLEST_SLOPE = 1e-5, 0.1
# The logarithm of the largest 1 / mean.
_INVERSE_CAP = 12.0


def row_losses(
    outputs: Tensor, labels: Tensor, *, classes: int, link: LogLink | None, objective: Objective
) -> Tensor:
    """The mean over the heads, if there are several.

    A student's labels for quantiles are of [rows, outputs + 1]. The last column is 1 for a real
    row, and 0 where the others are a teacher's point and quantiles.
    """
    if heads := outputs.shape[2:]:
        labels = labels[..., None].expand(*labels.shape, *heads)
    if classes:
        labels = labels if labels.ndim == outputs.ndim else labels.long()
        losses = functional.cross_entropy(outputs, labels, reduction="none")
    elif objective.quantiles:
        losses = _with_quantiles(outputs, labels, link, objective)
    else:
        losses = point_losses(outputs[:, 0], labels, link, objective)
    return losses.mean(1) if heads else losses


def point_losses(
    outputs: Tensor, labels: Tensor, link: LogLink | None, objective: Objective
) -> Tensor:
    """As `Objective.point_losses`, but a deviance is less a constant."""
    if objective.loss == "tweedie":
        assert link
        return _deviances(outputs, labels, link, objective.power)
    means = _values(outputs, link)
    if objective.loss == "squared":
        return (means - labels).square()
    if objective.loss == "relative":
        if link:
            # Near 0 the loss is flat, and a net that overshot would have no gradient to return by.
            lacking = (_SMALLEST_SLOPE - means.detach()).clamp(min=0)
            means = means + lacking * (outputs - outputs.detach())
        return (means - labels).abs() / labels.abs().clamp(min=_SMALLEST_LABEL)
    return (means - labels).abs() / (2 if objective.loss == "pinball" else 1)


def _deviances(outputs: Tensor, labels: Tensor, link: LogLink, power: float) -> Tensor:
    # A teacher may predict below 0, where the loss would have no minimum.
    labels, a, b = labels.clamp(min=0), 1 - power, 2 - power
    first = _exp(b * outputs, b * link.cap) / b if b else outputs
    second = _exp(a * outputs, _INVERSE_CAP) / a if a else outputs
    return 2 * (first - labels * second)


def _with_quantiles(
    outputs: Tensor, labels: Tensor, link: LogLink | None, objective: Objective
) -> Tensor:
    """A teacher's quantile is itself the answer, so it is learned as a median."""
    taught = labels.ndim == outputs.ndim
    point = labels[:, 0] if taught else labels
    values = _values(outputs, link)
    total = objective.point_weight * point_losses(outputs[:, 0], point, link, objective)
    for column, level in enumerate(objective.quantiles, 1):
        errors = (labels[:, column] if taught else labels) - values[:, column]
        tilt = (level - 0.5) * (labels[:, -1] if taught else 1)
        total = total + (errors.abs() / 2 + tilt * errors) / len(objective.quantiles)
    return total


def _values(outputs: Tensor, link: LogLink | None) -> Tensor:
    return _exp(outputs, link.cap) if link else outputs


def _exp(outputs: Tensor, cap: float) -> Tensor:
    """Above the cap it goes on as its tangent: it cannot overflow, and still pulls outputs down."""
    capped = outputs.clamp(max=cap)
    return torch.exp(capped) * (1 + outputs - capped)
