"""A net's loss on each row. It reads no value on the host."""

from torch import Tensor
from torch.nn import functional

from danetune.features.link import LogLink


def row_losses(outputs: Tensor, labels: Tensor, *, classes: int, link: LogLink | None) -> Tensor:
    """The mean over the heads, if there are several."""
    if heads := outputs.shape[2:]:
        labels = labels[..., None].expand(*labels.shape, *heads)
    if classes:
        labels = labels if labels.ndim == outputs.ndim else labels.long()
        losses = functional.cross_entropy(outputs, labels, reduction="none")
    else:
        losses = regression_losses(outputs[:, 0], labels, link)
    return losses.mean(1) if heads else losses


def regression_losses(outputs: Tensor, labels: Tensor, link: LogLink | None) -> Tensor:
    """Each row's squared error or, with a log link, its Poisson deviance less a constant.

    Both are least at the labels' mean, whatever their distribution.
    """
    if link is None:
        return (outputs - labels).square()
    # Above the cap, exp goes on as its tangent: it cannot overflow, and still pulls outputs down.
    capped = outputs.clamp(max=link.cap)
    means = capped.exp() * (1 + outputs - capped)
    # A teacher may predict below 0, where the loss would have no minimum.
    return 2 * (means - labels.clamp(min=0) * outputs)
