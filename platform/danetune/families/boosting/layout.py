"""Where an encoded matrix holds category codes, and those codes as sparse flags."""

import numpy as np
from scipy.sparse import csr_matrix

from danetune.features.encoder import Encoder


def code_sizes(encoder: Encoder) -> np.ndarray:
    """For each column, how many codes it can take: 0 for a number."""
    return np.concatenate([block.sizes or (0,) * block.width for block in encoder.blocks])


def constraint_signs(encoder: Encoder, sizes: np.ndarray, *, one_hot: bool) -> list[int]:
    """For each column of the library's matrix, 1 if the margins must rise with it, or else 0.

    `sizes` may have derived columns too. They come last, and read no constrained column.
    """
    signs = np.pad(encoder.constrained, (0, len(sizes) - encoder.width)).astype(int)
    return [int(sign) for sign in signs.repeat(np.maximum(sizes, 1) if one_hot else 1)]


def to_library_matrix(
    matrix: np.ndarray, sizes: np.ndarray, *, one_hot: bool
) -> np.ndarray | csr_matrix:
    """The matrix as it is, or with each column of codes spread over one sparse column a code.

    Every number is stored, zeros too. XGBoost reads an absent entry as missing, so it skips the
    flags that are off and still tells a true zero from a blank.
    """
    if not (one_hot and sizes.any()):
        return matrix
    coded, widths = sizes > 0, np.maximum(sizes, 1)
    places = np.tile((widths.cumsum() - widths).astype(np.int32), (len(matrix), 1))
    places[:, coded] += matrix[:, coded].astype(np.int32)
    values = np.where(coded, np.float32(1), matrix)
    starts = np.arange(len(matrix) + 1) * len(sizes)
    return csr_matrix((values.ravel(), places.ravel(), starts), (len(matrix), widths.sum()))
