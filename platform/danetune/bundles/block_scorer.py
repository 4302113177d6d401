"""Score one block of a table as `danetune predict` scores those rows, into a Parquet file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import parquet
from pydantic import TypeAdapter

from danetune.bundles.decision import deciding_scorer
from danetune.bundles.manifest import Bundle
from danetune.bundles.predictions import prediction_tables
from danetune.bundles.scorer import PredictionWarnings
from danetune.frozen import Frozen
from danetune.settings import Decision, ReadOptions
from danetune.tables.readers.excerpt import Excerpt, Outline
from danetune.tables.row_blocks import Block

_WARNINGS_KEY = b"danetune.warnings"
_WARNINGS = TypeAdapter(PredictionWarnings)


class PredictOptions(Frozen):
    """The flags that decide a row's output. The last three are as in `prediction_tables`."""

    decision: Decision = Decision()
    reading: ReadOptions = ReadOptions()
    carried: tuple[str, ...] = ()
    reasons: int | None = None
    adverse: bool = False


@dataclass(frozen=True)
class ScoredBlock:
    """`content` is a Parquet file."""

    block: Block
    content: bytes
    input_warnings: PredictionWarnings


class BlockScorer:
    def __init__(self, bundle: Bundle, options: PredictOptions, threads: int | None = None) -> None:
        self.scorer, self._options = deciding_scorer(bundle, options.decision, threads), options

    def predict(self, excerpt: Excerpt, input_warnings: PredictionWarnings) -> pa.Table:
        options = self._options
        tables = prediction_tables(
            self.scorer,
            excerpt,
            options.reading,
            input_warnings,
            options.carried,
            options.reasons,
            adverse=options.adverse,
        )
        return pa.concat_tables(tables)

    def __call__(self, outline: Outline, block: Block, rows: pa.Table) -> ScoredBlock:
        input_warnings, sink = PredictionWarnings(), pa.BufferOutputStream()
        predicted = self.predict(Excerpt(outline, rows, block.first_row), input_warnings)
        # A resumed job needs the counts. The examples are cells of the input, so they stay out.
        counts = _WARNINGS.dump_json(input_warnings, exclude={"examples"})
        with parquet.ParquetWriter(sink, predicted.schema) as writer:
            writer.write_table(predicted)
            writer.add_key_value_metadata({_WARNINGS_KEY: counts})
        return ScoredBlock(block, sink.getvalue().to_pybytes(), input_warnings)


def stored_warnings(file: Any, block: Block) -> PredictionWarnings | None:
    """From the footer of a block's open file. None if it is not a whole file of that block."""
    try:
        footer = parquet.read_metadata(file)
        counts = _WARNINGS.validate_json((footer.metadata or {})[_WARNINGS_KEY])
    except (ValueError, KeyError):
        return None
    return counts if footer.num_rows == block.rows else None


def sum_warnings(
    by_block: Iterable[PredictionWarnings], reader_notices: Sequence[str]
) -> PredictionWarnings:
    """The whole table's, from those of all its blocks in order."""
    total = PredictionWarnings(reader_notices)
    for place, own in enumerate(by_block):
        total.cells += own.cells
        total.unseen += own.unseen
        total.examples = own.examples | total.examples
        total.all_blank = [name for name in own.all_blank if not place or name in total.all_blank]
    return total
