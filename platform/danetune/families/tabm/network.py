"""The `tabm` package's backbone and heads, behind its authors' piecewise-linear embeddings."""

import numpy as np
import tabm
import torch
from rtdl_num_embeddings import PiecewiseLinearEmbeddings, PiecewiseLinearEncoding
from torch import Tensor

from danetune.families.neural.dropout import Dropout
from danetune.families.neural.rival import Rival
from danetune.families.neural.sizes import Shape
from danetune.families.tabm import TabMParams


def bin_edges(values: np.ndarray, bins: int) -> Tensor:
    """A column's quantiles, [bins + 1].

    Where some are equal, the edges are spread evenly over the distinct ones. So every column has
    all its bins, and the shapes of the net do not depend on the rows.
    """
    distinct = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1)).round(3))
    if len(distinct) == 1:
        distinct = distinct + np.array([-1, 1])
    places = np.linspace(0, len(distinct) - 1, bins + 1)
    return torch.tensor(np.interp(places, np.arange(len(distinct)), distinct), dtype=torch.float32)


class TabM(Rival[TabMParams]):
    numbers: Tensor
    others: Tensor

    def __init__(self, params: TabMParams, shape: Shape) -> None:
        super().__init__(params, shape)
        numbers = params.embedded(shape)
        self._gives_values = shape.outputs == 1 or shape.has_quantiles
        others = sorted(set(range(shape.inputs)).difference(numbers))
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.long))
        self.register_buffer("others", torch.tensor(others, dtype=torch.long))
        self.embeddings = None
        if numbers:
            # `start` moves the edges to the rows' quantiles.
            edges = [torch.arange(params.bins + 1.0)] * len(numbers)
            self.embeddings = PiecewiseLinearEmbeddings(
                edges, params.bin_outputs, activation=False, version="B"
            )
        widths = [params.bin_outputs] * len(numbers) + [1] * len(others)
        self.backbone = tabm.make_tabm_backbone(
            d_in=sum(widths),
            n_blocks=params.layers,
            d_block=params.width,
            dropout=params.dropout,
            k=params.members,
            start_scaling_init="normal" if numbers else "random-signs",
            start_scaling_init_chunks=widths,
        )
        for block in self.backbone.blocks:
            block[-1] = Dropout(params.dropout)
        self.heads = tabm.LinearEnsemble(params.width, shape.outputs, k=params.members)

    def start(self, x: Tensor) -> None:
        if self.embeddings is not None:
            columns = x[:, self.numbers].T.cpu().numpy()
            encoding = PiecewiseLinearEncoding([bin_edges(c, self.params.bins) for c in columns])
            self.embeddings.impl.load_state_dict(encoding.impl.state_dict())

    def _members(self, x: Tensor) -> Tensor:
        """[rows, inputs] to [rows, outputs, members]."""
        if self.embeddings is not None:
            x = torch.cat([self.embeddings(x[:, self.numbers]).flatten(1), x[:, self.others]], 1)
        outputs: Tensor = self.heads(self.backbone(x[:, None].expand(-1, self.params.members, -1)))
        return outputs.transpose(1, 2)

    def learn(self, x: Tensor) -> tuple[Tensor, None]:
        return self._members(x), None

    def predict(self, x: Tensor) -> Tensor:
        """The members' mean value, or logits of their mean probabilities."""
        outputs = self._members(x)
        return outputs.mean(2) if self._gives_values else outputs.log_softmax(1).logsumexp(2)
