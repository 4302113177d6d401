"""A saved TabM's forward pass in NumPy, so that danetune-runtime needs no torch for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import safetensors.numpy
from scipy.special import log_softmax, logsumexp

from danetune.danet.threads import in_tiles
from danetune.families.contract import Files
from danetune.families.neural.outputs import predict_in_pieces
from danetune.features.encoder import Encoder
from danetune.tables.target import Target


class NumpyTabM:
    """`tensors` has the parameters and buffers of `network.TabM`, by their names there."""

    def __init__(self, tensors: Mapping[str, np.ndarray], *, gives_values: bool) -> None:
        self._tensors, self._gives_values = tensors, gives_values
        blocks = sum(name.endswith(".r") for name in tensors)
        self._blocks = [
            [tensors[f"backbone.blocks.{block}.0.{part}"] for part in ("r", "weight", "s", "bias")]
            for block in range(blocks)
        ]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[rows, inputs] to the members' mean value, or logits of their mean probabilities."""
        tensors = self._tensors
        if len(tensors["numbers"]):
            x = np.hstack([self._embedded(x[:, tensors["numbers"]]), x[:, tensors["others"]]])
        x = x[:, None]
        # BatchEnsemble's Eq. 5, on [rows, members, units]. Each row is a product of its own.
        for r, weight, s, bias in self._blocks:
            x = np.maximum((x * r) @ weight.T * s + bias, 0)
        outputs = (x[:, :, None] @ tensors["heads.weight"])[:, :, 0] + tensors["heads.bias"]
        if self._gives_values:
            return np.asarray(outputs.mean(axis=1))
        return np.asarray(logsumexp(log_softmax(outputs, axis=2), axis=1))

    def _embedded(self, numbers: np.ndarray) -> np.ndarray:
        """[rows, numbers] to piecewise-linear embeddings of [rows, numbers * bin_outputs]."""

        def affine(name: str) -> np.ndarray:
            weight, bias = (self._tensors[f"embeddings.{name}.{p}"] for p in ("weight", "bias"))
            return np.asarray(numbers[..., None] * weight + bias)

        # The first bin is open below, and the last above.
        bins = affine("impl")
        np.minimum(bins[..., :-1], 1, out=bins[..., :-1])
        np.maximum(bins[..., 1:], 0, out=bins[..., 1:])
        pieces = (bins[:, :, None] @ self._tensors["embeddings.linear.weight"])[:, :, 0]
        return np.asarray(affine("linear0") + pieces).reshape(len(numbers), -1)


@dataclass(frozen=True)
class NumpyPredictor:
    encoder: Encoder
    network: NumpyTabM
    outputs: int
    threads: int

    @classmethod
    def load(cls, files: Files, target: Target, threads: int) -> Self:
        (saved,) = map(safetensors.numpy.load, files.values())
        own = {n.removeprefix("network."): t for n, t in saved.items() if n.startswith("network.")}
        network = NumpyTabM(own, gives_values=not target.classes)
        return cls(Encoder.from_tensors(saved), network, own["heads.bias"].shape[1], threads)

    def __call__(self, rows: pa.Table) -> np.ndarray:
        return predict_in_pieces(self._outputs, self.encoder, rows)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return in_tiles(self.network, x, self.outputs, self.threads)
