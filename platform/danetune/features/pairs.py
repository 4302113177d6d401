"""Choose the pairs of categories that say something which neither says alone."""

from itertools import combinations

import numpy as np
import pyarrow as pa

from danetune.features.primitives import Cross
from danetune.features.statistics import TargetStatistics, centred_targets
from danetune.metrics import Labels

# The candidates are the pairs of the strongest columns, judged on some of the rows.
_MOST_COLUMNS = 12
_MOST_ROWS = 30_000
_PRIOR_WEIGHT = 2.0
# A squared t statistic. Of the pairs that say nothing, about one in a hundred passes it.
_LEAST_EVIDENCE = 6.0


def choose_pairs(rows: pa.Table, codes: np.ndarray, classes: int, most: int) -> np.ndarray:
    """codes: [rows, columns]. Returns up to `most` pairs of its columns, as [pairs, 2].

    Forward selection: each is the pair whose ordered statistic best explains what the single
    columns and the pairs before it leave of the target.
    """
    if not most or codes.shape[1] < 2:
        return np.empty((0, 2), np.int64)
    drawn = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])
    rows, codes = rows.take(drawn), codes[drawn]
    labels = Labels.of(rows, None)
    roots = np.sqrt(labels.weights / labels.weights.mean())
    left = centred_targets(labels, classes).T * roots

    def statistics(codes: np.ndarray) -> np.ndarray:
        """[columns, targets, rows]."""
        fitted = TargetStatistics(rows, codes, classes, "ordered", 1, _PRIOR_WEIGHT)
        values = fitted.training(rows, codes, 0).T * roots
        return np.ascontiguousarray(values).reshape(codes.shape[1], *left.shape)

    singles = statistics(codes)
    strongest = np.argsort(-_evidence(singles, left), kind="stable")[:_MOST_COLUMNS]
    pairs = np.array(list(combinations(sorted(strongest), 2)))
    candidates = statistics(Cross.of(codes, [], pairs)(codes))
    columns = np.concatenate([singles[strongest], candidates])
    for place in range(len(strongest)):
        _take_out(columns[place].copy(), columns, left)
    candidates, chosen = columns[len(strongest) :], list[int]()
    while len(chosen) < most and (evidence := _evidence(candidates, left)).max() > _LEAST_EVIDENCE:
        chosen.append(int(evidence.argmax()))
        _take_out(candidates[chosen[-1]].copy(), candidates, left)
    return np.asarray(pairs[chosen])


def _dot(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...r,...r->...", x, y))


def _evidence(columns: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Each column's mean squared t statistic, over the targets. A negative slope counts as none."""
    spread = _dot(columns, columns) * _dot(left, left) / left.shape[1]
    return np.asarray((np.maximum(_dot(columns, left), 0) ** 2 / (spread + 1e-6)).mean(axis=1))


def _take_out(direction: np.ndarray, columns: np.ndarray, left: np.ndarray) -> None:
    """Remove, in place, what lies along a direction of [targets, rows] (Gram-Schmidt)."""
    unit = direction / np.sqrt(_dot(direction, direction) + 1e-12)[:, None]
    for vector in (*columns, left):
        vector -= _dot(vector, unit)[:, None] * unit
