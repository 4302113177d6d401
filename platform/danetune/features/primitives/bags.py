"""The primitive that takes a text's bag of terms."""

from dataclasses import dataclass

import numpy as np

from danetune.features.graph import Symbol, concatenate
from danetune.features.primitives.forms import Pruned
from danetune.features.text.terms import AnyBag, BagSymbols


@dataclass(frozen=True)
class Project:
    """A linear map of the commonest terms. weights: [terms, k]. It is a block's first step."""

    weights: np.ndarray

    def __call__(self, bag: AnyBag) -> np.ndarray:
        return bag.times(self.weights)

    def onnx(self, bag: BagSymbols) -> Symbol:
        read = bag.terms.below(len(self.weights))
        cells, terms, values = (x.compress(read) for x in (bag.cells, bag.terms, bag.values))
        products = terms.index(self.weights) * values.unsqueeze(1)
        places = cells.unsqueeze(1).op("Expand", products.op("Shape", dtype=np.int64))
        width = cells.graph.as_symbol(np.array(self.weights.shape[1:]))
        return products.sum_by(places, concatenate([bag.count, width], axis=0))

    def pruned(self, outputs: np.ndarray) -> Pruned:
        return Pruned(np.zeros(1, np.int64), (Project(self.weights[:, outputs]),))
