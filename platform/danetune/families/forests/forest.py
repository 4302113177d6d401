"""Decision trees as seven flat arrays, which can be joined, saved, checked and walked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from danetune.errors import InputError

_TYPES = {
    "splits": np.int32,
    "features": np.int32,
    "thresholds": np.float32,
    "children": np.int32,
    "entries": np.uint16,
    "outputs": np.uint16,
    "values": np.float32,
}
# Traversals (rows times trees) done at once: enough to amortise NumPy's calls, and still in cache.
_MAX_WALKS = 2**14


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], sizes.cumsum(dtype=np.int64)])


def _nearest_with_rows(tree: Any, nodes: np.ndarray, min_rows: int) -> np.ndarray:
    """Each node, or its nearest ancestor that has `min_rows` rows, or else the root."""
    parents, splits = np.zeros(tree.node_count, np.intp), np.flatnonzero(tree.children_left >= 0)
    parents[tree.children_left[splits]] = parents[tree.children_right[splits]] = splits
    # A parent has at least one more row than its child.
    for _ in range(min_rows - 1):
        nodes = np.where(tree.n_node_samples[nodes] < min_rows, parents[nodes], nodes)
    return nodes


@dataclass(frozen=True)
class Forest:
    """Trees lie one after another in every array. A tree has one more leaf than it has splits.

    splits: [trees], how many each has.
    features, thresholds: [splits]. A row goes right if its feature is above the threshold.
    children: [splits, 2], numbered within their tree: a later split, or ~leaf.
    entries: [leaves], how many `outputs` and `values` each has. Zeros are left out, so a leaf of
        one class costs the same however many classes there are.
    """

    splits: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    entries: np.ndarray
    outputs: np.ndarray
    values: np.ndarray

    @classmethod
    def from_sklearn(cls, estimator: Any, min_rows: int = 1) -> Self:
        """From a scikit-learn tree whose inputs had no NaN. A class must be its output's index.

        A leaf of under `min_rows` rows would hold their labels, so it takes an ancestor's value.
        """
        tree = estimator.tree_
        splits = tree.children_left >= 0
        node_numbers = np.where(splits, splits.cumsum() - 1, -(~splits).cumsum())
        children = np.stack([tree.children_left[splits], tree.children_right[splits]], axis=1)
        # Rounding up could send a float32 input the other way.
        exact = tree.threshold[splits]
        rounded = exact.astype(np.float32)
        leaves = tree.value[_nearest_with_rows(tree, np.flatnonzero(~splits), min_rows), 0]
        leaf, column = np.nonzero(leaves)
        arrays = {
            "splits": np.array([len(exact)]),
            "features": tree.feature[splits],
            "thresholds": np.where(
                rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded
            ),
            "children": node_numbers[children],
            "entries": np.bincount(leaf, minlength=len(leaves)),
            "outputs": estimator.classes_[column] if hasattr(estimator, "classes_") else column,
            "values": leaves[leaf, column],
        }
        return cls(**{name: array.astype(_TYPES[name]) for name, array in arrays.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(p)[name] for p in parts]) for name in _TYPES})

    def __len__(self) -> int:
        return len(self.splits)

    def __iter__(self) -> Iterator["Forest"]:
        """Each tree, as a forest of one."""
        starts = _starts(self.splits)
        for tree in range(len(self)):
            splits = slice(starts[tree], starts[tree + 1])
            leaves = slice(splits.start + tree, splits.stop + tree + 1)
            entries = slice(self._leaf_starts[leaves.start], self._leaf_starts[leaves.stop])
            yield Forest(
                self.splits[tree : tree + 1],
                self.features[splits],
                self.thresholds[splits],
                self.children[splits],
                self.entries[leaves],
                self.outputs[entries],
                self.values[entries],
            )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.tensors().values())

    @cached_property
    def _leaf_starts(self) -> np.ndarray:
        return _starts(self.entries)

    @cached_property
    def _links(self) -> tuple[np.ndarray, np.ndarray]:
        """Each tree's root, and the flattened `children`, numbered through the whole forest."""
        first_split = _starts(self.splits)[:-1].astype(np.int32)
        first_leaf: np.ndarray = first_split + np.arange(len(self), dtype=np.int32)
        onward, out = (first.repeat(2 * self.splits) for first in (first_split, first_leaf))
        children = self.children.ravel()
        roots = np.where(self.splits, first_split, ~first_leaf)
        return roots, np.where(children >= 0, children + onward, children - out)

    def _leaves(self, roots: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches from each root, [roots * rows]. All go down together."""
        ends, cells, children = roots.repeat(len(x)), x.ravel(), self._links[1]
        walks = np.flatnonzero(ends >= 0)
        nodes, rows = ends[walks], walks % max(len(x), 1) * x.shape[1]
        while len(walks):
            splits = nodes.astype(np.intp)
            right = cells.take(rows + self.features.take(splits)) > self.thresholds.take(splits)
            nodes = children.take(2 * splits + right)
            if nodes.min() < 0:
                ends[walks], active = nodes, np.flatnonzero(nodes >= 0)
                walks, nodes, rows = walks.take(active), nodes.take(active), rows.take(active)
        return ~ends

    def add_to(self, sums: np.ndarray, x: np.ndarray) -> None:
        """Add every tree's output for float32 `x` to contiguous float64 `sums`, [rows, outputs].

        They are added in order, so a forest gives the same bits whole as tree by tree.
        """
        roots, count = self._links[0], max(_MAX_WALKS // max(len(x), 1), 1)
        cells = np.arange(0, sums.size, sums.shape[1])
        for first in range(0, len(self), count):
            chosen = roots[first : first + count]
            leaves = self._leaves(chosen, x)
            sizes = self.entries.take(leaves).astype(np.intp)
            skipped = self._leaf_starts.take(leaves) - _starts(sizes)[:-1]
            entries = np.arange(sizes.sum()) + skipped.repeat(sizes)
            positions = np.tile(cells, len(chosen)).repeat(sizes) + self.outputs.take(entries)
            np.add.at(sums.reshape(-1), positions, self.values.take(entries).astype(np.float64))

    def tensors(self, prefix: str = "") -> dict[str, np.ndarray]:
        return {prefix + name: vars(self)[name] for name in _TYPES}

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, np.ndarray], prefix: str, inputs: int, outputs: int
    ) -> Self:
        """Refuses arrays that would lead the walk out of bounds, or in a circle."""
        for name, kind in _TYPES.items():
            array = tensors.get(prefix + name)
            if array is None or array.dtype != kind or array.ndim != 1 + (name == "children"):
                raise InputError(f"A saved forest is damaged: it lacks its {name}.")
        forest = cls(**{name: tensors[prefix + name] for name in _TYPES})
        if not forest._sizes_agree():
            raise InputError("A saved forest is damaged: the sizes of its arrays disagree.")
        if not forest._stays_within(inputs, outputs):
            raise InputError("A saved forest is damaged: it points outside itself or its table.")
        return forest

    def _sizes_agree(self) -> bool:
        splits = self.splits.sum()
        return bool(
            len(self) > 0
            and self.splits.min() >= 0
            and len(self.features) == len(self.thresholds) == splits
            and self.children.shape == (splits, 2)
            and len(self.entries) == splits + len(self)
            and len(self.outputs) == len(self.values) == self._leaf_starts[-1]
        )

    def _stays_within(self, inputs: int, outputs: int) -> bool:
        sizes = self.splits.repeat(self.splits)[:, None]
        split_index = (np.arange(len(sizes)) - _starts(self.splits)[:-1].repeat(self.splits))[
            :, None
        ]
        onward = (split_index < self.children) & (self.children < sizes)
        to_leaf = (~sizes <= self.children) & (self.children < 0)
        return bool(
            (onward | to_leaf).all()
            and ((self.features >= 0) & (self.features < inputs)).all()
            and (self.outputs < outputs).all()
        )
