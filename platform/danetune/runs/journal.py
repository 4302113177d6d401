"""One table's records and store. A record is written after its files, and so commits them."""

import io
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pyarrow import parquet
from pydantic import TypeAdapter
from safetensors import SafetensorError

from danetune.bundles.manifest import SUMMARIES, damaged, read_versioned
from danetune.errors import InputError
from danetune.families.contract import Files
from danetune.metrics.custom import or_nan
from danetune.metrics.recorded import RecordedScores, table_metric
from danetune.metrics.user_function import UserFunction
from danetune.runs.bounds import Footprint
from danetune.runs.cells import complete_cells
from danetune.runs.findings import Findings
from danetune.runs.origin import Origin, read_origin
from danetune.runs.records import FORMAT_VERSION, Fit, RunInfo, Stored, StoredModel
from danetune.runs.retention import kept_keys, kept_models
from danetune.storage import Folder
from danetune.tables.summaries import Summaries
from danetune.user_code import Source

RUN = "run.json"
PREDICTIONS = "predictions.safetensors"
FINDINGS = "findings.json"
_HELD_OUT = "held_out.parquet"
_SCORES = "scores.safetensors"
_FOOTPRINTS = "footprints.json"
# One bootstrap of a user's own metric may take this share of the budget.
_RESAMPLING_SHARE = 0.005


def read_info(folder: Folder) -> RunInfo:
    if not folder.has(RUN):
        raise InputError(f"{folder.location} is not a run folder: it has no {RUN}.")
    keys = read_versioned(folder, RUN, FORMAT_VERSION)
    try:
        return RunInfo.model_validate(keys)
    except ValueError as error:
        raise damaged(folder, f"{RUN} does not describe a run") from error


def write_info(folder: Folder, info: RunInfo) -> None:
    folder.write(RUN, info.model_dump_json(indent=1).encode())


def parquet_bytes(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    parquet.write_table(table, sink, use_dictionary=False)
    return sink.getvalue()


class Journal:
    """A fit has `N.start.json`, replaced whenever it sends files, and then `N.end.json`."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.info = folder, read_info(folder)
        assert self.info.table
        assert self.info.metric
        self.table = self.info.table
        self._records, self._store = folder / "records", folder / "store"
        self._scores = self._read_scores()
        self._saved_scores = len(self._scores)
        self.metric = table_metric(self.info.metric, self.table, self._scores)
        names = [name for name in self._records.names() if name[0].isdigit()]
        # Sorted names put a fit's end before its start, and the first of each number is read.
        latest = {name.split(".")[0]: name for name in reversed(names)}
        with ThreadPoolExecutor(16) as pool:
            self.fits = {fit.number: fit for fit in pool.map(self._read, sorted(latest.values()))}

    @classmethod
    def start(
        cls, folder: Folder, info: RunInfo, held_out: pa.Table, summaries: Summaries | None = None
    ) -> "Journal":
        if summaries:
            folder.write(f"records/{SUMMARIES}", summaries.to_bytes())
        folder.write(f"records/{_HELD_OUT}", parquet_bytes(held_out))
        write_info(folder, info)
        return cls(folder)

    def score_with(self, source: Source | None) -> None:
        """Give a user's own metric its function. Until then, it has only the recorded answers."""
        if source:
            self._scores.function = or_nan(UserFunction(source, self.table.target))
            if seconds := self.info.settings.seconds:
                self.metric = replace(self.metric, resampling_seconds=_RESAMPLING_SHARE * seconds)

    @property
    def lacks_function(self) -> bool:
        return self.metric.is_custom and self._scores.function is None

    def commit_scores(self) -> None:
        """Record the new answers of a user's own metric."""
        if len(self._scores) > self._saved_scores:
            rows = np.array(self._scores.rows)
            self._records.write(_SCORES, safetensors.numpy.save({"rows": rows}))
            self._saved_scores = len(rows)

    def _read_scores(self) -> RecordedScores:
        if not (self.table.metric_check and self._records.has(_SCORES)):
            return RecordedScores()
        with self._reading(f"records/{_SCORES}"):
            content = self._records.read(_SCORES)
            return RecordedScores(safetensors.numpy.load(content)["rows"].tolist())

    @cached_property
    def footprints(self) -> dict[str, Footprint]:
        """Those of the bundles that were measured under bounds, by their members' key."""
        if not self._records.has(_FOOTPRINTS):
            return {}
        with self._reading(f"records/{_FOOTPRINTS}"):
            return TypeAdapter(dict[str, Footprint]).validate_json(self._records.read(_FOOTPRINTS))

    def commit_footprint(self, key: str, footprint: Footprint) -> None:
        content = TypeAdapter(dict[str, Footprint]).dump_json(self.footprints | {key: footprint})
        self._records.write(_FOOTPRINTS, content)
        self.footprints[key] = footprint

    def _read(self, name: str) -> Fit:
        with self._reading(f"records/{name}"):
            return Fit.model_validate_json(self._records.read(name))

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            raise damaged(self.folder, f"{path} cannot be read") from error

    @cached_property
    def held_out(self) -> pa.Table:
        with self._reading(f"records/{_HELD_OUT}"):
            return parquet.ParquetFile(pa.BufferReader(self._records.read(_HELD_OUT))).read()

    @cached_property
    def summaries(self) -> Summaries | None:
        """Those of the table's features. A run of format 1 recorded none."""
        if not self._records.has(SUMMARIES):
            return None
        with self._reading(f"records/{SUMMARIES}"):
            return Summaries.from_bytes(self._records.read(SUMMARIES))

    @cached_property
    def origin(self) -> Origin | None:
        """Where a retrained run has its configurations from."""
        return read_origin(self.folder) if self.info.settings.retrained_from else None

    @property
    def trials(self) -> list[Fit]:
        """Those that were given to a worker."""
        return [fit for fit in self.fits.values() if fit.is_trial and not fit.refused_bytes]

    def note(self, **changes: object) -> None:
        """Change `run.json`."""
        self.info = self.info.model_copy(update=changes)
        write_info(self.folder, self.info)

    def commit(self, fit: Fit, files: Mapping[str, bytes]) -> None:
        """`files` is by path in the store. With none, only a fit's start and end are written."""
        for path, content in files.items():
            self._store.write(path, content)
        if files or fit.ended or fit.number not in self.fits:
            self.amend(fit)
        self.fits[fit.number] = fit

    def amend(self, fit: Fit) -> None:
        """Write the record of a fit whose files are in the store."""
        name = f"{fit.number:06}.{'end' if fit.ended else 'start'}.json"
        self._records.write(name, fit.model_dump_json().encode())
        self.fits[fit.number] = fit

    def files(self, stored: Stored) -> Files:
        with self._reading(f"store/{stored.key}"):
            return {name: self._store.read(f"{stored.key}/{name}") for name in stored.files}

    def predictions(self, stored: Stored) -> dict[str, np.ndarray]:
        """For the `valid` rows, unless it is a refit, and, if scored, the `test` rows."""
        with self._reading(f"store/{stored.key}"):
            return safetensors.numpy.load(self._store.read(f"{stored.key}/{PREDICTIONS}"))

    def findings(self, stored: Stored) -> Findings:
        with self._reading(f"store/{stored.key}"):
            return Findings.model_validate_json(self._store.read(f"{stored.key}/{FINDINGS}"))

    def kept(self) -> dict[int, tuple[Fit, StoredModel]]:
        """The fits of fold 0 whose models the store holds, by number."""
        return kept_models(self.fits.values(), self.metric) | self._kept_cells()

    def tidy(self) -> None:
        keys = {model.key for _, model in self._kept_cells().values()}
        for key in set(self._store.names()) - keys - kept_keys(self.fits.values(), self.metric):
            self._store.remove(key)

    @property
    def keeps_cells(self) -> bool:
        """Whether it is a sweep whose store has every cell. One of format 1 has its best fits."""
        return self.info.settings.grid is not None and self.info.format_version > 1

    def _kept_cells(self) -> dict[int, tuple[Fit, StoredModel]]:
        """Each cell's best seed, since more seeds may make any cell the best or the cheapest."""
        cells = complete_cells(self.fits.values(), self.metric) if self.keeps_cells else {}
        return {seeds[0][0].number: seeds[0] for seeds in cells.values()}
