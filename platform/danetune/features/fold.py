"""One fold of a table: its typed rows, and its encoded rows, cached for the fits on a node."""

import hashlib
import json
import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy

from danetune.features.cache import Cache
from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding, fit_encoding
from danetune.features.rare import MIN_ROWS
from danetune.features.target_scale import as_rates, for_statistics
from danetune.features.text.fitting import FittedText, fit_text
from danetune.metrics import Labels
from danetune.objective import Objective
from danetune.tables.dataset import (
    ALL_ROWS,
    EXPOSURE,
    FOLD,
    GROUP,
    LABEL,
    ROW,
    TEST,
    TIME,
    WEIGHT,
    Shard,
    TableInfo,
)
from danetune.tables.folds import validation_mask

# Bounds on the rows that an encoder is fitted from, and on those encoded at once.
_SAMPLE_ROWS = 1_000_000
_SAMPLE_CELLS = 12_000_000
_HISTORY_CELLS = 64_000_000
_PIECE_CELLS = 2_000_000


@dataclass(frozen=True)
class Encoded:
    """A fold, encoded. The matrices are read-only maps of the node's cache.

    train: [rows, encoder.width + further permutations of the statistics + 2]. Its last two columns
    are the label (standardised, for regression) and the weight (about 1 on average).
    valid: [rows, encoder.width], encoded as new rows are.
    offsets: the validation rows' times and exposures, if the encoder reads them.
    """

    encoder: Encoder
    train: np.memmap
    valid: np.ndarray
    labels: Labels
    offsets: pa.Table

    def add_offsets(self, valid: np.ndarray) -> np.ndarray:
        """`Encoder.add_offsets`, for predictions of the validation rows."""
        return self.encoder.add_offsets(valid, self.offsets)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """A copy of some rows of `train`, for a fit that cannot keep all of it in memory."""
        copied = np.asarray(self.train)[rows]
        # Pages that were read would otherwise count against this process until the fit ends.
        assert isinstance(self.train.base, mmap.mmap)
        self.train.base.madvise(mmap.MADV_DONTNEED)
        return np.asarray(copied)

    def columns(self, permutation: int = 0) -> np.ndarray:
        """The columns of `train` that make the encoder's outputs under one permutation."""
        width, last = self.encoder.width, self.encoder.blocks[-1].width
        columns = np.arange(width)
        columns[-last:] += last * (permutation % (1 + (self.train.shape[1] - 2 - width) // last))
        return columns


@dataclass(frozen=True)
class Fold:
    """One fold's rows. With `max_rows`, it trains on a sample that is the same for every fit.

    Fold ALL_ROWS, the full fit, gets fold 0's validation rows, although it trains on them too.

    keep_rare_levels: whether a model may store the levels and numbers that few training rows have.
    rank_large_numbers: false only to resume or replay a fit of run format 1, which let them merge,
        and treated time as any other column.
    """

    info: TableInfo
    shards: Sequence[Shard]
    cache: Cache
    number: int = 0
    max_rows: int | None = None
    keep_rare_levels: bool = False
    rank_large_numbers: bool = True

    @property
    def min_rows(self) -> int:
        """How many training rows a level, a combination or a number needs, to be stored."""
        return 1 if self.keep_rare_levels else MIN_ROWS

    def train_rows(self) -> Iterator[pa.Table]:
        """In the order of `Encoded.train`."""
        return self._pieces(self._trains)

    def valid_rows(self) -> Iterator[pa.Table]:
        return self._held_out("valid")

    def test_rows(self) -> Iterator[pa.Table]:
        return self._held_out("test") if self.info.test_rows else iter([])

    def train_groups(self) -> np.ndarray | None:
        """Each training row's group, in the order of `Encoded.train`. None without groups."""
        if GROUP not in self.shards[0]().column_names:
            return None
        return _roles(self.train_rows())[GROUP]

    def labels(self, pieces: Iterable[pa.Table]) -> Labels:
        return Labels.of(pa.table(_roles(pieces)), self.info.target.positive)

    def encoded(self, encoding: Encoding) -> Encoded:
        text = self._text()
        has_levels = text and any(len(terms.hashes) for terms in text.encoder.texts.values())
        if not (has_levels or self.info.of_fold(self.number).features.names("category")):
            encoding = Encoding(numbers=encoding.numbers, link=encoding.link)
        if self.info.target.classes:
            encoding = encoding.model_copy(update={"link": "identity"})
        options = f"{self.max_rows} {self.min_rows} {self.rank_large_numbers}"
        key = self._key(f"{options} {encoding.model_dump_json()}")
        with self.cache.entry(key, partial(self._encode, encoding, text)) as folder:
            shape = tuple(json.loads((folder / "shape.json").read_bytes()))
            roles = pa.table(safetensors.numpy.load_file(folder / "roles"))
            encoder = Encoder.from_bytes((folder / "encoder").read_bytes())
            named = {TIME: encoder.trend and encoder.trend.column, EXPOSURE: encoder.exposure}
            return Encoded(
                encoder,
                np.memmap(folder / "train", np.float32, "r", shape=shape),
                np.memmap(folder / "valid", np.float32, "r", shape=(len(roles), encoder.width)),
                Labels.of(roles, self.info.target.positive),
                pa.table({name: roles[role] for role, name in named.items() if name}),
            )

    def _text(self) -> FittedText | None:
        """The fit of the text columns, which all encodings share."""
        if not (info := self.info.of_fold(self.number)).features.names("text"):
            return None

        def fit(folder: Path) -> None:
            rows = for_statistics(as_rates(self._sample(Encoding())), info.target)
            (folder / "text").write_bytes(fit_text(rows, info).to_bytes())

        with self.cache.entry(self._key(f"{self.max_rows} text"), fit) as folder:
            return FittedText.from_bytes((folder / "text").read_bytes())

    def _key(self, what: str) -> str:
        named = f"{self.info.model_dump_json()} {self.number} {what}"
        return hashlib.sha256(named.encode()).hexdigest()[:24]

    def _held_out(self, split: str) -> Iterator[pa.Table]:
        """Collected once and cached: these rows are in every shard, and shards may be on disk."""
        with self.cache.entry(self._key("held out"), self._gather) as folder:
            batches = pa.ipc.open_stream(pa.memory_map(str(folder / split)))
        return (pa.table(batch) for batch in batches)

    def _gather(self, folder: Path) -> None:
        schema = self.shards[0]().schema
        with (
            pa.ipc.new_stream(str(folder / "valid"), schema) as valid,
            pa.ipc.new_stream(str(folder / "test"), schema) as test,
        ):
            for rows in self._pieces(lambda rows: _is_test(rows) | self._validates(rows)):
                tested = _is_test(rows)
                for writer, chosen in ((valid, ~tested), (test, tested)):
                    if chosen.any():
                        writer.write_table(rows.filter(chosen))

    def _pieces(self, choose: Callable[[pa.Table], np.ndarray]) -> Iterator[pa.Table]:
        """`choose` gives a mask of a shard's rows."""
        size = max(1, _PIECE_CELLS // self.info.features.width)
        for shard in self.shards:
            rows = shard()
            rows = rows.take(np.flatnonzero(choose(rows)))
            yield from (rows.slice(start, size) for start in range(0, len(rows), size))

    def _validates(self, rows: pa.Table) -> np.ndarray:
        return validation_mask(rows, self.info, 0 if self.number == ALL_ROWS else self.number)

    def _trains(self, rows: pa.Table) -> np.ndarray:
        trains = ~_is_test(rows) & (self.number == ALL_ROWS or ~self._validates(rows))
        if self.max_rows and len(rows):
            numbers = rows[ROW].to_numpy()
            uniform = np.random.default_rng([1, numbers[0]]).random(len(rows))
            trains &= uniform < self.max_rows / self.info.train_rows
        return np.asarray(trains)

    def _sample(self, encoding: Encoding) -> pa.Table:
        """All the training rows, or a seeded sample from every shard."""
        max_rows = min(
            _SAMPLE_ROWS,
            _SAMPLE_CELLS // len(self.info.features.columns),
            _HISTORY_CELLS // max(encoding.history_cells(self.info), 1),
        )
        share, rng = max_rows / (self.max_rows or self.info.train_rows), np.random.default_rng(0)

        def sampled(rows: pa.Table) -> np.ndarray:
            return np.asarray(self._trains(rows) & (rng.random(len(rows)) < share))

        return pa.concat_tables(self._pieces(sampled))

    def _encode(self, encoding: Encoding, text: FittedText | None, folder: Path) -> None:
        sample, info = self._sample(encoding), self.info.of_fold(self.number)
        training = fit_encoding(
            sample, info, encoding, min_rows=self.min_rows, ranks=self.rank_large_numbers, text=text
        )
        encoder, degree = training.encoder, info.target.objective.degree
        # A trend's factor is about 1 on average, but an exposure may have any size.
        exposures = sample[EXPOSURE].to_numpy() if encoder.exposure else 1.0
        row_weights = partial(_row_weights, encoder, info.target.objective)
        mean_weight = (row_weights(sample) * exposures**degree).mean()
        del sample
        (folder / "encoder").write_bytes(encoder.to_bytes())
        count = 0
        with (folder / "train").open("wb") as file:
            for rows in self.train_rows():
                y = encoder.standardise_target(rows[LABEL].to_numpy(), rows)
                # So that the loss is still that of the target in its own units.
                weights = row_weights(rows) * encoder.error_factors(rows) ** degree
                parts = [training(rows), y[:, None], weights[:, None] / mean_weight]
                matrix = np.hstack(parts, dtype=np.float32)
                file.write(np.ascontiguousarray(matrix).data)
                count += len(rows)
        (folder / "shape.json").write_text(json.dumps([count, matrix.shape[1]]))
        with (folder / "valid").open("wb") as file:
            for rows in self.valid_rows():
                file.write(encoder(rows).data)
        safetensors.numpy.save_file(_roles(self.valid_rows()), folder / "roles")


def _row_weights(encoder: Encoder, objective: Objective, rows: pa.Table) -> np.ndarray:
    """With no logarithm, a relative error is learned as an absolute one, weighted by 1 / |y|."""
    labels = Labels.of(rows, None)
    if (objective.loss, encoder.objective.loss) != ("relative", "absolute") or encoder.log_target:
        return labels.weights
    return np.asarray(labels.weights * encoder.error_factors(rows) / np.abs(labels.y))


def _is_test(rows: pa.Table) -> np.ndarray:
    return np.asarray(rows[FOLD].to_numpy() == TEST)


def _roles(pieces: Iterable[pa.Table]) -> dict[str, np.ndarray]:
    roles: dict[str, list[np.ndarray]] = {}
    for rows in pieces:
        for name in {LABEL, WEIGHT, GROUP, TIME, EXPOSURE}.intersection(rows.column_names):
            roles.setdefault(name, []).append(rows[name].to_numpy().copy())
    return {name: np.concatenate(parts) for name, parts in roles.items()}
