"""Fit what a text column gives every family: scores for the target, its length, and its topics."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy

from danetune.features.encoder import Block, Encoder, Role, chain
from danetune.features.primitives import Project, Scale, SmoothClip
from danetune.features.statistics import centred_targets
from danetune.features.text.counting import fit_terms
from danetune.features.text.crossfitting import CrossFitting
from danetune.features.text.terms import Bag
from danetune.metrics import Labels
from danetune.tables.cells.text import plain
from danetune.tables.dataset import TableInfo

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The text that is fitted from, in all columns together, and that a column's terms are counted in.
_MAX_BYTES, _COUNTED_BYTES = 64 * 2**20, 8 * 2**20
# Each of the commonest classes gets a score. With many, only the commonest terms get weights.
MAX_SCORES, _MAX_WEIGHTS = 64, 400_000
# Bounds on the regressions' time, in entries * models * outputs, and on their memory.
_MAX_PRODUCTS, _MAX_TARGETS = 100_000_000, 8_000_000
# With more outputs, scores get no embedding and no second score beside the other columns.
_FEW_SCORES = 8
# A column's share of the topics, which are a truncated SVD of the commonest terms.
_TOPICS, _MIN_TOPICS, _MAX_TOPICS = 48, 8, 24
_TOPIC_TERMS, _TOPIC_ROWS = 4096, 20_000
_MAX_OTHER_COLUMNS = 50
# The floor stops an output that is nearly constant in training from being magnified on new rows.
_MIN_SPREAD = 0.05


@dataclass(frozen=True)
class FittedText:
    """`encoder` has the terms and the blocks of every text column, each column's scores first.

    `models` has each column's weights for training rows, as [terms, models, scores].
    """

    encoder: Encoder
    crossfitting: CrossFitting
    models: Mapping[str, np.ndarray]

    def training_scores(
        self, rows: pa.Table, bags: Mapping[str, Bag]
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """For each column: where its scores lie in the encoder's outputs, and those of the rows."""
        blocks = list(zip(self.encoder.blocks, self.encoder.spans, strict=True))
        for name, models in self.models.items():
            block, span = next(pair for pair in blocks if pair[0].columns == (name,))
            scores = _cross_scores(bags[name], models, self.crossfitting.scorer(rows))
            yield span, chain(block.steps[1:], scores)

    def to_bytes(self) -> bytes:
        tensors = {f"models.{n}": weights for n, weights in enumerate(self.models.values())}
        tensors |= {"folds": np.array([self.crossfitting.folds]), "times": self.crossfitting.times}
        return safetensors.numpy.save(tensors | self.encoder.tensors())

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        tensors = safetensors.numpy.load(saved)
        encoder = Encoder.from_tensors(tensors)
        models = {name: tensors[f"models.{n}"] for n, name in enumerate(encoder.texts)}
        return cls(encoder, CrossFitting(int(tensors["folds"][0]), tensors["times"]), models)


def fit_text(rows: pa.Table, info: TableInfo) -> FittedText:
    """From training rows, or from as many of them as the limits allow."""
    names = info.features.names("text")
    order = np.random.default_rng(0).permutation(len(rows))
    sizes = np.array([pc.binary_length(rows[name]).to_numpy()[order] for name in names])
    rows = rows.take(order[: _rows_within(sizes.sum(axis=0), _MAX_BYTES)])
    crossfitting, blocks, texts, models = CrossFitting.of(rows), [], {}, {}
    topics = int(np.clip(_TOPICS // len(names), _MIN_TOPICS, _MAX_TOPICS))
    for name, own_sizes in zip(names, sizes, strict=True):
        counted = rows[name][: _rows_within(own_sizes, _COUNTED_BYTES)]
        texts[name] = terms = fit_terms(plain(counted))
        bag = terms(rows[name])
        models[name] = weights = _fit_models(name, rows, info, bag, crossfitting)
        # A new row gets the mean of the models that saw every period.
        scores = Project(weights[:, -crossfitting.folds :].mean(axis=1))
        trained = _cross_scores(bag, weights, crossfitting.scorer(rows))
        length = Project(np.ones((1, 1), np.float32))
        role: Role = "number" if weights.shape[2] <= _FEW_SCORES else "plain"
        blocks += [_block(name, scores, trained, role), _block(name, length, length(bag), "plain")]
        if (axes := _topics(bag, topics)).size:
            project = Project(axes)
            blocks.append(_block(name, project, project(bag), "plain", together=True))
    return FittedText(Encoder({}, tuple(blocks), texts=texts), crossfitting, models)


def _rows_within(sizes: np.ndarray, limit: float) -> int:
    """How many of the first rows it takes for their sizes to reach the limit."""
    return 1 + int(sizes.cumsum(dtype=np.int64).searchsorted(limit))


def _block(
    name: str, project: Project, trained: np.ndarray, role: Role, *, together: bool = False
) -> Block:
    """Standardised. Outputs that are scaled `together` keep their distances."""
    centre, spread = trained.mean(axis=0), np.maximum(trained.std(axis=0), _MIN_SPREAD)
    scale = Scale(centre, np.full_like(spread, spread.max()) if together else spread)
    return Block((name,), (project, scale, SmoothClip()), role, trained.shape[1])


def _term_matrix(bag: Bag, rows: int, terms: int) -> "csr_array":
    """The first rows and terms, with zeros in place of the length."""
    matrix = bag.matrix[bag.cells[:rows]][:, :terms]
    matrix.data[matrix.indices == 0] = 0
    return matrix


def _fit_models(
    name: str, rows: pa.Table, info: TableInfo, bag: Bag, crossfitting: CrossFitting
) -> np.ndarray:
    # Imported here, since SciPy is slow to import and most tables have no text.
    from danetune.features.text.scores import fit_scores
    from danetune.tables.design import Design

    labels = Labels.of(rows, None)
    targets = centred_targets(labels, len(info.target.classes), MAX_SCORES)
    regressions = crossfitting.models * targets.shape[1]
    entries = np.diff(bag.matrix.indptr)[bag.cells]
    count = min(_rows_within(entries, _MAX_PRODUCTS / regressions), _MAX_TARGETS // regressions)
    matrix = _term_matrix(bag, count, _MAX_WEIGHTS // targets.shape[1])
    rows, targets = rows[:count], targets[:count]
    weights = crossfitting.trains(rows) * (labels.weights / labels.weights.mean())[:count, None]
    fitted = [fit_scores(matrix, targets, weights)]
    others = [other for other in info.features.names() if other != name][:_MAX_OTHER_COLUMNS]
    if others and 2 * targets.shape[1] <= _FEW_SCORES:
        flags = Design.of(rows.select(others)).one_hot().T
        fitted.append(fit_scores(matrix, targets, weights, flags))
    return np.concatenate(fitted, axis=2)


def _cross_scores(bag: Bag, models: np.ndarray, scorers: np.ndarray) -> np.ndarray:
    """[rows, scores], each by the row's own model, or 0 if it has none."""
    scores = np.zeros((len(scorers), models.shape[2]), np.float32)
    for model in range(models.shape[1]):
        own = scorers == model
        scores[own] = Project(models[:, model])(
            Bag(bag.matrix[bag.cells[own]], np.arange(own.sum()))
        )
    return scores


def _topics(bag: Bag, count: int) -> np.ndarray:
    """[terms, up to count]. The cells of a column with few levels have fewer dimensions."""
    from sklearn.utils.extmath import randomized_svd

    matrix = _term_matrix(bag, _TOPIC_ROWS, _TOPIC_TERMS)
    if not count or not matrix.count_nonzero():
        return np.empty((0, 0), np.float32)
    _, values, axes = randomized_svd(matrix, count, n_iter=2, random_state=0)
    return np.ascontiguousarray(axes[values > 1e-3 * values[0]].T)
