"""From a request's body to its answer, with no HTTP."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from danetune.bundles.decision import deciding_scorer
from danetune.bundles.manifest import Bundle, checksum
from danetune.bundles.scorer import PredictionWarnings
from danetune.metrics import predict_classes
from danetune.serving.cells import CellReader
from danetune.serving.errors import RequestError
from danetune.serving.options import ServeOptions
from danetune.serving.rows import RowReader, parse_rows
from danetune.settings import Decision, ReadOptions
from danetune.tables.few_rows import TypedRows, numbers

# The rows of a large request that are predicted before another request has its turn.
_STEP_ROWS = 1000
# Up to so many rows are quicker to read in Python than as a table.
_FEW_ROWS = 256


@dataclass(frozen=True)
class Deployment:
    """All that a process needs to serve. It holds the bundle's bytes, and not its path."""

    bundle: Bundle
    options: ServeOptions
    decision: Decision
    reading: ReadOptions


@dataclass(frozen=True)
class Answer:
    json: bytes
    rows: int
    input_warnings: PredictionWarnings


class Service:
    """`sha256` is the manifest's checksum, which covers those of all the bundle's files."""

    def __init__(self, deployment: Deployment, threads: int | None = None) -> None:
        saved, _ = deployment.bundle
        self.options, self._reading = deployment.options, deployment.reading
        self.scorer = deciding_scorer(deployment.bundle, deployment.decision, threads)
        self.sha256 = checksum(saved.to_json())
        self._columns = list(saved.output.columns(np.empty(saved.target.shape(0)), saved.target))
        self._exposure = saved.features.exposure
        self._cells = CellReader(
            saved.features, self.scorer.needed, self._reading, strict=self.options.strict
        )

    def summary(self) -> dict[str, object]:
        manifest = self.scorer.manifest
        return {
            "sha256": self.sha256,
            "target": manifest.target.name,
            "task": manifest.target.task,
            "families": sorted({member.predictor for member in manifest.members}),
            "threshold": manifest.output.threshold,
        }

    def steps(self, body: bytes) -> Iterator[Answer | None]:
        """Yields None between the steps of a large request, and last the answer."""
        given, read = parse_rows(body, self.options.max_request_rows), RowReader(self.scorer)
        size, parts, tables = min(_STEP_ROWS, self.scorer.max_rows), [], []
        input_warnings = PredictionWarnings()
        for first in range(0, len(given), size):
            if len(given) > size:
                yield None
            rows = [read(row, n) for n, row in enumerate(given[first : first + size], first)]
            is_few = len(rows) == len(given) <= _FEW_ROWS
            typed, counts = self._cells.few_rows(rows) if is_few else self._cells.table(rows, first)
            self._require_exposures(typed, first)
            input_warnings.cells += counts
            tables.append(typed)
            parts.append(self._json(self.scorer.predict(typed)))
        self.scorer.check_typed(pa.concat_tables(tables) if tables[1:] else typed, input_warnings)
        input_warnings.reader_notices = list(read.notices)
        answer = b'{"predictions":[%b],"notices":%b}'
        json = answer % (b",".join(parts), to_json(input_warnings.notices()))
        yield Answer(json, len(given), input_warnings)

    def _require_exposures(self, typed: TypedRows, first: int) -> None:
        exposure = self._exposure
        if exposure and not (valid := numbers(typed, exposure.name) >= 0).all():
            message = "An exposure must be a number, and not negative."
            raise RequestError(message, row=first + int(valid.argmin()), column=exposure.name)

    def _json(self, predicted: np.ndarray) -> bytes:
        """The rows of `Output.columns`, joined by commas. For one row, Arrow would be slow."""
        target, output = self.scorer.manifest.target, self.scorer.manifest.output
        rows = predicted.reshape(len(predicted), -1).tolist()
        if target.classes:
            chosen = predict_classes(predicted, target.positive, output.threshold).tolist()
            rows = [[target.classes[index], *row] for index, row in zip(chosen, rows, strict=True)]
        objects = [dict(zip(self._columns, row, strict=True)) for row in rows]
        return to_json(objects, inf_nan_mode="null")[1:-1]
