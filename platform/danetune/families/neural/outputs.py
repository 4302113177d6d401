"""From a net's last layer to predictions, with no torch."""

from collections.abc import Callable

import numpy as np

from danetune.features.encoder import Encoder
from danetune.features.graph import Symbol
from danetune.tables.few_rows import TypedRows

# Encoded rows can be many times the size of typed ones.
_PIECE_CELLS = 400_000


def predict_in_pieces(
    network: Callable[[np.ndarray], np.ndarray], encoder: Encoder, rows: TypedRows
) -> np.ndarray:
    """Typed rows to predictions, by a `network` from the encoder's outputs to a last layer's."""
    size = max(_PIECE_CELLS // encoder.width, 1024)
    if len(rows) <= size:
        outputs = network(encoder(rows))
    else:
        pieces = (rows.slice(start, size) for start in range(0, len(rows), size))
        outputs = np.concatenate([network(encoder(piece)) for piece in pieces])
    return encoder.add_offsets(predictions(outputs, encoder), rows)


def predictions(outputs: np.ndarray, encoder: Encoder) -> np.ndarray:
    """A regression's outputs to values in the target's units, or logits to probabilities."""
    if encoder.objective.quantiles:
        return encoder.restore_target(outputs)
    if outputs.shape[1] == 1:
        return encoder.restore_target(outputs[:, 0])
    odds = np.exp(outputs - outputs.max(axis=1, keepdims=True), dtype=np.float64)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def predictions_graph(outputs: Symbol, width: int, encoder: Encoder) -> Symbol:
    """`predictions`, for outputs of [rows, width]."""
    if encoder.objective.quantiles:
        return encoder.restore_target_onnx(outputs)
    if width == 1:
        return encoder.restore_target_onnx(outputs.take(np.array(0)))
    return outputs.astype(np.float64).op("Softmax")
