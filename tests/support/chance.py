"""Runs on shuffled labels, which can score above chance only through a leak."""

import numpy as np

from support.runs import mixed_frame


def shuffled_frame():
    frame = mixed_frame(1500)
    return frame.assign(label=np.random.default_rng(0).permutation(frame["label"]))


def above_chance(board, scores):
    """By name and split, whether an AUC lies too many standard errors from 0.5."""
    found = {}
    for split, allowed in (("valid", 4), ("test", 3)):
        sizes = np.bincount(board.labels[split].y.astype(int))
        error = np.sqrt((sizes.sum() + 1) / (12 * sizes.prod()))
        for name, row in scores.items():
            found[name, split] = abs(float(row[split]) - 0.5) > allowed * error
    return found
