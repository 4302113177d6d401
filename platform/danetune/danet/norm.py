"""Ghost batch norm, for all of a run's ghost batches in one call."""

import torch
from torch import Tensor
from torch.nn import functional

from danetune.danet.architecture import EPS, MOMENTUM


def ghost_norm(
    x: Tensor, gain: Tensor, bias: Tensor, running_mean: Tensor, running_var: Tensor
) -> Tensor:
    """Normalise each ghost batch by its own statistics, and move the running ones in place.

    x: [rows, ghosts, units], and so is the result. The others: [units].
    """
    rows, ghosts, units = x.shape
    # Each unit of each ghost batch is one channel of a plain batch norm. With a momentum of 1,
    # that leaves the ghost batches' own means and unbiased variances in these two.
    means, variances = gain.new_zeros(2, ghosts * units)
    normed = functional.batch_norm(
        x.view(rows, -1),
        means,
        variances,
        gain.expand(ghosts, units).flatten(),
        bias.expand(ghosts, units).flatten(),
        training=True,
        momentum=1.0,
        eps=EPS,
    )
    move_running(running_mean, means.view(ghosts, units))
    move_running(running_var, variances.view(ghosts, units))
    return normed.view_as(x)


def move_running(running: Tensor, seen: Tensor) -> None:
    """One update for each ghost batch of `seen`, [ghosts, units], in order and in closed form."""
    ghosts, keep = len(seen), 1 - MOMENTUM
    decays = torch.logspace(ghosts - 1, 0, ghosts, base=keep, dtype=seen.dtype, device=seen.device)
    running.addmv_(seen.T, decays, beta=keep**ghosts, alpha=MOMENTUM)
