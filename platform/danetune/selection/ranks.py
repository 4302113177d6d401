"""Ranks across tables."""

import numpy as np


def ranks(losses: np.ndarray) -> np.ndarray:
    """losses: [methods, tables]. Returns ranks of that shape: 1 is lowest, and ties average."""
    each, others = losses[:, None], losses[None]
    return np.asarray((others < each).sum(axis=1) + ((others == each).sum(axis=1) + 1) / 2)
